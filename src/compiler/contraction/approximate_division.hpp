// ptxas expands an approximate division into a reciprocal and a product, and may fuse or scale that product.
// Writing the same expansion in the PTX lets the product be made explicit like any other.
#pragma once

#include <set>

#include "compiler/contraction/fma_candidates.hpp"

namespace gridfit::compiler {

/// `div.approx` and `div.full`, other than a reciprocal that is one machine instruction.
std::set<StatementIndex> find_approximate_divisions(const Module& module);

Module expand_divisions(Module module, const std::set<StatementIndex>& divisions);

/// Expands each `div.approx.ftz`, and each division by a foldable scale. That leaves the machine code as it
/// is.
Module expand_fast_divisions(Module module);

}  // namespace gridfit::compiler
