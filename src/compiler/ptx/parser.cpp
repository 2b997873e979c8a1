#include "compiler/ptx/ast.hpp"
#include "compiler/ptx/constant_expression.hpp"
#include "compiler/ptx/lexer.hpp"
#include "support/error.hpp"
#include "support/text.hpp"

namespace gridfit::compiler {
namespace {

constexpr int kMaxOperandDepth = 8;

bool is_state_space(std::string_view directive) {
  return is_one_of(directive, {".reg", ".param", ".local", ".shared", ".global", ".const", ".tex"});
}

bool is_linkage(std::string_view directive) {
  return is_one_of(directive, {".visible", ".extern", ".weak", ".common"});
}

class Parser {
 public:
  explicit Parser(std::string_view text) : lexer_(text) {}

  Module parse_module() {
    Module module;
    lexer_.expect(".version");
    module.version = take_token(Token::Kind::number, "a version").text;
    lexer_.expect(".target");
    const Token target = lexer_.peek();
    do take_token(Token::Kind::word, "a target");
    while (lexer_.accept(","));
    module.target = lexer_.get_text_since(target);
    lexer_.expect(".address_size");
    lexer_.expect("64");
    while (lexer_.peek().kind != Token::Kind::end) parse_item(module);
    return module;
  }

 private:
  Token take_token(Token::Kind kind, std::string_view description) {
    if (lexer_.peek().kind != kind) lexer_.reject(description);
    return lexer_.next();
  }

  uint64_t parse_integer() {
    const std::optional<int64_t> value = parse_literal_bits(lexer_.peek().text, {});
    if (!value) lexer_.reject("an integer");
    lexer_.next();
    return static_cast<uint64_t>(*value);
  }

  /// Skips to the first of `stops` that is outside all brackets.
  void skip_to(std::initializer_list<std::string_view> stop_tokens) {
    for (int depth = 0; depth > 0 || !is_one_of(lexer_.peek().text, stop_tokens);) {
      const Token token = lexer_.next();
      if (token.kind != Token::Kind::punctuation) continue;
      depth +=
          static_cast<int>(token.is("(") || token.is("{")) - static_cast<int>(token.is(")") || token.is("}"));
    }
  }

  void skip_attribute() {
    lexer_.expect("(");
    skip_to({")"});
    lexer_.expect(")");
  }

  void parse_item(Module& module) {
    const Token first = lexer_.peek();
    if (first.kind != Token::Kind::directive) lexer_.reject("a directive");
    while (is_linkage(lexer_.peek().text)) lexer_.next();
    if (lexer_.peek().is(".entry") || lexer_.peek().is(".func")) {
      module.items.emplace_back(parse_function(first));
    } else if (is_state_space(lexer_.peek().text)) {
      for (Variable& variable : parse_declaration(first)) module.items.emplace_back(std::move(variable));
    } else if (is_linkage(first.text)) {
      lexer_.reject("a function or a variable");
    } else {
      module.items.emplace_back(parse_directive());
    }
  }

  Directive parse_directive() {
    const Token first = lexer_.next();
    if (first.is(".loc") || first.is(".file")) {
      lexer_.skip_line();
    } else if (first.is(".section")) {
      skip_to({"{"});
      lexer_.next();
      skip_to({"}"});
      lexer_.next();
    } else {
      skip_to({";"});
      lexer_.next();
    }
    return {std::string(lexer_.get_text_since(first))};
  }

  Variable parse_qualifiers(const Token& first) {
    Variable variable;
    while (lexer_.peek().kind == Token::Kind::directive) {
      const Token token = lexer_.next();
      // In `.param .u64 .ptr .global .align 4 p`, what follows .ptr describes the target.
      const bool describes_variable = !lexer_.get_text_since(first).contains(".ptr");
      if (token.is(".align")) {
        const uint64_t alignment = parse_integer();
        if (describes_variable) variable.alignment = alignment;
      } else if (token.is(".attribute")) {
        skip_attribute();
      } else if (is_state_space(token.text) && describes_variable) {
        variable.space = token.text.substr(1);
      } else if (is_one_of(token.text, {".v2", ".v4", ".v8"})) {
        variable.vector = static_cast<unsigned>(token.text[2] - '0');
      } else if (const std::optional<Type> type = Type::parse(token.text.substr(1))) {
        variable.type = *type;
      }
    }
    if (variable.space.empty()) lexer_.reject("a state space");
    variable.qualifiers = lexer_.get_text_since(first);
    return variable;
  }

  Variable parse_declarator(Variable variable) {
    variable.name = take_token(Token::Kind::word, "a name").text;
    const Token suffix = lexer_.peek();
    if (lexer_.accept("<")) {
      variable.register_count = parse_integer();
      lexer_.expect(">");
    }
    while (lexer_.accept("[")) {
      variable.elements *= lexer_.peek().is("]") ? 0 : parse_constant_expression(lexer_).bits;
      lexer_.expect("]");
    }
    if (lexer_.accept("=")) skip_to({",", ";"});
    variable.suffix = lexer_.get_text_since(suffix);
    return variable;
  }

  std::vector<Variable> parse_declaration(const Token& first) {
    const Variable common = parse_qualifiers(first);
    std::vector<Variable> variables;
    do variables.push_back(parse_declarator(common));
    while (lexer_.accept(","));
    lexer_.expect(";");
    return variables;
  }

  std::vector<Variable> parse_parameter_list() {
    std::vector<Variable> parameters;
    if (!lexer_.accept("(") || lexer_.accept(")")) return parameters;
    do parameters.push_back(parse_declarator(parse_qualifiers(Token(lexer_.peek()))));
    while (lexer_.accept(","));
    lexer_.expect(")");
    return parameters;
  }

