#pragma once

#include <cstdint>
#include <span>
#include <string>

#include "support/paired_timing.hpp"

namespace gridfit::tuner {

constexpr uint64_t kMaxLaunchDelayUs = 400;
constexpr uint64_t kMaxKeptBytes = uint64_t{256} << 20;

struct CallMeasurement {
  /// The wall time of one call: first as the driver makes it, and then for each contender.
  std::vector<TimingEstimate> estimates;
  double setup_us = 0;  ///< what the optimization costs each process once
};

/// Times the code that `run` uses against the driver's own calls.
class CallMeter {
 public:
  virtual ~CallMeter() = default;

  virtual CallMeasurement measure_launches() = 0;
  virtual CallMeasurement measure_copies(bool is_upload, size_t byte_count,
                                         std::span<const unsigned> thread_counts) = 0;
  /// Of an allocation and its free.
  virtual CallMeasurement measure_allocations(size_t byte_count) = 0;
};

/// Its first measurement creates a context in this process, so it must not run in the program's.
class GpuCallMeter : public CallMeter {
 public:
  explicit GpuCallMeter(std::string gpu_name) : gpu_name_(std::move(gpu_name)) {}

  CallMeasurement measure_launches() override;
  CallMeasurement measure_copies(bool is_upload, size_t byte_count,
                                 std::span<const unsigned> thread_counts) override;
  CallMeasurement measure_allocations(size_t byte_count) override;

 private:
  std::string gpu_name_;
};

}  // namespace gridfit::tuner
