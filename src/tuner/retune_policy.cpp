#include "tuner/retune_policy.hpp"

#include <algorithm>

namespace gridfit::tuner {
namespace {

constexpr size_t kMaxTuningCount = 8;
/// A fallback that is this much slower than the best variant is a miss.
constexpr double kMissSlowdown = 1.1;
/// After this many different misses, the arguments that differ among them are left free.
constexpr size_t kMissesBeforeMerge = 4;

}  // namespace

VariantSelection find_serving_entry(std::span<const TuningEntry* const> entries, const Shape& shape,
                                    uint64_t shared_bytes, void* const* arguments,
                                    const FindAllocation& find) {
  const auto nearest = std::ranges::min_element(
      entries, {}, [&](const TuningEntry* entry) { return entry->get_distance_to(shape); });
  if (nearest == entries.end() || (*nearest)->get_distance_to(shape) > kMaxNearDistance) return {};
  if ((*nearest)->variants.empty()) return {*nearest};
  const VariantSelection selection = select_variant(entries, shape, shared_bytes, arguments, find);
  const bool is_fast =
      selection.variant != nullptr &&
      selection.variant->microseconds < kMissSlowdown * selection.entry->variants[0].microseconds;
  return is_fast ? selection : VariantSelection{};
}

std::optional<Observation> RetunePolicy::select_launch(const Observation& observed, void* const* arguments,
                                                       const FindAllocation& find) {
  if (entries_.size() >= kMaxTuningCount) return std::nullopt;
  const Shape shape{observed.max_grid, observed.block};
  const auto nearest = std::ranges::min_element(
      entries_, {}, [&](const TuningEntry& entry) { return entry.get_distance_to(shape); });
  if (nearest == entries_.end() || nearest->get_distance_to(shape) > kMaxNearDistance) return observed;
  if (find_serving_entry(choices_, shape, observed.shared_bytes, arguments, find).entry != nullptr)
    return std::nullopt;
  if (std::ranges::contains(tuned_, observed)) return std::nullopt;
  if (std::ranges::contains(misses_, observed)) return observed;
  misses_.push_back(observed);

  Observation merged = tuned_[static_cast<size_t>(nearest - entries_.begin())];
  size_t similar_count = 0;
  for (const Observation& miss : misses_) {
    if (nearest->get_distance_to({miss.max_grid, miss.block}) > kMaxNearDistance) continue;
    merged = merge(merged, miss);
    ++similar_count;
  }
  if (similar_count < kMissesBeforeMerge) return std::nullopt;
  misses_.clear();
  return merge(observed, merged);
}

void RetunePolicy::add(TuningEntry entry, const Observation& observed) {
  choices_.push_back(&entries_.emplace_back(std::move(entry)));
  tuned_.push_back(observed);
}

}  // namespace gridfit::tuner
