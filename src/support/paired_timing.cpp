#include "support/paired_timing.hpp"

#include <algorithm>
#include <cmath>

namespace gridfit {
namespace {

constexpr double kLeastGain = 1.02;

/// For normal noise, 95% of medians lie within this many median deviations, over the root of the sample size.
constexpr double kMedianSpread = 1.96 * 1.253 * 1.483;

}  // namespace

double compute_median(std::vector<double> values) {
  std::ranges::sort(values);
  return (values[(values.size() - 1) / 2] + values[values.size() / 2]) / 2;
}

bool TimingEstimate::is_faster() const { return speedup - uncertainty > kLeastGain; }

std::vector<TimingEstimate> measure_interleaved(size_t contenders, size_t rounds, const TimeEach& time) {
  std::vector<size_t> order;
  for (size_t round = 0; round < rounds; ++round) {
    for (size_t i = 0; i < contenders; ++i) order.push_back((i + round) % contenders);
  }
  const std::vector<double> measured = time(order);
  std::vector<std::vector<double>> times(contenders);
  for (size_t i = 0; i < order.size(); ++i) times[order[i]].push_back(measured[i]);

  std::vector<TimingEstimate> estimates;
  for (const std::vector<double>& own : times) {
    std::vector<double> ratios;
    std::ranges::transform(times[0], own, std::back_inserter(ratios), std::divides{});
    const double speedup = compute_median(ratios);
    for (double& ratio : ratios) ratio = std::abs(ratio - speedup);
    estimates.push_back({compute_median(own), speedup,
                         kMedianSpread * compute_median(ratios) / std::sqrt(static_cast<double>(rounds))});
  }
  return estimates;
}

}  // namespace gridfit
