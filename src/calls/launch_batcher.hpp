// Submits a run of launches in batches. A run is the consecutive launches on one stream, with no other call
// from any thread between them.
#pragma once

#include <atomic>
#include <functional>
#include <future>
#include <mutex>

#include "calls/driver_call.hpp"
#include "calls/graph_cache.hpp"
#include "support/clock.hpp"

namespace gridfit::calls {

/// A launch with no attributes, on a stream of `context` that is not being captured and that any thread can
/// name.
struct BatchableLaunch {
  CUcontext context = nullptr;
  CUstream stream = nullptr;
  CUfunction handle = nullptr;  ///< or a CUkernel
  Shape shape;
  uint64_t shared_bytes = 0;
  void* const* arguments = nullptr;
};

/// Thread-safe.
class LaunchBatcher {
 public:
  /// A run's first launches are not queued, so that the GPU has work while a batch fills.
  static constexpr uint64_t kMinRunLength = 8;

  /// Null if the kernel must not be batched.
  using FindLayout = std::function<std::shared_ptr<const KernelLayout>(CUfunction handle, CUcontext context)>;

  explicit LaunchBatcher(FindLayout find_layout) : find_layout_(std::move(find_layout)) {}
  LaunchBatcher(const LaunchBatcher&) = delete;
  LaunchBatcher& operator=(const LaunchBatcher&) = delete;
  ~LaunchBatcher();

  /// Queues the launch for about `max_delay` at most, or else makes it with `forward`.
  CUresult launch(const BatchableLaunch& launch, Clock::duration max_delay, const DriverCall& forward);

  /// Makes any other call, after the queued launches. Nothing is queued until it returns. `clears_graphs`
  /// must be set if the call may change or unload a kernel or its context.
  CUresult run_call(bool clears_graphs, const DriverCall& forward);

  /// Submits the queued launches, and never queues again.
  void stop();

 private:
  /// The driver has accepted this in the current run, so it will again, with any legal grid.
  struct AcceptedLaunch {
    CUfunction handle;
    Extent block;
    uint64_t shared_bytes;
    std::shared_ptr<const KernelLayout> kernel;
  };

  struct Run {
    uint64_t id = 0;
    CUcontext context = nullptr;
    CUstream stream = nullptr;
    uint64_t length = 0;  ///< of its last launches that followed each other quickly
    Clock::time_point last_return{};
    std::vector<AcceptedLaunch> accepted{};
  };

  AcceptedLaunch* find_accepted(const BatchableLaunch& launch);
  bool queue_launch(const BatchableLaunch& launch, Clock::duration max_delay) noexcept;
  void submit_queue(bool uses_graph) noexcept;
  void adapt_run_length(bool was_idle);
  void end_run();
  CUresult end_call(CUresult status);
  void run_timer(Clock::duration period);

  FindLayout find_layout_;
  std::mutex mutex_;
  std::atomic<bool> is_stopped_ = false;
  int active_call_count_ = 0;
  Run run_;
  uint64_t min_run_length_ = kMinRunLength;
  Clock::duration max_idle_time_{};  ///< between the last queued launch and the call that submits it
  LaunchQueue queue_;
  GraphCache graphs_;
  CUresult deferred_error_ = CUDA_SUCCESS;

  std::atomic<Deadline> deadline_ = kNoDeadline;  ///< of the oldest queued launch
  std::atomic<uint64_t> batch_count_ = 0;
  bool is_timer_running_ = false;
  std::future<void> timer_;
};

}  // namespace gridfit::calls
