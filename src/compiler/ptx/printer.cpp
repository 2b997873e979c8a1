
#include "compiler/ptx/ast.hpp"
#include "support/format.hpp"

namespace gridfit::compiler {
namespace {

template <class Item>
std::string print_list(const std::vector<Item>& items, std::string_view separator = ", ") {
  std::string text;
  for (const Item& item : items) {
    if (&item != items.data()) text += separator;
    text += print(item);
  }
  return text;
}

struct LinePrinter {
  std::string operator()(const Instruction& instruction) const { return "  " + print(instruction) + ";\n"; }
  std::string operator()(const Variable& variable) const { return print(variable) + ";\n"; }
  std::string operator()(const Label& label) const { return label.name + ":\n"; }
  std::string operator()(const Directive& directive) const { return directive.text + "\n"; }
  std::string operator()(Brace brace) const { return brace == Brace::open ? "{\n" : "}\n"; }

  std::string operator()(const Function& function) const {
    std::string text = function.qualifiers;
    if (!function.results.empty()) text += " (" + print_list(function.results) + ")";
    text += format_text(" {}({})\n{}\n", function.name, print_list(function.parameters), function.attributes);
    if (!function.has_body) return text + ";\n";
    text += "{\n";
    for (const Statement& statement : function.body) text += std::visit(*this, statement);
    return text + "}\n";
  }
};

}  // namespace

std::string print(const Operand& operand) {
  switch (operand.kind) {
    case Operand::Kind::address: return "[" + print_list(operand.parts) + "]";
    case Operand::Kind::vector: return "{" + print_list(operand.parts) + "}";
    case Operand::Kind::list: return "(" + print_list(operand.parts) + ")";
    case Operand::Kind::pair: return print_list(operand.parts, "|");
    default: break;
  }
  const std::string text = (operand.negated ? "!" : "") + operand.text;
  return operand.offset == 0 ? text : format_text("{}+{}", text, operand.offset);
}

std::string print(const Instruction& instruction) {
  std::string text = instruction.guard ? "@" + print(*instruction.guard) + " " : "";
  text += instruction.opcode;
  return instruction.operands.empty() ? text : text + " " + print_list(instruction.operands);
}

std::string print(const Variable& variable) {
  return variable.qualifiers + " " + variable.name + variable.suffix;
}

std::string print(const Module& module) {
  std::string text =
      format_text(".version {}\n.target {}\n.address_size 64\n", module.version, module.target);
  for (const auto& item : module.items) text += std::visit(LinePrinter{}, item);
  return text;
}

}  // namespace gridfit::compiler
