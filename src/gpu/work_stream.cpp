#include "gpu/work_stream.hpp"

#include <thread>

#include "support/clock.hpp"

// The build passes the path of the fat binary made from helpers.cu.
__asm__(
    ".pushsection .rodata\n.balign 16\n.hidden gridfit_helper_kernels\ngridfit_helper_kernels:\n"
    ".incbin \"" GRIDFIT_HELPERS_FATBIN "\"\n.popsection");
extern "C" __attribute__((visibility("hidden"))) const char gridfit_helper_kernels;

namespace gridfit::gpu {
namespace {

Module load_helper_kernels() {
  constexpr int kRequiredMajor = CUDA_VERSION / 1000;
  if (const int version = get_driver_version(); version / 1000 < kRequiredMajor) {
    fail("the NVIDIA driver supports CUDA {}.{}, but measuring kernels needs a driver for CUDA {}",
         version / 1000, version % 1000 / 10, +kRequiredMajor);
  }
  return load_module(&gridfit_helper_kernels);
}

}  // namespace

WorkStream::WorkStream()
    : device_(get_current_gpu()), stream_(make_stream()), helpers_(load_helper_kernels()) {}

void WorkStream::report_crash(const Crash& crash) const {
  if (!std::exchange(has_crashed_, true) && crash_handler_) crash_handler_(crash);
  throw crash;
}

void WorkStream::synchronize() const {
  const auto start = Clock::now();
  for (CUresult status = get_driver().cuStreamQuery(get_handle()); status != CUDA_SUCCESS;
       status = get_driver().cuStreamQuery(get_handle())) {
    if (status != CUDA_ERROR_NOT_READY) report_crash({DriverError(status, "finish a trial").what(), false});
    const auto elapsed = Clock::now() - start;
    if (elapsed > timeout_)
      report_crash({format_text("a trial did not end in {} s", timeout_.count() / 1000), true});
    if (elapsed > std::chrono::milliseconds(2)) std::this_thread::sleep_for(std::chrono::microseconds(100));
  }
}

void WorkStream::copy(CUdeviceptr destination, CUdeviceptr source, uint64_t bytes) const {
  check(get_driver().cuMemcpyAsync(destination, source, bytes, get_handle()), "copy memory");
}

void WorkStream::clear(const AddressRange& range) const {
  check(get_driver().cuMemsetD8Async(range.begin, 0, range.size, get_handle()), "clear memory");
}

void WorkStream::fill(const AddressRange& range, const DataRecipe& recipe) const {
  launch_helper("fill_data", get_filling_shape(), range.begin, range.end(), recipe);
}

// A copy to or from pageable memory may block, so these synchronize first, where a hang can be detected.

void WorkStream::upload(CUdeviceptr destination, const void* source, uint64_t bytes) const {
  synchronize();
  copy(destination, reinterpret_cast<CUdeviceptr>(source), bytes);
  synchronize();
}

void WorkStream::download(void* destination, CUdeviceptr source, uint64_t bytes) const {
  synchronize();
  copy(reinterpret_cast<CUdeviceptr>(destination), source, bytes);
  synchronize();
}

}  // namespace gridfit::gpu
