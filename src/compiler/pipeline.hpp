// Compiles a variant of a kernel: the same logical threads, mapped differently to physical threads.
#pragma once

#include <functional>

#include "compiler/frontend/structured_kernel.hpp"
#include "compiler/ir/program.hpp"
#include "support/clock.hpp"
#include "variant/abi.hpp"
#include "variant/preconditions.hpp"
#include "variant/variant_config.hpp"

namespace gridfit::compiler {

/// The stages that build a Program. Every other stage is named after a pass.
constexpr std::string_view kCoarsenStage = "coarsen";
constexpr std::string_view kScalarFallbackStage = "scalar_fallback";

/// For tests and gridfit-opt.
struct PipelineOptions {
  /// Names from kPasses, to run in this order instead of the mode's own passes.
  std::optional<std::vector<std::string>> passes{};
  /// Whether to verify the IR after each stage.
  bool verify = false;
  /// Called after each stage, before the verifier.
  std::function<void(std::string_view stage, const Program&)> after_stage{};
};

struct CompiledVariant {
  std::string ptx;
  uint64_t shared_bytes = 0;  ///< the dynamic shared memory that it must be launched with
};

/// The variant takes the kernel's parameters and then the implicit arguments of variant/abi.hpp.
/// It runs on a grid that covers `config.mapping.get_physical_threads`, and is correct for the launches that
/// match `preconditions`. Its block may have any shape, or for a cooperative kernel that of `config.merge`.
/// Throws Unsupported if the kernel does not allow this variant or it would be too large, and TimeoutError at
/// `deadline`.
CompiledVariant compile_variant(const StructuredKernel& kernel, const Preconditions& preconditions,
                                const VariantConfig& config, CompileMode mode = CompileMode::optimized,
                                Deadline deadline = kNoDeadline, const PipelineOptions& options = {});

}  // namespace gridfit::compiler
