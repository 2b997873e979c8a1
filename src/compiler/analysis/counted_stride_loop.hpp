// The proof for a grid-stride loop that divides by the total to compute its trip count. nvcc does so to
// unroll a loop whose index cannot wrap, and Numba for every `range`.
#pragma once

#include "compiler/analysis/symbolic_thread.hpp"
#include "variant/kernel_summary.hpp"

namespace gridfit::compiler {

/// As `find_stride_loop`. The limits keep every index below 2^31, whatever its type.
std::optional<GridStrideLimits> find_counted_stride_loop(const SymbolicThread& thread);

}  // namespace gridfit::compiler
