// Finds the memory that a launch accesses, and saves what it writes. A pointer's value is only a first guess
// at its allocation, because it may be past the end, 1-based or shifted by a lower bound.
#pragma once

#include "tuner/replay/probe_runner.hpp"
#include "tuner/replay/replay.hpp"
#include "tuner/replay/time_budget.hpp"

namespace gridfit::tuner {

/// An allocation as the replay sees it: in place, or as its private copy.
struct ReplayedRange {
  AddressRange range;
  bool is_writable = false;  ///< gridfit may change it, provided that it restores it
  uint64_t usage = 0;        ///< Usage bits
};

/// A buffer argument or a variable.
struct RootMemory {
  uint64_t pointer = 0;  ///< in the replay
  OffsetRange extent;    ///< that the launch accessed
  ReplayedRange allocation;
  unsigned sum_bits = 0;
};

struct MemoryMap {
  std::vector<RootMemory> roots;
  std::vector<ReplayedRange> searched_ranges;  ///< that accesses with no single root reached
  uint64_t executed_stores = 0;
  bool has_write_conflict = false;
  Seconds probe_duration{};
};

/// Runs the probe until everything that the launch writes is saved. Throws Skip if that is impossible, or if
/// the launch has a data race.
MemoryMap discover_memory(Replay& replay, ProbeRunner& probe, const ProbeSummary& probe_summary,
                          const std::vector<BufferRule>& buffers, const TimeBudget& budget);

/// For a `fixed` kernel, which has no probe: backs up all exclusive allocations, runs the
/// launch, and keeps those that changed.
void discover_outputs_by_comparison(Replay& replay);

}  // namespace gridfit::tuner
