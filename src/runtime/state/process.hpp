// The runtime's state for the process that it is loaded in.
#pragma once

#include <atomic>

#include "runtime/state/allocations.hpp"
#include "runtime/state/launch_call.hpp"
#include "runtime/state/modules.hpp"
#include "support/log.hpp"
#include "support/runtime_settings.hpp"

namespace gridfit::runtime {

class Process {
 public:
  RuntimeSettings settings = RuntimeSettings::from_environment();
  Modules modules;
  Allocations allocations;
  FindAllocation find_allocation = [this](uint64_t address) { return allocations.find(address); };

  /// Increases whenever a kernel's or a context's handle may have been reused.
  std::atomic<uint64_t> generation = 1;
  std::atomic<uint64_t> destroyed_context_count = 0;
  std::atomic<int> capture_count = 0;  ///< streams that are being captured
  /// Those among them that cuStreamIsCapturing does not report. While there is
  /// one, any stream may be captured.
  std::atomic<int> opaque_capture_count = 0;
  std::atomic<bool> has_green_contexts = false;
  /// The hooks miss every call under some profilers, and if the runtime is a dependency of a library that is
  /// opened later. The C++ API must work without them.
  std::atomic<bool> are_hooks_used = false;

  /// If the hooks are not used, detects that the current context has been reset.
  void detect_context_reset();

  /// No stream is being captured, and the program has used no green context and no unknown function.
  bool is_ordinary() const { return capture_count == 0 && !has_green_contexts && !is_disabled_; }
  bool is_capturing(CUstream stream) const;
  /// The context of a launch on `stream`, or null if that is not the current one or has only some of the SMs.
  CUcontext get_launch_context(CUstream stream) const;

  /// Stops tuning and substitution for good, because the effect of this driver function is unknown.
  void disable_for(std::string_view driver_function);
  bool is_disabled() const { return is_disabled_; }
  std::string get_unknown_function() const;

 private:
  mutable std::mutex mutex_;
  std::map<CUcontext, unsigned long long> context_ids_;
  std::atomic<bool> is_disabled_ = false;
  std::string unknown_function_;
};

Process& get_process();

/// Runs gridfit's bookkeeping, whose failures must not reach the program.
template <class Action>
void log_exceptions(Action action) noexcept {
  try {
    action();
  } catch (const std::exception& error) {
    log_trace(error.what());
  }
}

/// Runs `handler` when this process exits, and not when a forked child does. Register it after CUDA has
/// started, so that it runs before the CUDA runtime's own handler.
void register_exit_handler(std::function<void()> handler);

/// Lets this thread make any call while some stream is being captured.
class RelaxedCapture {
 public:
  RelaxedCapture() { gpu::get_driver().cuThreadExchangeStreamCaptureMode(&mode_); }
  RelaxedCapture(const RelaxedCapture&) = delete;
  RelaxedCapture& operator=(const RelaxedCapture&) = delete;
  ~RelaxedCapture() { gpu::get_driver().cuThreadExchangeStreamCaptureMode(&mode_); }

 private:
  CUstreamCaptureMode mode_ = CU_STREAM_CAPTURE_MODE_RELAXED;
};

/// Runs `work` in `context` on a background thread, so that it does not use the
/// caller's stack, and waits for it.
void run_in_context(CUcontext context, const std::function<void()>& work);

}  // namespace gridfit::runtime
