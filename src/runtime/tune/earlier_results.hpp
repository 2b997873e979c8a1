// What earlier runs of `tune` have stored, so that this one continues where they stopped.
#pragma once

#include <set>

#include "report/report.hpp"
#include "runtime/state/launch_call.hpp"

namespace gridfit::runtime {

/// For one kernel.
struct KernelHistory {
  std::set<std::string> failed_variant_ids;
  std::vector<const TuningEntry*> complete_entries;  ///< that `run` would use as they are

  /// The report of an entry that serves this launch about as well as a new search would, if there is one.
  std::optional<report::Size> find_result(const LaunchCall& launch, void* const* arguments) const;
};

/// Not thread-safe.
class EarlierResults {
 public:
  /// The first call reads the tuning file. The result points into this object.
  KernelHistory find(const LoadedKernel& kernel, const Gpu& device);

 private:
  std::optional<std::multimap<std::string, TuningEntry>> entries_;  ///< by symbol
};

}  // namespace gridfit::runtime
