#include "variant/specialization.hpp"

#include <algorithm>

namespace gridfit {
namespace {

constexpr int64_t kShrink = 4;
constexpr int64_t kAlignedGrowth = 2;
constexpr int64_t kGeneralGrowth = 16;

/// Far above any size, yet low enough for a 64-bit index to be scaled without wrapping.
constexpr int64_t kLargestSize = int64_t{1} << 44;

int64_t type_max(const ArgumentField& field) {
  return field.bytes == 8 ? kLargestSize : (int64_t{1} << (8 * field.bytes - 1)) - 1;
}

std::optional<ScalarRule> widen(Tier tier, ScalarRule rule, int64_t largest_size, const TierLimits& limits) {
  const bool is_steady = rule.min == rule.max;
  const bool is_small = rule.max <= kMaxSmallArgument && rule.min >= -kMaxSmallArgument;
  if (is_steady && (tier == Tier::exact || (tier == Tier::aligned && is_small))) return rule;
  const int64_t most = type_max(rule.field);
  if (rule.min < 0 || rule.max > most) return std::nullopt;
  if (tier == Tier::general) {
    return ScalarRule{
        rule.field, 0,
        limits.needs_bounds ? std::min(most, std::max(rule.max, kMaxSmallArgument) * kGeneralGrowth) : most};
  }
  // One that changes is usually an index, which runs up to one of the sizes.
  rule.min = is_steady ? rule.min / kShrink : 0;
  rule.max = std::min(most, (is_steady ? rule.max : std::max(rule.max, largest_size)) * kAlignedGrowth);
  rule.multiple_of = std::min(rule.multiple_of, limits.vector_elements);
  return rule;
}

}  // namespace

uint64_t get_alignment(int64_t value) {
  const uint64_t bits = static_cast<uint64_t>(value) | kVectorBytes;
  return bits & (0 - bits);
}

Observation merge(const Observation& a, const Observation& b) {
  Observation both = a;
  for (unsigned axis = 0; axis < kAxisCount; ++axis) {
    both.min_grid[axis] = std::min(a.min_grid[axis], b.min_grid[axis]);
    both.max_grid[axis] = std::max(a.max_grid[axis], b.max_grid[axis]);
  }
  for (ScalarRule& rule : both.scalars) {
    const auto other = std::ranges::find(b.scalars, rule.field, &ScalarRule::field);
    if (other == b.scalars.end()) continue;
    rule = {rule.field, std::min(rule.min, other->min), std::max(rule.max, other->max),
            std::min(rule.multiple_of, other->multiple_of)};
  }
  for (BufferRule& rule : both.buffers) {
    const auto other = std::ranges::find(b.buffers, rule.field, &BufferRule::field);
    if (other != b.buffers.end()) rule.alignment = std::min(rule.alignment, other->alignment);
  }
  both.distinct &= b.distinct;
  both.padded &= b.padded;
  return both;
}

Preconditions derive_preconditions(Tier tier, const Observation& observed, const TierLimits& limits) {
  Preconditions preconditions = observed;
  int64_t largest_size = 0;
  for (unsigned axis = 0; axis < kAxisCount; ++axis) {
    const uint64_t most = std::min(kMaxGrid[axis], kMaxAxisThreads / observed.block[axis]);
    largest_size =
        std::max(largest_size, static_cast<int64_t>(observed.max_grid[axis] * observed.block[axis]));
    if (!limits.may_grow[axis] || (tier == Tier::exact && observed.min_grid[axis] == observed.max_grid[axis]))
      continue;
    preconditions.min_grid[axis] = ceil_div(observed.min_grid[axis], kShrink);
    preconditions.max_grid[axis] =
        std::min(most, observed.max_grid[axis] * (tier == Tier::general ? kGeneralGrowth : kAlignedGrowth));
  }
  preconditions.scalars.clear();
  for (const ScalarRule& rule : observed.scalars) {
    if (const std::optional<ScalarRule> wider = widen(tier, rule, largest_size, limits))
      preconditions.scalars.push_back(*wider);
  }
  if (tier == Tier::general) preconditions.padded = false;
  return preconditions;
}

}  // namespace gridfit
