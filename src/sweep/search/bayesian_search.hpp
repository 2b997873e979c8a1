// Bayesian optimisation over a configuration space.
#pragma once

#include <functional>

#include "support/clock.hpp"
#include "sweep/search/outcome.hpp"
#include "sweep/search/space.hpp"

namespace gridfit::sweep {

struct Budget {
  size_t evaluations = SIZE_MAX;
  double seconds = std::numeric_limits<double>::infinity();
  bool is_exhaustive = false;
  uint64_t seed = 0;
  Clock::time_point start = Clock::now();

  double elapsed() const { return Seconds(Clock::now() - start).count(); }
  bool is_out_of_time() const { return elapsed() > seconds; }
};

/// Adds an outcome for each configuration index, unless the time budget expires.
using Evaluate = std::function<void(const std::vector<size_t>&)>;

/// Calls `evaluate` on `batch` configurations at a time, until the budget or the space is exhausted.
void search_space(const Space& space, const Budget& budget, size_t batch, const OutcomeMap& outcomes,
                  const Evaluate& evaluate);

/// The indices of the successful configurations, best first.
std::vector<size_t> rank_by_cost(const OutcomeMap& outcomes);

}  // namespace gridfit::sweep
