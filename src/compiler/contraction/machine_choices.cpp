#include "compiler/contraction/machine_choices.hpp"

#include "compiler/contraction/approximate_division.hpp"
#include "support/text.hpp"

namespace gridfit::compiler {
namespace {

MachineOperations get_operations(const MachineOperationMap& operations, StatementIndex index) {
  const auto found = operations.find(index);
  return found != operations.end() ? found->second : MachineOperations{};
}

bool is_fused_sum(const Instruction& instruction, const MachineOperations& operations) {
  return operations.fuses && is_unrounded(instruction, {"add", "sub"});
}

}  // namespace

std::set<StatementIndex> find_contracted_divisions(const Module& module,
                                                   const MachineOperationMap& operations) {
  const std::set<StatementIndex> divisions = find_approximate_divisions(module);
  std::map<std::string, StatementIndex> quotients;  // by the register that holds each, or its negation
  std::set<StatementIndex> contracted;
  for_each_instruction(module, [&](const Instruction& instruction, StatementIndex index) {
    for (size_t k = 1; k < instruction.operands.size(); ++k) {
      const auto found = quotients.find(instruction.operands[k].text);
      if (found == quotients.end()) continue;
      if (is_fused_sum(instruction, get_operations(operations, index))) contracted.insert(found->second);
      if (is_one_of(instruction.name(), {"mov", "neg"}))
        quotients[instruction.operands[0].text] = found->second;
    }
    if (!divisions.contains(index)) return;
    quotients[instruction.operands[0].text] = index;
    if (get_operations(operations, index).scales) contracted.insert(index);
  });
  return contracted;
}

ContractionChoice infer_contractions(const ProductUses& product_uses, const MachineOperationMap& operations) {
  ContractionChoice choice;
  for (const auto& [scale, candidate] : product_uses.scales) {
    if (get_operations(operations, candidate.product).scales) choice.emplace(scale, candidate);
  }
  // A product that has no instruction of its own is in that of the sum.
  const auto get_rank = [&](const FmaCandidate& candidate) {
    return std::tuple(get_operations(operations, candidate.product).multiplies,
                      product_uses.uses.at(candidate.product) > 1, candidate.product);
  };
  for (const auto& [sum, candidates] : product_uses.sums) {
    if (!get_operations(operations, sum).fuses) continue;
    const FmaCandidate& best = *std::ranges::min_element(candidates, {}, get_rank);
    if (!choice.contains(best.product)) choice.emplace(sum, best);
  }
  return choice;
}

std::optional<StatementIndex> find_unexplained_statement(const Module& module,
                                                         const MachineOperationMap& operations,
                                                         const ContractionChoice& choice) {
  std::set<StatementIndex> products;
  for (const auto& [index, candidate] : choice) products.insert(candidate.product);
  for (const auto& [index, found] : operations) {
    if (found.scales && !products.contains(index)) return index;
    // The copies of a sum in an unrolled loop may differ.
    if (is_fused_sum(get_instruction(module, index), found) && (!choice.contains(index) || found.adds))
      return index;
  }
  return std::nullopt;
}

}  // namespace gridfit::compiler
