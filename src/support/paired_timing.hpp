// Decides between noisy timings.
#pragma once

#include <functional>
#include <vector>

namespace gridfit {

/// Times these contenders once each, in this order, and returns microseconds.
using TimeEach = std::function<std::vector<double>(const std::vector<size_t>&)>;

struct TimingEstimate {
  double microseconds = 0;
  double speedup = 1;      ///< over contender 0
  double uncertainty = 0;  ///< half of a 95% interval around the speed-up

  /// Beyond the noise, and worth having.
  bool is_faster() const;
};

/// Times all contenders in interleaved rounds, so that drift in clocks or temperature affects them equally.
/// Contender 0 is the baseline. Uses medians, as noise on a GPU is a few slow outliers.
std::vector<TimingEstimate> measure_interleaved(size_t contenders, size_t rounds, const TimeEach& time);

double compute_median(std::vector<double> values);

}  // namespace gridfit
