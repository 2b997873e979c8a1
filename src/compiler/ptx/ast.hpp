// The PTX syntax tree. Printing a parsed module gives the same machine code as its source.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

namespace gridfit::compiler {

using Register = int;
constexpr Register kNoRegister = -1;

struct Operand {
  enum class Kind {
    name,     ///< a register, variable, label or function, with an optional `+offset`
    literal,  ///< a number
    address,  ///< [a+4], or [texture, {x, y}]
    vector,   ///< {a, b}
    list,     ///< (a, b), in calls
    pair,     ///< p|q
  };
  Kind kind = Kind::name;
  std::string text{};
  bool negated = false;
  int64_t offset = 0;
  std::vector<Operand> parts{};
  Register reg = kNoRegister;  ///< set when names are resolved
};

/// Calls `visit` on every name and literal in an operand.
template <class AnyOperand, class Visit>
void for_each_leaf(AnyOperand& operand, Visit&& visit) {
  if (operand.kind == Operand::Kind::name || operand.kind == Operand::Kind::literal) visit(operand);
  for (auto& part : operand.parts) for_each_leaf(part, visit);
}

/// A type suffix such as `s32`, `f16x2` or `pred`.
struct Type {
  enum class Kind { bits, unsigned_integer, signed_integer, floating, predicate };
  Kind kind = Kind::bits;
  unsigned bits = 0;
  bool is_half = false;  ///< one or two 16-bit floats

  static std::optional<Type> parse(std::string_view suffix);
  bool is_signed() const { return kind == Kind::signed_integer; }
  bool is_float() const { return kind == Kind::floating; }
};

struct Instruction {
  std::string opcode;  ///< with its modifiers: "ld.global.f32"
  std::vector<Operand> operands{};
  std::optional<Operand> guard{};

  std::string_view name() const { return std::string_view(opcode).substr(0, opcode.find('.')); }
  std::vector<std::string_view> get_modifiers() const;
  bool has(std::string_view modifier) const;
  std::vector<Type> get_types() const;
};

struct Variable {
  std::string qualifiers;  ///< the text before the name: ".global .align 4 .b8"
  std::string name;
  std::string suffix{};  ///< the text after the name: "[16] = {1, 2}" or "<12>"
  std::string space{};   ///< "reg", "param", "global", ...
  Type type{};
  unsigned vector = 1;
  uint64_t alignment = 0;  ///< 0: that of the type
  uint64_t elements = 1;
  uint64_t register_count = 0;  ///< `%r<12>` declares %r0 to %r11

  uint64_t get_byte_count() const { return elements * vector * type.bits / 8; }
};

inline Variable make_register_declaration(std::string name, unsigned bits) {
  return {.qualifiers = ".reg .b" + std::to_string(bits),
          .name = std::move(name),
          .space = "reg",
          .type = {.bits = bits}};
}

struct Label {
  std::string name;
};

/// A directive that is kept as text: `.loc`, `.pragma`, `.branchtargets`, `.file`, ...
struct Directive {
  std::string text;
};

enum class Brace { open, close };

using Statement = std::variant<Instruction, Label, Variable, Directive, Brace>;

struct Function {
  std::string qualifiers;  ///< ".visible .entry"
  std::string name;
  bool is_kernel = false;
  bool has_body = false;
  std::vector<Variable> results;
  std::vector<Variable> parameters;
  std::string attributes;  ///< ".maxntid 256, 1, 1"
  std::vector<Statement> body;
  /// If not empty, the body could not be parsed, and is one Directive with its whole text.
  std::string parse_error;
};

struct Module {
  std::string version;
  std::string target;  ///< "sm_90" or "sm_90, debug"
  std::vector<std::variant<Function, Variable, Directive>> items;

  /// The definition, if the module has one.
  const Function* find_function(std::string_view name) const;
  const Variable* find_variable(std::string_view name) const;
  std::vector<const Function*> get_kernels() const;
  bool is_debug() const { return target.contains("debug"); }
};

/// The bits of an integer literal, or of a float in the hexadecimal form of that width.
std::optional<int64_t> parse_literal_bits(std::string_view text, Type type);

/// Throws an Error that names the line. An error inside a body only sets that function's `parse_error`.
Module parse_module(std::string_view text);

std::string print(const Module& module);
std::string print(const Operand& operand);
std::string print(const Instruction& instruction);
std::string print(const Variable& variable);

/// One kernel with the functions that it reaches, and the module's variables.
Module extract_kernel(const Module& module, std::string_view kernel);

}  // namespace gridfit::compiler
