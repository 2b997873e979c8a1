// Runs the probe that variant/probe_table.hpp describes.
#pragma once

#include "support/clock.hpp"
#include "tuner/replay/launcher.hpp"
#include "variant/probe_table.hpp"

namespace gridfit::tuner {

/// Byte offsets from a pointer, which may be negative.
struct OffsetRange {
  int64_t begin = 0;
  int64_t end = 0;

  bool is_empty() const { return begin >= end; }
  OffsetRange merge(const OffsetRange& other) const {
    if (is_empty() || other.is_empty()) return is_empty() ? other : *this;
    return {std::min(begin, other.begin), std::max(end, other.end)};
  }
  AddressRange add_to(uint64_t pointer) const {
    return {pointer + static_cast<uint64_t>(begin),
            static_cast<uint64_t>(end) - static_cast<uint64_t>(begin)};
  }
  bool operator==(const OffsetRange&) const = default;
};

struct ProbeInput {
  Shape shape;
  std::vector<uint64_t> root_pointers;
  std::vector<probe_table::Entry> root_entries;
  std::vector<probe_table::Entry> searched_entries;  ///< in ascending order
  bool exits_on_stray = false;
  Seconds timeout{};
};

struct ProbeResult {
  uint64_t status = 0;  ///< probe_table::Status bits
  uint64_t executed_stores = 0;
  uint64_t race_address = 0;
  uint64_t stray_address = 0;
  std::vector<OffsetRange> root_extents;
  std::vector<uint64_t> searched_usage;
  Seconds duration{};  ///< of the first run

  bool has(probe_table::Status flag) const { return (status & flag) != 0; }
};

class ProbeRunner {
 public:
  ProbeRunner(const Launchable& probe, const Launcher& launcher, const gpu::WorkStream& stream)
      : probe_(probe), launcher_(launcher), stream_(stream) {}

  /// Clears the shadow memory and runs the probe: twice, unless the first run strays or stops.
  /// `reset_data` runs before each run.
  ProbeResult run(const ProbeInput& input, const LaunchArguments& arguments,
                  const std::function<void()>& reset_data);

 private:
  ProbeResult read_result(const ProbeInput& input, std::vector<uint64_t>& words) const;

  Launchable probe_;
  const Launcher& launcher_;
  const gpu::WorkStream& stream_;
  gpu::Memory table_;
  size_t table_words_ = 0;
};

}  // namespace gridfit::tuner
