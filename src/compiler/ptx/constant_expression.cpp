#include "compiler/ptx/constant_expression.hpp"

#include <array>

#include "compiler/ptx/ast.hpp"
#include "support/text.hpp"

namespace gridfit::compiler {
namespace {

constexpr int kMaxExpressionDepth = 64;

/// Higher binds tighter; 0 if `token` is not a binary operator.
int get_precedence(std::string_view token) {
  static constexpr std::array<std::pair<std::string_view, int>, 18> kPrecedences{{{"||", 1},
                                                                                  {"&&", 2},
                                                                                  {"|", 3},
                                                                                  {"^", 4},
                                                                                  {"&", 5},
                                                                                  {"==", 6},
                                                                                  {"!=", 6},
                                                                                  {"<", 7},
                                                                                  {">", 7},
                                                                                  {"<=", 7},
                                                                                  {">=", 7},
                                                                                  {"<<", 8},
                                                                                  {">>", 8},
                                                                                  {"+", 9},
                                                                                  {"-", 9},
                                                                                  {"*", 10},
                                                                                  {"/", 10},
                                                                                  {"%", 10}}};
  for (const auto& [name, precedence] : kPrecedences) {
    if (name == token) return precedence;
  }
  return 0;
}

IntegerConstant make_truth_value(bool value) { return {value ? 1U : 0U}; }

IntegerConstant compare_constants(std::string_view name, IntegerConstant a, IntegerConstant b) {
  const std::strong_ordering order = a.is_unsigned || b.is_unsigned
                                         ? a.bits <=> b.bits
                                         : static_cast<int64_t>(a.bits) <=> static_cast<int64_t>(b.bits);
  if (order < 0) return make_truth_value(is_one_of(name, {"<", "<=", "!="}));
  if (order > 0) return make_truth_value(is_one_of(name, {">", ">=", "!="}));
  return make_truth_value(is_one_of(name, {"==", "<=", ">="}));
}

class ExpressionParser {
 public:
  explicit ExpressionParser(Lexer& lexer) : lexer_(lexer) {}

  IntegerConstant parse_conditional(int depth) {
    const IntegerConstant condition = parse_binary(1, depth);
    if (!lexer_.accept("?")) return condition;
    const IntegerConstant if_true = parse_conditional(depth + 1);
    lexer_.expect(":");
    const IntegerConstant if_false = parse_conditional(depth + 1);
    // ptxas keeps the selected operand's signedness, although the ISA converts both to a common type.
    return condition.bits != 0 ? if_true : if_false;
  }

 private:
  IntegerConstant parse_binary(int min_precedence, int depth) {
    IntegerConstant left = parse_unary(depth);
    while (get_precedence(lexer_.peek().text) >= min_precedence) {
      const std::string_view name = lexer_.next().text;
      left = apply_binary(name, left, parse_binary(get_precedence(name) + 1, depth));
    }
    return left;
  }

  IntegerConstant parse_unary(int depth) {
    if (depth > kMaxExpressionDepth) lexer_.reject("a less deeply nested expression");
    if (lexer_.accept("+")) return parse_unary(depth + 1);
    if (lexer_.accept("!")) return make_truth_value(parse_unary(depth + 1).bits == 0);
    if (lexer_.accept("~")) return {~parse_unary(depth + 1).bits, true};
    if (lexer_.accept("-")) {
      const IntegerConstant operand = parse_unary(depth + 1);
      return {0 - operand.bits, operand.is_unsigned};
    }
    if (!lexer_.accept("(")) return parse_literal();
    if (is_one_of(lexer_.peek().text, {".s64", ".u64"})) {
      const bool is_unsigned = lexer_.next().is(".u64");
      lexer_.expect(")");
      return {parse_unary(depth + 1).bits, is_unsigned};
    }
    const IntegerConstant value = parse_conditional(depth + 1);
    lexer_.expect(")");
    return value;
  }

  IntegerConstant parse_literal() {
    if (lexer_.accept("WARP_SZ")) return {32};
    if (lexer_.peek().kind != Token::Kind::number) lexer_.reject("an operand");
    const std::optional<int64_t> value = parse_literal_bits(lexer_.peek().text, {});
    if (!value) lexer_.reject("an integer");
    return {static_cast<uint64_t>(*value), lexer_.next().text.ends_with('U') || *value < 0};
  }

  IntegerConstant apply_binary(std::string_view name, IntegerConstant a, IntegerConstant b) const {
    const bool is_unsigned = a.is_unsigned || b.is_unsigned;
    if (name == "+") return {a.bits + b.bits, is_unsigned};
    if (name == "-") return {a.bits - b.bits, is_unsigned};
    if (name == "*") return {a.bits * b.bits, is_unsigned};
    if (name == "&") return {a.bits & b.bits, is_unsigned};
    if (name == "|") return {a.bits | b.bits, is_unsigned};
    if (name == "^") return {a.bits ^ b.bits, is_unsigned};
    if (name == "&&") return make_truth_value(a.bits != 0 && b.bits != 0);
    if (name == "||") return make_truth_value(a.bits != 0 || b.bits != 0);
    if (name == "/" || name == "%") return apply_division(name, a, b);
    if (name == "<<" || name == ">>") return apply_shift(name, a, b.bits);
    return compare_constants(name, a, b);
  }

  IntegerConstant apply_division(std::string_view name, IntegerConstant a, IntegerConstant b) const {
    if (b.bits == 0) lexer_.reject("a nonzero divisor");
    // Unlike C's, the remainder reads both operands as unsigned.
    if (name == "%") return {a.bits % b.bits, true};
    if (a.is_unsigned || b.is_unsigned) return {a.bits / b.bits, true};
    if (b.bits == UINT64_MAX) return {0 - a.bits};  // INT64_MIN / -1 would trap
    return {static_cast<uint64_t>(static_cast<int64_t>(a.bits) / static_cast<int64_t>(b.bits))};
  }

  IntegerConstant apply_shift(std::string_view name, IntegerConstant a, uint64_t amount) const {
    if (amount >= 64) lexer_.reject("a shift by fewer than 64 bits");
    if (name == "<<") return {a.bits << amount, a.is_unsigned};
    return {a.is_unsigned ? a.bits >> amount : static_cast<uint64_t>(static_cast<int64_t>(a.bits) >> amount),
            a.is_unsigned};
  }

  Lexer& lexer_;
};

}  // namespace

IntegerConstant parse_constant_expression(Lexer& lexer) {
  return ExpressionParser(lexer).parse_conditional(0);
}

}  // namespace gridfit::compiler
