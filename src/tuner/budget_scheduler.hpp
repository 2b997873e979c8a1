#pragma once

#include <span>

#include "support/clock.hpp"

namespace gridfit::tuner {

/// Spends `--budget` by expected gain. A launch cannot be tuned after it has passed, so launches are tuned as
/// they come while time is plentiful, or if the program has not yet repeated any. The rest of the budget
/// waits until the program's loop has been seen, and goes to its costliest kernels.
class BudgetScheduler {
 public:
  explicit BudgetScheduler(Seconds budget);

  Seconds get_remaining() const { return remaining_; }
  void charge_time(Seconds duration) { remaining_ -= duration; }
  void record_search(Seconds duration);
  /// `earlier_count` is the number of earlier launches of this kernel at this size.
  void record_launch(uint64_t earlier_count);

  bool is_rationing() const { return has_repeated_launch_ && search_count_ > 0 && remaining_ < reserve_; }
  /// While rationing. `deferred_gains` are those of the other launches that are waiting; 0 is also "not timed
  /// yet".
  bool should_tune(double gain_us, std::span<const double> deferred_gains) const;

 private:
  Seconds remaining_;
  Seconds reserve_;
  Seconds search_time_{};
  uint64_t search_count_ = 0;
  uint64_t size_count_ = 0;
  uint64_t launches_since_new_size_ = 0;
  bool has_repeated_launch_ = false;
};

}  // namespace gridfit::tuner
