// Decides which of a kernel's launches are worth tuning, given those that have been.
#pragma once

#include <deque>
#include <span>

#include "variant/specialization.hpp"
#include "variant/variant.hpp"

namespace gridfit::tuner {

/// The entry that serves a launch about as well as it served its own, with its variant if it has any. The
/// entry is null if there is none.
VariantSelection find_serving_entry(std::span<const TuningEntry* const> entries, const Shape& shape,
                                    uint64_t shared_bytes, void* const* arguments,
                                    const FindAllocation& find);

class RetunePolicy {
 public:
  /// What to tune for, or nothing if earlier results serve this launch about as
  /// well as they served their own.
  std::optional<Observation> select_launch(const Observation& observed, void* const* arguments,
                                           const FindAllocation& find);

  /// An entry without variants also stands for a launch that was skipped.
  void add(TuningEntry entry, const Observation& observed);

 private:
  std::deque<TuningEntry> entries_;
  std::vector<const TuningEntry*> choices_;
  std::vector<Observation> tuned_;
  std::vector<Observation> misses_;
};

}  // namespace gridfit::tuner
