#include "compiler/ptx/ast.hpp"

#include <algorithm>
#include <charconv>
#include <map>
#include <set>

#include "compiler/ptx/lexer.hpp"
#include "support/error.hpp"
#include "support/text.hpp"

namespace gridfit::compiler {
namespace {

std::optional<uint64_t> parse_digits(std::string_view digits, int base) {
  uint64_t value = 0;
  const char* end = digits.data() + digits.size();
  const auto [stop, error] = std::from_chars(digits.data(), end, value, base);
  if (error != std::errc() || stop != end) return std::nullopt;
  return value;
}

bool has_prefix(std::string_view text, char letter) {
  return text.size() > 2 && text[0] == '0' && std::tolower(static_cast<unsigned char>(text[1])) == letter;
}

void collect_words(std::string_view text, std::vector<std::string_view>& words) {
  for (Lexer lexer(text); lexer.peek().kind != Token::Kind::end;) {
    if (const Token token = lexer.next(); token.kind == Token::Kind::word) words.push_back(token.text);
  }
}

/// Appends every name that the function's instructions refer to.
void collect_names(const Function& function, std::vector<std::string_view>& names) {
  if (!function.parse_error.empty()) collect_words(std::get<Directive>(function.body[0]).text, names);
  for (const Statement& statement : function.body) {
    const auto* instruction = std::get_if<Instruction>(&statement);
    if (instruction == nullptr) continue;
    for (const Operand& operand : instruction->operands) {
      for_each_leaf(operand, [&](const Operand& leaf) {
        if (!leaf.text.starts_with('%')) names.emplace_back(leaf.text);
      });
    }
  }
}

}  // namespace

std::optional<Type> Type::parse(std::string_view suffix) {
  if (suffix == "pred") return Type{Kind::predicate, 1};
  if (is_one_of(suffix, {"f16", "bf16"})) return Type{Kind::floating, 16, true};
  if (is_one_of(suffix, {"f16x2", "bf16x2"})) return Type{Kind::floating, 32, true};
  if (is_one_of(suffix, {"e4m3x2", "e5m2x2"})) return Type{Kind::floating, 16};
  if (suffix == "tf32") return Type{Kind::floating, 32};
  if (suffix == "f32x2") return Type{Kind::floating, 64};
  if (suffix.empty() || !is_one_of(suffix.substr(1), {"8", "16", "32", "64", "128"})) return std::nullopt;
  const auto bits = static_cast<unsigned>(*parse_digits(suffix.substr(1), 10));
  switch (suffix[0]) {
    case 'b': return Type{Kind::bits, bits};
    case 'u': return Type{Kind::unsigned_integer, bits};
    case 's': return Type{Kind::signed_integer, bits};
    case 'f': return Type{Kind::floating, bits};
    default: return std::nullopt;
  }
}

std::vector<std::string_view> Instruction::get_modifiers() const {
  return split(std::string_view(opcode).substr(name().size()), '.');
}

bool Instruction::has(std::string_view modifier) const {
  const std::vector<std::string_view> all = get_modifiers();
  return std::ranges::contains(all, modifier);
}

std::vector<Type> Instruction::get_types() const {
  std::vector<Type> found;
  for (const std::string_view modifier : get_modifiers()) {
    if (const std::optional<Type> type = Type::parse(modifier)) found.push_back(*type);
  }
  return found;
}

const Function* Module::find_function(std::string_view name) const {
  for (const auto& item : items) {
    const auto* found = std::get_if<Function>(&item);
    if (found != nullptr && found->has_body && found->name == name) return found;
  }
  return nullptr;
}

const Variable* Module::find_variable(std::string_view name) const {
  for (const auto& item : items) {
    const auto* found = std::get_if<Variable>(&item);
    if (found != nullptr && found->name == name) return found;
  }
  return nullptr;
}

std::vector<const Function*> Module::get_kernels() const {
  std::vector<const Function*> found;
  for (const auto& item : items) {
    const auto* function = std::get_if<Function>(&item);
    if (function != nullptr && function->is_kernel && function->has_body) found.push_back(function);
  }
  return found;
}

std::optional<int64_t> parse_literal_bits(std::string_view text, Type type) {
  std::optional<uint64_t> value;
  if (has_prefix(text, 'f') || has_prefix(text, 'd')) {
    if (type.bits == (has_prefix(text, 'f') ? 32 : 64)) value = parse_digits(text.substr(2), 16);
  } else if (!type.is_float()) {
    const bool negative = text.starts_with('-');
    if (negative) text.remove_prefix(1);
    if (text.ends_with('U')) text.remove_suffix(1);
    if (has_prefix(text, 'x') || has_prefix(text, 'b')) {
      value = parse_digits(text.substr(2), has_prefix(text, 'x') ? 16 : 2);
    } else {
      value = parse_digits(text, text.starts_with('0') ? 8 : 10);
    }
    if (value && negative) value = 0 - *value;
  }
  if (!value) return std::nullopt;
  return static_cast<int64_t>(*value);
}

Module extract_kernel(const Module& module, std::string_view kernel) {
  if (module.find_function(kernel) == nullptr) fail("the PTX has no kernel {}", kernel);
  if (module.is_debug()) return module;  // its debug sections name every function
  std::map<std::string_view, const Function*> definitions;
  std::vector<std::string_view> pending{kernel};
  for (const auto& item : module.items) {
    const auto* function = std::get_if<Function>(&item);
    if (function != nullptr && function->has_body) definitions[function->name] = function;
    // Virtual tables name functions.
    if (const auto* variable = std::get_if<Variable>(&item)) collect_words(variable->suffix, pending);
  }
  std::set<std::string_view> reached;
  while (!pending.empty()) {
    const std::string_view name = pending.back();
    pending.pop_back();
    if (reached.insert(name).second && definitions.contains(name)) collect_names(*definitions[name], pending);
  }

  Module part{module.version, module.target, {}};
  for (const auto& item : module.items) {
    const auto* function = std::get_if<Function>(&item);
    const auto* directive = std::get_if<Directive>(&item);
    // Line information needs only the strings.
    const bool describes_others = directive != nullptr && directive->text.starts_with(".section") &&
                                  directive->text.find(".debug_str") >= directive->text.find('{');
    if (function != nullptr ? reached.contains(function->name) : !describes_others)
      part.items.push_back(item);
  }
  return part;
}

}  // namespace gridfit::compiler
