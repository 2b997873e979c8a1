#pragma once

#include <mutex>

#include "calls/block_cache.hpp"
#include "report/call_profile.hpp"
#include "runtime/state/call_handler.hpp"
#include "support/clock.hpp"

namespace gridfit::runtime {

/// `tune`: times the program's calls, and counts those that `run` could batch, stage or keep.
class CallProfiler : public CallHandler {
 public:
  CUresult handle_call(CallClass call_class, const DriverCall& forward) override;
  CUresult handle_launch(const LaunchCall& launch, const DriverCall& forward) override;
  CUresult handle_copy(const CopyCall& copy, const DriverCall& forward) override;
  CUresult handle_allocation(CUdeviceptr* address, size_t byte_count, const DriverCall& forward) override;
  CUresult handle_free(CUdeviceptr address, const DriverCall& forward) override;
  void forget_block(CUdeviceptr address) override { cache_.forget_block(address); }
  void forget_context() override { cache_.forget_context(); }
  void restrict_calls(Restriction restriction, std::string_view cause) override;

  /// Times the driver's part of a launch. The rest of a launch's hook is gridfit's own time.
  CUresult time_launch(const DriverCall& forward);

  report::CallProfile get_profile() const;

 private:
  double* find_time_part(CallClass call_class);
  /// Moves the time of `forward` from the enclosing call to `part_us`.
  CUresult time_part(double& part_us, const DriverCall& forward);
  void identify_gpu();

  mutable std::mutex mutex_;
  report::CallProfile profile_;
  Clock::time_point first_start_{};
  Clock::time_point last_end_{};
  double own_us_ = 0;

  bool can_batch_ = true;
  CUstream run_stream_ = nullptr;
  uint64_t run_length_ = 0;

  calls::BlockCache cache_;            ///< it is given no room, and only counts
  std::array<bool, 3> is_reported_{};  ///< by Restriction
};

CallProfiler& get_call_profiler();

}  // namespace gridfit::runtime
