#include "report/missing_ptx.hpp"

#include <algorithm>
#include <array>

namespace gridfit::report {
namespace {

/// Parts of the names of kernels, and their libraries. The first match counts.
constexpr std::array<std::pair<std::string_view, std::string_view>, 25> kLibraryMarkers{{
    {"cudnn", "cuDNN"},
    {"cublas", "cuBLAS"},
    {"nvjet_", "cuBLAS"},
    {"_xmma_", "cuBLAS or cuDNN"},
    {"cutlass_", "cuBLAS or cuDNN"},
    {"ampere_", "cuBLAS or cuDNN"},
    {"turing_", "cuBLAS or cuDNN"},
    {"volta_", "cuBLAS or cuDNN"},
    {"gemmSN_", "cuBLAS"},
    {"magma_sgemmEx", "cuBLAS"},
    {"cusparse", "cuSPARSE"},
    {"cusolver", "cuSOLVER"},
    {"cutensor", "cuTENSOR"},
    {"cufft", "cuFFT"},
    {"regular_fft<", "cuFFT"},
    {"vector_fft<", "cuFFT"},
    {"regular_fft_factor<", "cuFFT"},
    {"gen_sequenced<", "cuRAND"},
    {"generate_seed_pseudo<", "cuRAND"},
    {"ncclDevKernel", "NCCL"},
    {"ncclKernel", "NCCL"},
    {"at::native::", "PyTorch"},
    {"at::cuda::", "PyTorch"},
    {"pytorch_flash::", "PyTorch"},
    {"tensorflow::", "TensorFlow"},
}};

/// Empty if no marker starts a word of the name.
std::string_view find_library(const Kernel& kernel) {
  const std::string& name = kernel.name;
  for (const auto& [marker, library] : kLibraryMarkers) {
    for (size_t index = 0; (index = name.find(marker, index)) != std::string::npos; ++index) {
      if (index == 0 || marker[0] == '_' || std::string_view("<: ").contains(name[index - 1])) return library;
    }
  }
  return "";
}

}  // namespace

MissingPtx classify_missing_ptx(const Kernel& kernel) {
  if (!kernel.fixed_because.starts_with("has no PTX")) return MissingPtx::no;
  return find_library(kernel).empty() ? MissingPtx::by_build_options : MissingPtx::in_library;
}

void remove_futile_advice(Kernel& kernel) {
  if (classify_missing_ptx(kernel) != MissingPtx::in_library) return;
  const std::string reason = format_text("has no PTX, and belongs to {}", find_library(kernel));
  for (Size& size : kernel.sizes) {
    if (size.reason == kernel.fixed_because) size.reason = reason;
    if (!size.assessment) continue;
    std::erase_if(size.assessment->findings, [](const Finding& finding) { return !finding.is_error; });
    size.assessment->next_step.clear();
    size.assessment->verdict.clear();
  }
  kernel.fixed_because = reason;
}

}  // namespace gridfit::report
