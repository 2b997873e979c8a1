// Infers the choices of ptxas from the machine instructions that its line table attributes to each statement.
// The table is not exact, so these are hypotheses that the solver must confirm.
#pragma once

#include "compiler/contraction/fma_candidates.hpp"

namespace gridfit::compiler {

/// The kinds of floating-point instruction that one statement became.
struct MachineOperations {
  bool multiplies = false;
  bool adds = false;
  bool fuses = false;
  bool scales = false;                 ///< a scaled product, which belongs to the first of its two `mul`
  bool scales_absolute_value = false;  ///< one with |x| on its first factor
};

/// Statements that became none of these are absent.
using MachineOperationMap = std::map<StatementIndex, MachineOperations>;

/// Maps each fused sum, and each folded scale, to its product.
using ContractionChoice = std::map<StatementIndex, FmaCandidate>;

/// The approximate divisions whose product may have been fused or scaled.
std::set<StatementIndex> find_contracted_divisions(const Module& module,
                                                   const MachineOperationMap& operations);

ContractionChoice infer_contractions(const ProductUses& product_uses, const MachineOperationMap& operations);

/// The first statement that was fused or scaled in a way that `choice` does not describe.
std::optional<StatementIndex> find_unexplained_statement(const Module& module,
                                                         const MachineOperationMap& operations,
                                                         const ContractionChoice& choice);

}  // namespace gridfit::compiler
