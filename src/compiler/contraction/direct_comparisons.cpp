#include "compiler/contraction/direct_comparisons.hpp"

#include "compiler/contraction/fma_candidates.hpp"
#include "support/format.hpp"
#include "support/text.hpp"

namespace gridfit::compiler {
namespace {

/// The other relations differ when both operands are the same infinity.
bool is_exact_comparison_with_zero(const Instruction& instruction, const FunctionRegisters& registers) {
  return instruction.name() == "setp" && instruction.operands.size() >= 3 && !instruction.has("ftz") &&
         (instruction.has("f32") || instruction.has("f64")) &&
         is_one_of(instruction.get_modifiers()[0], {"gt", "lt", "ne", "leu", "geu", "equ"}) &&
         parse_literal_bits(registers.resolve_constant(instruction.operands[2]).text,
                            instruction.get_types()[0]) == 0;
}

bool rewrite_comparisons(Function& function) {
  const FunctionRegisters registers = classify_registers(function);
  const auto is_stable = [&](const Operand& operand) { return registers.is_stable(operand); };
  std::map<std::string, Instruction> sums;  // by the register that holds each
  std::vector<Statement> declarations;
  std::vector<Statement> body;
  bool has_changed = false;
  for (Statement& statement : function.body) {
    auto* instruction = std::get_if<Instruction>(&statement);
    if (instruction != nullptr && is_unrounded(*instruction, {"add", "sub"}) && !instruction->guard &&
        instruction->get_modifiers().size() == 1 && std::ranges::all_of(instruction->operands, is_stable))
      sums.emplace(instruction->operands[0].text, *instruction);
    if (instruction != nullptr && is_exact_comparison_with_zero(*instruction, registers) &&
        sums.contains(instruction->operands[1].text)) {
      const Instruction& sum = sums.at(instruction->operands[1].text);
      Operand right = sum.operands[2];
      if (sum.name() == "add") {
        right = {.text = format_text("%gridfit_negated{}", declarations.size())};
        declarations.emplace_back(make_register_declaration(right.text, sum.get_types()[0].bits));
        body.emplace_back(
            Instruction{format_text("neg.{}", sum.get_modifiers()[0]), {right, sum.operands[2]}});
      }
      instruction->operands[1] = sum.operands[1];
      instruction->operands[2] = right;
      has_changed = true;
    }
    body.push_back(std::move(statement));
  }
  function.body = std::move(declarations);
  std::ranges::move(body, std::back_inserter(function.body));
  return has_changed;
}

}  // namespace

bool make_comparisons_direct(Module& module) {
  bool has_changed = false;
  for (auto& item : module.items) {
    if (auto* function = std::get_if<Function>(&item)) has_changed |= rewrite_comparisons(*function);
  }
  return has_changed;
}

}  // namespace gridfit::compiler
