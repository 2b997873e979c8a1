#include "tuner/budget_scheduler.hpp"

#include <algorithm>

namespace gridfit::tuner {
namespace {

constexpr double kReservedFraction = 0.9;
constexpr Seconds kMaxReserve{60};
/// Shorter ones ended in the safety checks, and say nothing about the cost of a search.
constexpr Seconds kMinSearchTime{0.25};

}  // namespace

BudgetScheduler::BudgetScheduler(Seconds budget)
    : remaining_(budget), reserve_(std::min(budget * kReservedFraction, kMaxReserve)) {}

void BudgetScheduler::record_search(Seconds duration) {
  charge_time(duration);
  if (duration < kMinSearchTime) return;
  search_time_ += duration;
  ++search_count_;
}

void BudgetScheduler::record_launch(uint64_t earlier_count) {
  has_repeated_launch_ |= earlier_count > 0;
  size_count_ += earlier_count == 0 ? 1 : 0;
  launches_since_new_size_ = earlier_count == 0 ? 0 : launches_since_new_size_ + 1;
}

bool BudgetScheduler::should_tune(double gain_us, std::span<const double> deferred_gains) const {
  const double affordable_count = remaining_ * static_cast<double>(search_count_) / search_time_;
  // There is time for all that has been seen, and as much again.
  if (static_cast<double>(2 * size_count_) < affordable_count) return true;
  if (launches_since_new_size_ < size_count_) return false;
  const auto better_count =
      std::ranges::count_if(deferred_gains, [&](double other) { return other >= gain_us; });
  return static_cast<double>(better_count) < affordable_count;
}

}  // namespace gridfit::tuner
