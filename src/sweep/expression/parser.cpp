#include "sweep/expression/parser.hpp"

#include <algorithm>
#include <charconv>

#include "support/error.hpp"
#include "support/text.hpp"

namespace gridfit::sweep {
namespace {

using Node = Expression::Node;
using Kind = Node::Kind;
using PrecedenceLevel = std::vector<std::pair<std::string_view, Operator>>;

constexpr int kMaxDepth = 100;

bool is_identifier_character(char c) { return std::isalnum(static_cast<unsigned char>(c)) != 0 || c == '_'; }

Node make_node(Kind kind, Node first) {
  Node node{kind};
  node.children.push_back(std::move(first));
  return node;
}

Node make_binary_node(Node a, Operator operation, Node b) {
  Node node = make_node(Kind::chain, std::move(a));
  node.children.push_back(std::move(b));
  node.operators = {operation};
  return node;
}

class ExpressionParser {
 public:
  explicit ExpressionParser(std::string_view text) : remaining_(text) {}

  /// An unbracketed "1, 2" is a list, like a Python tuple.
  Node parse_all() {
    Node node = parse_sequence(parse_conditional(), "", false);
    if (!trim(remaining_).empty()) fail("syntax error at \"{:.20}\"", trim(remaining_));
    return node;
  }

 private:
  bool peek_token(std::string_view token) {
    remaining_ = trim(remaining_);
    if (token.empty()) return remaining_.empty();
    const bool continues_identifier = is_identifier_character(token.back()) &&
                                      remaining_.size() > token.size() &&
                                      is_identifier_character(remaining_[token.size()]);
    return remaining_.starts_with(token) && !continues_identifier;
  }

  bool accept_token(std::string_view token) {
    if (!peek_token(token)) return false;
    remaining_.remove_prefix(token.size());
    return true;
  }

  void expect_token(std::string_view token) {
    if (!accept_token(token)) fail("expected \"{}\" before \"{:.20}\"", token, remaining_);
  }

  Node parse_nested(Node (ExpressionParser::*rule)()) {
    if (++depth_ > kMaxDepth) fail("the expression is nested more than {} levels deep", kMaxDepth);
    Node node = (this->*rule)();
    --depth_;
    return node;
  }

  Node parse_conditional() {
    Node value = parse_disjunction();
    if (!accept_token("if")) return value;
    Node conditional = make_node(Kind::conditional, std::move(value));
    conditional.children.push_back(parse_disjunction());
    expect_token("else");
    conditional.children.push_back(parse_nested(&ExpressionParser::parse_conditional));
    return conditional;
  }

  Node parse_logical_chain(std::string_view keyword, Kind kind, Node (ExpressionParser::*child)()) {
    Node node = make_node(kind, (this->*child)());
    while (accept_token(keyword)) node.children.push_back((this->*child)());
    return node.children.size() == 1 ? std::move(node.children[0]) : std::move(node);
  }

  Node parse_disjunction() {
    return parse_logical_chain("or", Kind::logical_or, &ExpressionParser::parse_conjunction);
  }
  Node parse_conjunction() {
    return parse_logical_chain("and", Kind::logical_and, &ExpressionParser::parse_negation);
  }
  Node parse_negation() {
    return accept_token("not") ? make_node(Kind::negation, parse_nested(&ExpressionParser::parse_negation))
                               : parse_binary(0);
  }

  Node parse_binary(size_t level) {
    using enum Operator;
    static const std::vector<PrecedenceLevel> precedence_levels{
        {{"==", equal},
         {"!=", not_equal},
         {"<=", less_equal},
         {">=", greater_equal},
         {"<", less},
         {">", greater},
         {"in", in},
         {"not", not_in}},
        {{"|", bit_or}},
        {{"^", bit_xor}},
        {{"&", bit_and}},
        {{"<<", shift_left}, {">>", shift_right}},
        {{"+", add}, {"-", subtract}},
        {{"*", multiply}, {"//", floor_divide}, {"/", divide}, {"%", remainder}}};
    if (level == precedence_levels.size()) return parse_factor();
    Node node = make_node(level == 0 ? Kind::comparison : Kind::chain, parse_binary(level + 1));
    for (;;) {
      const auto found = std::ranges::find_if(precedence_levels[level],
                                              [&](const auto& entry) { return accept_token(entry.first); });
      if (found == precedence_levels[level].end()) break;
      if (found->second == not_in) expect_token("in");
      node.operators.push_back(found->second);
      node.children.push_back(parse_binary(level + 1));
    }
    return node.children.size() == 1 ? std::move(node.children[0]) : std::move(node);
  }

