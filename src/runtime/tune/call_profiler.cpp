#include "runtime/tune/call_profiler.hpp"

#include <algorithm>

#include "calls/launch_batcher.hpp"
#include "runtime/state/process.hpp"
#include "support/core_limit.hpp"

namespace gridfit::runtime {
namespace {

/// The lower bounds of the groups of copies that are measured.
constexpr std::array<uint64_t, 3> kCopyGroupBytes{16 * kMinStagedCopyBytes, 4 * kMinStagedCopyBytes,
                                                  kMinStagedCopyBytes};

/// A run counts from the length at which its queued launches are worth a graph.
constexpr uint64_t kFirstBatchEnd = calls::LaunchBatcher::kMinRunLength + calls::LaunchQueue::kCapacity / 4;

/// What `time_part` has taken from this thread's current call.
thread_local double moved_us = 0;

CUresult time_driver_call(const DriverCall& forward, double& elapsed_us) {
  const auto start = Clock::now();
  const CUresult status = forward();
  elapsed_us = to_microseconds(Clock::now() - start);
  return status;
}

}  // namespace

CallProfiler& get_call_profiler() {
  static CallProfiler instance;
  return instance;
}

double* CallProfiler::find_time_part(CallClass call_class) {
  using enum CallClass;
  if (call_class == launch || call_class == graph_launch) return &own_us_;
  if (call_class == block_allocation || call_class == allocation) return &profile_.time.allocation_us;
  if (call_class == copy) return &profile_.time.copy_us;
  return call_class == wait ? &profile_.time.kernel_us : nullptr;
}

CUresult CallProfiler::handle_call(CallClass call_class, const DriverCall& forward) {
  cache_.begin_call(releases_kept_blocks(call_class));
  moved_us = 0;
  const auto start = Clock::now();
  const CUresult status = forward();
  const auto end = Clock::now();
  const std::scoped_lock lock(mutex_);
  if (first_start_ == Clock::time_point{}) first_start_ = start;
  last_end_ = std::max(last_end_, end);
  if (double* part_us = find_time_part(call_class)) *part_us += to_microseconds(end - start) - moved_us;
  if (ends_launch_run(call_class)) run_length_ = 0;
  return status;
}

CUresult CallProfiler::time_part(double& part_us, const DriverCall& forward) {
  double elapsed_us = 0;
  const CUresult status = time_driver_call(forward, elapsed_us);
  moved_us += elapsed_us;
  const std::scoped_lock lock(mutex_);
  part_us += elapsed_us;
  return status;
}

CUresult CallProfiler::time_launch(const DriverCall& forward) {
  return time_part(profile_.time.launch_us, forward);
}

CUresult CallProfiler::handle_launch(const LaunchCall& launch, const DriverCall& forward) {
  const CUresult status = time_launch(forward);
  const bool is_batchable = status == CUDA_SUCCESS && find_batching_context(launch) != nullptr;
  const std::scoped_lock lock(mutex_);
  if (is_batchable) identify_gpu();
  if (std::exchange(run_stream_, launch.stream) != launch.stream) run_length_ = 0;
  run_length_ = is_batchable && can_batch_ ? run_length_ + 1 : 0;
  if (run_length_ >= kFirstBatchEnd)
    profile_.batchable_launches.call_count +=
        run_length_ > kFirstBatchEnd ? 1 : kFirstBatchEnd - calls::LaunchBatcher::kMinRunLength;
  return status;
}

CUresult CallProfiler::handle_copy(const CopyCall& copy, const DriverCall& forward) {
  const std::optional<calls::PageableCopy> pageable =
      copy.byte_count >= kMinStagedCopyBytes ? find_pageable_copy(copy) : std::nullopt;
  // These copies wait for their stream first, and that is the kernels' time.
  if (copy.is_blocking && (copy.direction == CopyDirection::download || pageable) &&
      get_process().is_ordinary())
    time_part(profile_.time.kernel_us, [&] { return gpu::get_driver().cuStreamSynchronize(copy.stream); });
  double elapsed_us = 0;
  const CUresult status = time_driver_call(forward, elapsed_us);
  if (status != CUDA_SUCCESS || !pageable) return status;
  const uint64_t min_bytes =
      *std::ranges::find_if(kCopyGroupBytes, [&](uint64_t bound) { return copy.byte_count >= bound; });
  const std::scoped_lock lock(mutex_);
  profile_.add_copies({pageable->is_upload, min_bytes, {1, copy.byte_count, elapsed_us}});
  return status;
}

CUresult CallProfiler::handle_allocation(CUdeviceptr* address, size_t byte_count, const DriverCall& forward) {
  const uint64_t reusable_count = cache_.count_reusable_allocations();
  double elapsed_us = 0;
  const CUresult status =
      cache_.allocate(address, byte_count, [&] { return time_driver_call(forward, elapsed_us); });
  const bool is_reusable = cache_.count_reusable_allocations() > reusable_count;
  const std::scoped_lock lock(mutex_);
  if (status == CUDA_SUCCESS) identify_gpu();
  if (is_reusable) profile_.reusable_allocations.add({1, byte_count, elapsed_us});
  return status;
}

CUresult CallProfiler::handle_free(CUdeviceptr address, const DriverCall& forward) {
  if (!get_process().is_ordinary() || !cache_.predicts_reuse(address))
    return cache_.free(address, 0, forward);
  // The free would wait for the GPU, and that is the kernels' time.
  time_part(profile_.time.kernel_us, [] { return gpu::get_driver().cuCtxSynchronize(); });
  double elapsed_us = 0;
  const CUresult status = cache_.free(address, 0, [&] { return time_driver_call(forward, elapsed_us); });
  const std::scoped_lock lock(mutex_);
  profile_.reusable_allocations.total_us += elapsed_us;
  return status;
}

void CallProfiler::restrict_calls(Restriction restriction, std::string_view cause) {
  if (restriction != Restriction::no_batching) cache_.stop();
  const std::scoped_lock lock(mutex_);
  if (restriction != Restriction::no_keeping) can_batch_ = false;
  // Only the first cause of each restriction is reported.
  if (!std::exchange(is_reported_.at(std::to_underlying(restriction)), true))
    profile_.restrictions.push_back(describe_restriction(restriction, cause));
}

void CallProfiler::identify_gpu() {
  if (!profile_.gpu.empty()) return;
  profile_.core_count = get_core_limit();
  log_exceptions([&] { profile_.gpu = gpu::get_current_gpu().name; });
}

report::CallProfile CallProfiler::get_profile() const {
  const std::scoped_lock lock(mutex_);
  report::CallProfile profile = profile_;
  profile.program = get_program_name();
  profile.time.total_us = to_microseconds(last_end_ - first_start_) - own_us_;
  // The calls of several threads overlap.
  profile.time.total_us -= std::min(profile.time.get_other_us(), 0.0);
  return profile;
}

}  // namespace gridfit::runtime
