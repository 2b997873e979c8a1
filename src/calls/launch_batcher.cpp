#include "calls/launch_batcher.hpp"

#include <algorithm>
#include <thread>

#include "calls/call_depth.hpp"
#include "support/background_thread.hpp"
#include "support/log.hpp"

namespace gridfit::calls {
namespace {

constexpr size_t kMaxAcceptedCount = 64;
constexpr uint64_t kMaxRunLength = uint64_t{1} << 32;
constexpr Clock::duration kTimerIdleTimeout = std::chrono::milliseconds(100);

bool has_all_arguments(const BatchableLaunch& launch, const KernelLayout& kernel) {
  const size_t count = kernel.parameter_bytes.size();
  return count == 0 ||
         (launch.arguments != nullptr && !std::ranges::contains(std::span(launch.arguments, count), nullptr));
}

}  // namespace

LaunchBatcher::~LaunchBatcher() {
  stop();
  if (timer_.valid()) timer_.wait();
}

LaunchBatcher::AcceptedLaunch* LaunchBatcher::find_accepted(const BatchableLaunch& launch) {
  const auto found = std::ranges::find_if(run_.accepted, [&](const AcceptedLaunch& accepted) {
    return accepted.handle == launch.handle && accepted.block == launch.shape.block &&
           accepted.shared_bytes == launch.shared_bytes;
  });
  return found != run_.accepted.end() ? &*found : nullptr;
}

CUresult LaunchBatcher::launch(const BatchableLaunch& launch, Clock::duration max_delay,
                               const DriverCall& forward) {
  std::unique_lock lock(mutex_);
  if (launch.context != run_.context || launch.stream != run_.stream) {
    end_run();
    run_.context = launch.context;
    run_.stream = launch.stream;
  }
  if (queue_launch(launch, max_delay)) return CUDA_SUCCESS;
  submit_queue(true);
  // At a slower rate, a batch would not fill in time.
  const bool is_quick = Clock::now() - run_.last_return < max_delay / LaunchQueue::kCapacity;
  const bool was_alone = active_call_count_++ == 0;
  const uint64_t run_id = run_.id;
  lock.unlock();
  const CUresult status = forward();
  lock.lock();
  if (status != CUDA_SUCCESS) end_run();
  // Another thread's call may have changed what is legal.
  if (was_alone && run_.id == run_id) {
    if (run_.accepted.size() < kMaxAcceptedCount && find_accepted(launch) == nullptr)
      run_.accepted.push_back({launch.handle, launch.shape.block, launch.shared_bytes, nullptr});
    run_.length = is_quick || run_.length >= min_run_length_ ? run_.length + 1 : 1;
    run_.last_return = Clock::now();
  }
  return end_call(status);
}

bool LaunchBatcher::queue_launch(const BatchableLaunch& launch, Clock::duration max_delay) noexcept try {
  if (run_.length < min_run_length_ || active_call_count_ > 0 || is_stopped_ || !is_legal(launch.shape))
    return false;
  AcceptedLaunch* accepted = find_accepted(launch);
  if (accepted == nullptr) return false;
  const bool is_first = !accepted->kernel;
  if (is_first) accepted->kernel = find_layout_(launch.handle, launch.context);
  if (!accepted->kernel || !has_all_arguments(launch, *accepted->kernel)) return false;
  if (is_first) {
    // A queued launch cannot return an error, so its form is tried while the program's call can still be
    // made.
    submit_queue(true);
    QueuedLaunch copy;
    copy.assign(*accepted->kernel, launch.shape, launch.shared_bytes, launch.arguments);
    gpu::check(copy.submit(launch.stream), "launch a kernel from a copy of its arguments");
    return true;
  }
  run_.last_return = Clock::now();
  if (queue_.is_empty()) {
    ++batch_count_;
    if (!is_timer_running_) timer_ = start_background_thread([this, max_delay] { run_timer(max_delay); });
    is_timer_running_ = true;
    deadline_ = run_.last_return + max_delay;
    max_idle_time_ = max_delay / 16;
  }
  queue_.push(*accepted->kernel, launch.shape, launch.shared_bytes, launch.arguments);
  if (queue_.is_full()) {
    adapt_run_length(false);
    submit_queue(true);
  }
  return true;
} catch (const std::exception& error) {
  log_trace(error.what());
  is_stopped_ = true;
  return false;
}

void LaunchBatcher::submit_queue(bool uses_graph) noexcept {
  if (queue_.is_empty()) return;
  deadline_ = kNoDeadline;
  const gpu::ContextScope scope(run_.context);
  if (!uses_graph || !graphs_.submit_launches(queue_.get_launches(), run_.stream)) {
    for (QueuedLaunch& launch : queue_.get_launches()) {
      const CUresult status = launch.submit(run_.stream);
      if (status == CUDA_SUCCESS) continue;
      // An earlier kernel has faulted. CUDA lets any later call report that.
      if (deferred_error_ == CUDA_SUCCESS) deferred_error_ = status;
      is_stopped_ = true;
    }
  }
  queue_.clear();
}

/// A host that polls or computes after its launches gains nothing from a queue, and loses what would overlap.
void LaunchBatcher::adapt_run_length(bool was_idle) {
  min_run_length_ =
      std::clamp(was_idle ? 2 * min_run_length_ : min_run_length_ - 1, kMinRunLength, kMaxRunLength);
}

void LaunchBatcher::end_run() {
  if (!queue_.is_empty()) adapt_run_length(Clock::now() - run_.last_return > max_idle_time_);
  submit_queue(true);
  ++run_.id;
  run_.length = 0;
  run_.accepted.clear();
}

CUresult LaunchBatcher::end_call(CUresult status) {
  --active_call_count_;
  const bool can_report = status == CUDA_SUCCESS || status == deferred_error_;
  return can_report ? std::exchange(deferred_error_, CUDA_SUCCESS) : status;
}

CUresult LaunchBatcher::run_call(bool clears_graphs, const DriverCall& forward) {
  std::unique_lock lock(mutex_);
  end_run();
  if (clears_graphs) graphs_.clear();
  ++active_call_count_;
  lock.unlock();
  const CUresult status = forward();
  lock.lock();
  return end_call(status);
}

void LaunchBatcher::stop() {
  const std::scoped_lock lock(mutex_);
  is_stopped_ = true;
  end_run();
}

/// The timer polls, as waking it for each batch would cost the launching thread a system call.
void LaunchBatcher::run_timer(Clock::duration period) {
  const CallDepth depth;
  uint64_t seen_batch_count = 0;
  for (Clock::time_point last_activity;;) {
    std::this_thread::sleep_until(std::min(deadline_.load(), Clock::now() + period));
    const Clock::time_point now = Clock::now();
    if (const uint64_t count = batch_count_; std::exchange(seen_batch_count, count) != count)
      last_activity = now;
    const bool is_idle = is_stopped_ || now - last_activity > kTimerIdleTimeout;
    if (now < deadline_.load() && !is_idle) continue;
    const std::scoped_lock lock(mutex_);
    if (now >= deadline_.load()) {
      adapt_run_length(true);
      submit_queue(false);
      end_run();
      log_trace("queued launches are submitted after their timeout");
    }
    if (is_idle && queue_.is_empty()) {
      is_timer_running_ = false;
      return;
    }
  }
}

}  // namespace gridfit::calls
