// The kernels in a file of any kind.
#pragma once

#include "advice/assess.hpp"
#include "toolkit/nvcc.hpp"

namespace gridfit::kernel_source {

/// A file that `explain` is given.
class InputFile {
 public:
  /// Reads the file if it is already compiled. Throws if it cannot be read, or has no device code.
  InputFile(fs::path file, toolkit::CompileFlags flags);

  /// The newest architecture that it was compiled for, or that its flags name. Empty if it has PTX for an
  /// architecture that is too old for the toolkit.
  std::optional<unsigned> architecture() const;

  /// The kernels whose names contain `filter`, or only the one that it names exactly, as
  /// they would run on a GPU.
  std::vector<advice::KernelInfo> list_kernels(const Gpu& gpu, const std::string& filter) const;

 private:
  std::vector<advice::KernelInfo> analyze_contents(const toolkit::FatbinContents& contents, const Gpu& gpu,
                                                   const std::string& filter) const;

  fs::path file_;
  toolkit::CompileFlags flags_;
  std::optional<toolkit::FatbinContents> contents_;
};

}  // namespace gridfit::kernel_source