  Node parse_factor() {
    if (accept_token("-"))
      return make_binary_node({Kind::constant}, Operator::subtract,
                              parse_nested(&ExpressionParser::parse_factor));
    if (accept_token("+")) return parse_nested(&ExpressionParser::parse_factor);
    Node node = parse_atom();
    if (accept_token("[")) {
      node = make_node(Kind::index, std::move(node));
      node.children.push_back(parse_nested(&ExpressionParser::parse_conditional));
      expect_token("]");
    }
    return accept_token("**") ? make_binary_node(std::move(node), Operator::power,
                                                 parse_nested(&ExpressionParser::parse_factor))
                              : node;
  }

  Node parse_sequence(Node first, std::string_view end, bool is_list) {
    if (accept_token("for")) {
      Node node = make_node(Kind::comprehension, std::move(first));
      node.value = {std::string(parse_identifier())};
      expect_token("in");
      node.children.push_back(parse_nested(&ExpressionParser::parse_disjunction));
      if (accept_token("if")) node.children.push_back(parse_nested(&ExpressionParser::parse_disjunction));
      return node;
    }
    if (!is_list && !peek_token(",")) return first;
    Node node = make_node(Kind::list, std::move(first));
    while (accept_token(",") && !peek_token(end))
      node.children.push_back(parse_nested(&ExpressionParser::parse_conditional));
    return node;
  }

  Node parse_bracketed(std::string_view end, bool is_list) {
    Node node = peek_token(end)
                    ? Node{Kind::list}
                    : parse_sequence(parse_nested(&ExpressionParser::parse_conditional), end, is_list);
    expect_token(end);
    return node;
  }

  std::string_view parse_identifier() {
    remaining_ = trim(remaining_);
    const std::string_view found(remaining_.begin(),
                                 std::ranges::find_if_not(remaining_, is_identifier_character));
    if (found.empty()) fail("expected a value before \"{:.20}\"", remaining_);
    remaining_.remove_prefix(found.size());
    return found;
  }

  Node parse_number() {
    int64_t integer_value = 0;
    double real_value = 0;
    const char* const end = remaining_.data() + remaining_.size();
    const auto integer_result = std::from_chars(remaining_.data(), end, integer_value),
               real_result = std::from_chars(remaining_.data(), end, real_value);
    const bool is_integer = integer_result.ptr == real_result.ptr;
    if ((is_integer ? integer_result : real_result).ec != std::errc())
      fail("invalid number at \"{:.20}\"", remaining_);
    // Otherwise "1,000,000" would be the list 1, 0, 0.
    if (const std::string_view digits(remaining_.data(), real_result.ptr);
        is_integer && digits.size() > 1 && digits[0] == '0')
      fail("the integer {:.20} has a leading zero; write numbers without thousands separators", digits);
    remaining_ = {real_result.ptr, end};
    return {Kind::constant, {}, {}, is_integer ? Value{integer_value} : Value{real_value}};
  }

  Node parse_atom() {
    if (accept_token("(")) return parse_bracketed(")", false);
    if (accept_token("[")) return parse_bracketed("]", true);
    if (peek_token("'") || peek_token("\"")) {
      const size_t end = remaining_.find(remaining_[0], 1);
      if (end == std::string_view::npos) fail("unterminated string at {:.20}", remaining_);
      Node node{Kind::constant, {}, {}, {std::string(remaining_.substr(1, end - 1))}};
      remaining_.remove_prefix(end + 1);
      return node;
    }
    if (remaining_.find_first_of(".0123456789") == 0) return parse_number();
    std::string name(parse_identifier());
    if (name == "True" || name == "False") return {Kind::constant, {}, {}, {int64_t{name == "True"}}};
    if (accept_token(".")) name += format_text(".{}", parse_identifier());
    if (!accept_token("(")) return {Kind::name, {}, {}, {name}};
    const Function function = find_function(name);
    Node call = parse_bracketed(")", true);
    if (call.kind == Kind::comprehension) call = make_node(Kind::call, std::move(call));
    call.kind = Kind::call;
    call.function = function;
    return call;
  }

  std::string_view remaining_;
  int depth_ = 0;
};

}  // namespace

Expression::Node parse_expression(std::string_view text) { return ExpressionParser(text).parse_all(); }

bool is_identifier(std::string_view text) {
  return !text.empty() && text.find_first_of("0123456789") != 0 &&
         std::ranges::all_of(text, is_identifier_character);
}

}  // namespace gridfit::sweep
