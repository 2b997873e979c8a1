#pragma once

#include <gridfit/detail/choice.hpp>
#include <gridfit/detail/staging.cuh>
#include <mutex>

namespace gridfit::detail {

/// Times calls with events, without blocking. It samples two consecutive calls, because the selector needs
/// two slow samples and the data may be slow only briefly.
class gpu_timer {
 public:
  /// Runs `start`, timed if `next` requests it and `stream` is not capturing. The samples reach `selector`
  /// at the next timed call.
  template <class Start>
  void run_timed(adaptive_selector& selector, std::uint64_t count, adaptive_selector::decision next,
                 cudaStream_t stream, Start start) {
    if (!next.is_timed && pending_count_ != 1) return start();
    const std::unique_lock lock(mutex_, std::try_to_lock);
    cudaStreamCaptureStatus capture = cudaStreamCaptureStatusNone;
    if (!lock || cudaStreamIsCapturing(stream, &capture) != cudaSuccess ||
        capture != cudaStreamCaptureStatusNone)
      return start();
    const std::uint64_t generation = gridfit_generation_v1();
    if (std::exchange(generation_, generation) != generation) pending_count_ = 0;
    if (pending_count_ == 2 && !collect_samples(selector)) return start();
    timing& current = timings_[pending_count_] = {{}, count, next.implementation_index};
    for (cudaEvent_t& event : current.events) check_cuda(cudaEventCreate(&event));
    check_cuda(cudaEventRecord(current.events[0], stream));
    start();
    check_cuda(cudaEventRecord(current.events[1], stream));
    ++pending_count_;
  }

 private:
  struct timing {
    cudaEvent_t events[2];
    std::uint64_t count;
    int implementation_index;
  };

  /// Returns false if a timed call is still running.
  bool collect_samples(adaptive_selector& selector) {
    for (const timing& pending : timings_) {
      if (cudaEventQuery(pending.events[1]) != cudaSuccess) return false;
    }
    for (const timing& pending : timings_) {
      float milliseconds = 0;
      if (cudaEventElapsedTime(&milliseconds, pending.events[0], pending.events[1]) == cudaSuccess)
        selector.add_sample(pending.count, pending.implementation_index, milliseconds / 1e3);
      for (cudaEvent_t event : pending.events) cudaEventDestroy(event);
    }
    pending_count_ = 0;
    return true;
  }

  std::mutex mutex_;
  timing timings_[2] = {};
  std::atomic<unsigned> pending_count_ = 0;
  std::uint64_t generation_ = 0;
};

}  // namespace gridfit::detail
