// Finds what a kernel's indexing requires of its launch. This is input for advice only.
#pragma once

#include "compiler/analysis/symbolic_thread.hpp"
#include "variant/kernel_summary.hpp"

namespace gridfit::compiler {

std::array<AxisUsage, kAxisCount> find_axis_usage(const StructuredKernel& kernel,
                                                  const SymbolicThread& thread);

}  // namespace gridfit::compiler
