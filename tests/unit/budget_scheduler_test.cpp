#include "tuner/budget_scheduler.hpp"

#include <gtest/gtest.h>

#include <algorithm>
#include <random>

namespace gridfit::test {
namespace {

/// Launches kernels with these gains in a loop, with searches of one second. Returns the indices that were
/// tuned.
std::vector<size_t> simulate_program(const std::vector<double>& gains, double budget, uint64_t step_count,
                                     uint64_t repeat_count) {
  tuner::BudgetScheduler scheduler{Seconds(budget)};
  std::vector<uint64_t> launch_counts(gains.size());
  std::vector<size_t> tuned;
  for (uint64_t launch = 0; launch < step_count * gains.size() * repeat_count; ++launch) {
    const size_t index = launch / repeat_count % gains.size();
    const auto get_gain = [&](size_t i) { return gains[i] * static_cast<double>(launch_counts[i]); };
    scheduler.record_launch(launch_counts[index]);
    std::vector<double> deferred;
    for (size_t other = 0; other < gains.size(); ++other) {
      if (other != index && launch_counts[other] > 0 && !std::ranges::contains(tuned, other))
        deferred.push_back(get_gain(other));
    }
    const bool can_tune = !std::ranges::contains(tuned, index) && scheduler.get_remaining() > Seconds{};
    if (can_tune && (!scheduler.is_rationing() || scheduler.should_tune(get_gain(index), deferred))) {
      tuned.push_back(index);
      scheduler.record_search(Seconds(1));
    }
    ++launch_counts[index];
  }
  return tuned;
}

TEST(BudgetScheduler, TunesTheCostliestKernelsOfALoop) {
  for (uint64_t seed = 0; seed < 5; ++seed) {
    std::vector<double> gains(174, 1);
    std::fill_n(gains.begin(), 12, 500);
    std::ranges::shuffle(gains, std::mt19937_64(seed));
    const std::vector<size_t> tuned = simulate_program(gains, 30, 5, 2);
    EXPECT_LE(tuned.size(), 30U);
    EXPECT_EQ(std::ranges::count_if(tuned, [&](size_t index) { return gains[index] > 1; }), 12) << seed;
  }
}

TEST(BudgetScheduler, SpendsTheWholeBudgetIfNoLaunchRepeats) {
  EXPECT_EQ(simulate_program(std::vector<double>(40, 1), 30, 1, 1).size(), 30U);
}

TEST(BudgetScheduler, TunesEveryKernelIfThereIsTime) {
  EXPECT_EQ(simulate_program(std::vector<double>(174, 1), 300, 1, 2).size(), 174U);
  EXPECT_EQ(simulate_program(std::vector<double>(8, 1), 10, 3, 2).size(), 8U);
}

}  // namespace
}  // namespace gridfit::test
