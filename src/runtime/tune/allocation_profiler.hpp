#pragma once

#include <mutex>
#include <unordered_set>

#include "report/report.hpp"

namespace gridfit::runtime {

/// Counts the allocations of a size that the program has freed before. Thread-safe.
class AllocationProfiler {
 public:
  void record_free(uint64_t byte_count) {
    const std::scoped_lock lock(mutex_);
    freed_sizes_.insert(byte_count);
  }

  void record_allocation(uint64_t byte_count, double microseconds) {
    const std::scoped_lock lock(mutex_);
    if (!freed_sizes_.contains(byte_count)) return;
    ++repeated_count_;
    repeated_us_ += microseconds;
  }

  void add_to_report(report::Report& report) const {
    const std::scoped_lock lock(mutex_);
    report.repeated_allocations = repeated_count_;
    report.repeated_allocation_us = repeated_us_;
  }

 private:
  mutable std::mutex mutex_;
  std::unordered_set<uint64_t> freed_sizes_;
  uint64_t repeated_count_ = 0;
  double repeated_us_ = 0;
};

}  // namespace gridfit::runtime
