// Chooses the sizes at which a variant is compared with the original on generated data.
#pragma once

#include "variant/specialization.hpp"

namespace gridfit::tuner {

/// The grid and the index arguments of a launch.
struct TestSize {
  Extent grid = kUnitExtent;
  std::vector<int64_t> scalars;  ///< as in the tuned launch's Observation

  auto operator<=>(const TestSize&) const = default;
};

/// In order of preference. Only the first that is a valid launch, within the limits
/// of time and memory, is used.
using SizeAlternatives = std::vector<TestSize>;

TestSize get_tuned_size(const Observation& launch);

/// Awkward sizes, and the ends of the range that `preconditions` allow, most important first. `launch` is the
/// tuned launch, and `observed` also covers the launches before it.
std::vector<SizeAlternatives> plan_test_sizes(const Observation& launch, const Observation& observed,
                                              const Preconditions& preconditions);

/// Whether the grid and the scalars of `preconditions` allow this size.
bool allows_size(const Preconditions& preconditions, const Observation& launch, const TestSize& size);

/// Restricts the grid and every index argument to the range that `sizes` span, so
/// that each end has been tested.
Preconditions narrow_to_sizes(Preconditions preconditions, const Observation& launch,
                              const std::vector<TestSize>& sizes);

}  // namespace gridfit::tuner
