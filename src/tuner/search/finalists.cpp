#include "tuner/search/finalists.hpp"

#include <algorithm>

namespace gridfit::tuner {
namespace {

/// A gain must also outweigh the work that `run` adds to a launch.
constexpr double kMinGainUs = 0.3;
constexpr double kMinRounds = 3;
/// The rest of the budget is for verification.
constexpr double kTimingShare = 0.5;

double get_affordable_launches(const SearchContext& context) {
  return kTimingShare * context.budget.get_remaining().count() * 1e6 / context.original_us;
}

}  // namespace

size_t get_max_finalist_count(const SearchContext& context) {
  return static_cast<size_t>(std::clamp(get_affordable_launches(context) / (kMinRounds + 1) - 1, 1.0, 1e3));
}

std::vector<TimingEstimate> time_finalists(const SearchContext& context,
                                           const std::vector<Launchable>& finalists) {
  const size_t count = finalists.size() + 1;
  context.budget.require(kMinRounds * static_cast<double>(count) * context.original_us);
  const double affordable =
      std::max(kMinRounds, get_affordable_launches(context) / static_cast<double>(count));
  const auto rounds =
      static_cast<size_t>(std::min(std::clamp(20'000 / context.original_us, 5.0, 21.0), affordable));
  return measure_interleaved(count, rounds, [&](const std::vector<size_t>& order) {
    std::vector<Launchable> sequence(order.size());
    std::ranges::transform(order, sequence.begin(), [&](size_t i) {
      return i == 0 ? context.replay.launcher.get_original() : finalists[i - 1];
    });
    return context.replay.measure(sequence, context.original_us);
  });
}

size_t select_winner(const std::vector<TimingEstimate>& estimates,
                     const std::function<bool(size_t)>& is_eligible) {
  size_t winner = 0;
  for (size_t i = 1; i < estimates.size(); ++i) {
    const bool is_clear_gain =
        estimates[i].is_faster() && estimates[0].microseconds - estimates[i].microseconds > kMinGainUs;
    if (is_clear_gain && is_eligible(i) && estimates[i].speedup > estimates[winner].speedup) winner = i;
  }
  return winner;
}

}  // namespace gridfit::tuner
