#include "runtime/state/process.hpp"

#include <unistd.h>

#include "support/background_thread.hpp"

namespace gridfit::runtime {

using gpu::get_driver;

bool Process::is_capturing(CUstream stream) const {
  CUstreamCaptureStatus status = CU_STREAM_CAPTURE_STATUS_NONE;
  return capture_count > 0 &&
         (opaque_capture_count > 0 || get_driver().cuStreamIsCapturing(stream, &status) != CUDA_SUCCESS ||
          status != CU_STREAM_CAPTURE_STATUS_NONE);
}

CUcontext Process::get_launch_context(CUstream stream) const {
  CUcontext current = gpu::get_current_context();
  CUgreenCtx green = nullptr;
  if (has_green_contexts &&
      (get_driver().cuStreamGetGreenCtx(stream, &green) != CUDA_SUCCESS || green != nullptr))
    return nullptr;
  if (stream == nullptr || stream == CU_STREAM_LEGACY || stream == CU_STREAM_PER_THREAD) return current;
  CUcontext own = nullptr;
  return get_driver().cuStreamGetCtx(stream, &own) == CUDA_SUCCESS && own == current ? current : nullptr;
}

void Process::detect_context_reset() {
  if (are_hooks_used || !gpu::is_driver_loaded()) return;
  CUcontext context = nullptr;
  if (get_driver().cuCtxGetCurrent(&context) != CUDA_SUCCESS || context == nullptr) return;
  unsigned long long id = 0;  // a context that is reset keeps its handle, but not this
  get_driver().cuCtxGetId(context, &id);
  const std::lock_guard lock(mutex_);
  if (std::exchange(context_ids_.try_emplace(context, id).first->second, id) == id) return;
  ++destroyed_context_count;
  ++generation;
}

void Process::disable_for(std::string_view driver_function) {
  const std::scoped_lock lock(mutex_);
  if (is_disabled_.exchange(true)) return;
  unknown_function_ = driver_function;
  log_message(
      format_text("the program uses a version of {} that this gridfit does not know; from here on, kernels "
                  "run as they are",
                  driver_function));
}

std::string Process::get_unknown_function() const {
  const std::scoped_lock lock(mutex_);
  return unknown_function_;
}

void register_exit_handler(std::function<void()> handler) {
  using Registration = std::pair<pid_t, std::function<void()>>;
  // std::atexit has no effect in this library: see static_destructors.cpp.
  on_exit(
      [](int, void* argument) {
        const std::unique_ptr<Registration> registration(static_cast<Registration*>(argument));
        if (getpid() == registration->first) registration->second();
      },
      new Registration(getpid(), std::move(handler)));
}

void run_in_context(CUcontext context, const std::function<void()>& work) {
  start_background_thread([&] {
    gpu::check(get_driver().cuCtxSetCurrent(context), "enter the context");
    const RelaxedCapture relaxed;
    work();
  }).get();
}

Process& get_process() {
  static Process instance;
  return instance;
}

}  // namespace gridfit::runtime