  Function parse_function(const Token& first) {
    Function function;
    function.is_kernel = lexer_.next().is(".entry");
    if (lexer_.accept(".attribute")) skip_attribute();
    function.qualifiers = lexer_.get_text_since(first);
    function.results = parse_parameter_list();
    function.name = take_token(Token::Kind::word, "a function name").text;
    function.parameters = parse_parameter_list();
    const Token attributes = lexer_.peek();
    while (!lexer_.peek().is("{") && !lexer_.peek().is(";")) {
      if (lexer_.peek().is(".pragma")) {
        parse_directive();
      } else {
        lexer_.next();
      }
    }
    function.attributes = lexer_.get_text_since(attributes);
    function.has_body = lexer_.next().is("{");
    if (!function.has_body) return function;
    const Lexer body_start = lexer_;
    try {
      parse_body(function.body);
    } catch (const Error& error) {
      lexer_ = body_start;
      function.parse_error = error.what();
      function.body = {skip_body()};
    }
    return function;
  }

  void parse_body(std::vector<Statement>& body) {
    for (int depth = 0; depth > 0 || !lexer_.accept("}");) {
      depth += get_brace_delta();
      parse_statement(body);
    }
  }

  Directive skip_body() {
    const Token first = lexer_.peek();
    for (int depth = 0; depth > 0 || !lexer_.peek().is("}"); lexer_.next()) depth += get_brace_delta();
    Directive text{std::string(lexer_.get_text_since(first))};
    lexer_.next();
    return text;
  }

  int get_brace_delta() const {
    return static_cast<int>(lexer_.peek().is("{")) - static_cast<int>(lexer_.peek().is("}"));
  }

  void parse_statement(std::vector<Statement>& body) {
    const Token first = lexer_.peek();
    if (lexer_.accept(";")) return;
    if (lexer_.accept("{") || lexer_.accept("}")) {
      body.emplace_back(first.is("{") ? Brace::open : Brace::close);
    } else if (is_state_space(first.text) || is_linkage(first.text)) {
      for (Variable& variable : parse_declaration(first)) body.emplace_back(std::move(variable));
    } else if (first.kind == Token::Kind::directive) {
      body.emplace_back(parse_directive());
    } else {
      Instruction instruction;
      if (lexer_.accept("@")) instruction.guard = parse_leaf();
      instruction.opcode = take_token(Token::Kind::word, "an instruction").text;
      if (!instruction.guard && lexer_.accept(":")) {
        body.emplace_back(Label{std::move(instruction.opcode)});
        return;
      }
      // Inline PTX may put spaces before modifiers.
      while (lexer_.peek().kind == Token::Kind::directive) instruction.opcode += lexer_.next().text;
      is_in_call_ = instruction.name() == "call";
      instruction.operands = parse_operands(";", 0);
      body.emplace_back(std::move(instruction));
    }
  }

  std::vector<Operand> parse_operands(std::string_view closing_token, int depth) {
    if (depth > kMaxOperandDepth) lexer_.reject("less deeply nested operands");
    std::vector<Operand> list;
    if (lexer_.accept(closing_token)) return list;
    do list.push_back(parse_operand(depth));
    while (lexer_.accept(","));
    lexer_.expect(closing_token);
    return list;
  }

  Operand parse_operand(int depth) {
    using Kind = Operand::Kind;
    Operand first;
    if (lexer_.accept("[")) {
      first = {.kind = Kind::address, .parts = parse_operands("]", depth + 1)};
    } else if (lexer_.accept("{")) {
      first = {.kind = Kind::vector, .parts = parse_operands("}", depth + 1)};
    } else if (is_in_call_ && depth == 0 && lexer_.accept("(")) {
      first = {.kind = Kind::list, .parts = parse_operands(")", depth + 1)};
    } else {
      first = parse_leaf();
    }
    if (!lexer_.accept("|")) return first;
    return {.kind = Kind::pair, .parts = {std::move(first), parse_leaf()}};
  }

  Operand parse_leaf() {
    Lexer lookahead = lexer_;
    const bool is_negated = lookahead.accept("!");
    if (lookahead.peek().kind != Token::Kind::word || lookahead.peek().is("WARP_SZ")) return parse_constant();
    lexer_ = lookahead;
    Operand operand{.text = std::string(lexer_.next().text), .negated = is_negated};
    if (lexer_.peek().is("+") || lexer_.peek().is("-"))
      operand.offset = static_cast<int64_t>(parse_constant_expression(lexer_).bits);
    return operand;
  }

  /// A single number keeps its spelling, because it may be a float. An expression becomes its value.
  Operand parse_constant() {
    Lexer lookahead = lexer_;
    const std::string sign = lookahead.accept("-") ? "-" : "";
    if (lookahead.peek().kind == Token::Kind::number) {
      const Token number = lookahead.next();
      if (is_one_of(lookahead.peek().text, {",", ";", "]", "}", ")"})) {
        lexer_ = lookahead;
        return {.kind = Operand::Kind::literal, .text = sign + std::string(number.text)};
      }
    }
    const auto [bits, is_unsigned] = parse_constant_expression(lexer_);
    return {.kind = Operand::Kind::literal,
            .text = is_unsigned ? format_text("{}U", bits) : std::to_string(static_cast<int64_t>(bits))};
  }

  Lexer lexer_;
  bool is_in_call_ = false;  ///< a parenthesis opens a list of arguments, not an expression
};

}  // namespace

Module parse_module(std::string_view text) { return Parser(text).parse_module(); }

}  // namespace gridfit::compiler
