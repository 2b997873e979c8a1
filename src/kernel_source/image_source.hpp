// From the image that a kernel was loaded from, to PTX that is known to be the code that runs.
#pragma once

#include <map>

#include "compiler/analysis/kernel_analysis.hpp"
#include "kernel_source/machine_code_checks.hpp"
#include "kernel_source/recompiler.hpp"
#include "toolkit/fatbin.hpp"
#include "toolkit/ptxas.hpp"

namespace gridfit::kernel_source {

/// A kernel's PTX and where it came from.
struct Source {
  compiler::Analysis analysis;  ///< `fixed`, with a reason, if there is no usable PTX
  compiler::Module module;      ///< only this kernel
  const toolkit::CodeObject* ptx = nullptr;
  const toolkit::CodeObject* cubin = nullptr;  ///< null if the driver compiled the PTX

  /// Of the ptxas that built the cubin. With no cubin, the oldest that is known to read the PTX.
  std::optional<toolkit::ToolkitVersion> get_toolkit_version() const;
};

/// How the driver loaded a kernel.
struct LoadTarget {
  unsigned virtual_architecture = 0;  ///< what the running code was compiled from, such as 90
  unsigned architecture = 0;          ///< of the GPU
  bool forces_jit = false;            ///< CUDA_FORCE_PTX_JIT
};

/// One loaded image. It parses each PTX file on first use.
class ImageSource {
 public:
  /// `recompiler` may be null. It must outlive the sources. `recorded_ptx` is what a cubin was compiled from,
  /// if that is known.
  explicit ImageSource(const std::vector<std::string_view>& files, Recompiler* recompiler = nullptr,
                       const std::string& recorded_ptx = "");

  Source find(const std::string& symbol, const LoadTarget& target);

 private:
  std::optional<Source> load_kernel(const std::string& symbol, const toolkit::CodeObject& ptx,
                                    const toolkit::CodeObject* cubin);
  /// Throws Unsupported.
  Source recompile_kernel(const std::string& symbol, const LoadTarget& target);

  std::vector<toolkit::FatbinContents> files_;
  std::map<size_t, std::string> unextracted_files_;  ///< by index: those with no PTX, kept for `recompiler_`
  Recompiler* recompiler_;
  bool is_lone_cubin_;
  std::map<const toolkit::CodeObject*, compiler::Module> modules_;
};

/// Throws Unsupported, and says how to get the right one, if `assembler` is not the ptxas that built
/// `source`.
void check_ptxas_version(const Source& source, const toolkit::Assembler& assembler);

/// The rounding guard of docs/safety.md. Returns the kernel's module with every contraction explicit, or
/// throws Unsupported. `jit_compile` uses the driver, and is needed only if the source has no cubin.
compiler::Module get_explicit_module(const Source& source, const toolkit::Assembler& assembler,
                                     const AssembleFunction& jit_compile = {},
                                     Deadline deadline = kNoDeadline);

/// The same, lowered. Its variants must be assembled by `assemble_variant`.
compiler::StructuredKernel make_contraction_explicit(const Source& source,
                                                     const toolkit::Assembler& assembler,
                                                     const AssembleFunction& jit_compile = {},
                                                     Deadline deadline = kNoDeadline);

}  // namespace gridfit::kernel_source
