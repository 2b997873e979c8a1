#include "runtime/tune/exclusive_gpu.hpp"

#include "report/skip_reason.hpp"
#include "support/background_thread.hpp"
#include "support/clock.hpp"

namespace gridfit::runtime {

ExclusiveGpu::ExclusiveGpu(const std::set<CUcontext>& contexts, std::chrono::milliseconds timeout) {
  const Deadline deadline = Clock::now() + timeout;
  if (ExclusiveApiLock::wait_for_active_calls(timeout) && get_process().capture_count == 0 &&
      !get_process().is_disabled()) {
    // cuCtxSynchronize has no timeout, so it runs on a thread that can be abandoned.
    std::future<void> synchronized = start_background_thread([contexts] {
      for (CUcontext context : contexts) {
        gpu::check(gpu::get_driver().cuCtxSetCurrent(context), "enter a context");
        gpu::check(gpu::get_driver().cuCtxSynchronize(), "finish the program's earlier work");
      }
    });
    if (synchronized.wait_until(deadline) == std::future_status::ready) {
      synchronized.get();
      return;
    }
  }
  throw Skip(SkipReason::concurrent_work,
             "could not be tuned: the program's other work on the GPU did not finish");
}

}  // namespace gridfit::runtime
