// Derives the preconditions of each tier from observed launches.
#pragma once

#include "variant/preconditions.hpp"
#include "variant/variant_config.hpp"

namespace gridfit {

/// An argument up to this is taken to be part of the algorithm, such as a radius, and not a size.
constexpr int64_t kMaxSmallArgument = 64;

/// One launch, as assumptions that admit it and nothing else.
using Observation = Preconditions;

/// The narrowest observation that admits both. They must be of one kernel and one block.
Observation merge(const Observation& a, const Observation& b);

struct TierLimits {
  uint64_t vector_elements = 4;             ///< alignment beyond this many gains nothing
  std::array<bool, kAxisCount> may_grow{};  ///< the kernel can tell blocks apart along this axis
  bool needs_bounds = false;  ///< every argument needs an upper bound, as a grid-stride loop could wrap
};

Preconditions derive_preconditions(Tier tier, const Observation& observed, const TierLimits& limits);

/// The largest power of two, up to 16, that divides a number.
uint64_t get_alignment(int64_t value);

}  // namespace gridfit
