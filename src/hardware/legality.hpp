#pragma once

#include <optional>
#include <vector>

#include "hardware/occupancy.hpp"

namespace gridfit {

/// The launch parameters that the driver validates.
struct LaunchConfig {
  Shape shape;
  uint64_t shared_bytes = 0;
  /// The kernel's dynamic shared memory limit. If empty, the opt-in is assumed.
  std::optional<uint64_t> shared_limit{};
  bool cooperative = false;
  Extent cluster{};  ///< all zero for none

  bool operator==(const LaunchConfig&) const = default;
};

/// One message per violated limit, with the values and a remedy. Empty if `launch` is legal.
std::vector<std::string> find_launch_errors(const Gpu& gpu, const Resources& resources,
                                            const LaunchConfig& launch);

/// The closest legal launch, with at least as many threads per axis where the limits allow it.
std::optional<LaunchConfig> find_nearest_legal_launch(const Gpu& gpu, const Resources& resources,
                                                      LaunchConfig launch);

}  // namespace gridfit
