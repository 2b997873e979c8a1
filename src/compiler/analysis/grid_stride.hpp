// Proves that a kernel is a grid-stride loop along x with independent iterations, so that any grid gives the
// same result. The proof assumes that distinct pointers do not overlap; each launch must check that.
#pragma once

#include "compiler/analysis/symbolic_thread.hpp"
#include "variant/kernel_summary.hpp"

namespace gridfit::compiler {

/// `thread` must be traced with `assumes_no_index_wrap`, from a `regroup` kernel. The limits follow from the
/// ranges of its scalars, and are zero if those are too wide.
std::optional<GridStrideLimits> find_stride_loop(const SymbolicThread& thread);

/// The limits for a `stride` kernel whose arguments obey `scalars`.
GridStrideLimits compute_stride_limits(const StructuredKernel& kernel, std::vector<ScalarRule> scalars);

}  // namespace gridfit::compiler
