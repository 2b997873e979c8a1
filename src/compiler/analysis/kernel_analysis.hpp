// What may change about a kernel's launch, and what the tuner needs to know to replay it.
#pragma once

#include <optional>

#include "compiler/frontend/structured_kernel.hpp"
#include "variant/kernel_summary.hpp"

namespace gridfit::compiler {

struct Analysis : KernelSummary {
  StructuredKernel kernel;
};

Analysis analyze_kernel(const Module& module, std::string_view kernel);

/// For a `fixed` kernel, only its uses of memory, and whether it sums floating-point numbers across threads.
/// Throws Unsupported if it has effects that cannot be followed.
Analysis analyze_effects(const Module& module, std::string_view kernel);

}  // namespace gridfit::compiler
