// Summarizes a kernel's access patterns for launch advice. This is a heuristic that also covers `fixed`
// kernels, and no transformation relies on it.
#pragma once

#include "compiler/analysis/kernel_analysis.hpp"
#include "hardware/traffic.hpp"

namespace gridfit::compiler {

AccessProfile compute_access_profile(const Module& module, const Analysis& analysis, std::string_view kernel);

}  // namespace gridfit::compiler
