// What both searches start from, and what they return.
#pragma once

#include <set>

#include "report/report.hpp"
#include "support/paired_timing.hpp"
#include "tuner/replay/replay.hpp"
#include "tuner/replay/time_budget.hpp"
#include "variant/variant.hpp"

namespace gridfit::tuner {

/// Names variants for TuningEntry::faulted.
struct CrashLog {
  std::set<std::string> failed_variant_ids;  ///< that crashed in earlier runs
  std::set<std::string> active_variant_ids;  ///< that are on the GPU now
};

struct SearchContext {
  std::string kernel_name;
  Replay& replay;  ///< has passed the safety checks, and has its reference output
  CrashLog& crash_log;
  const TimeBudget& budget;
  Clock::time_point start;
  double original_us = 0;
};

struct SearchResult {
  report::Size size;
  std::vector<Variant> variants{};  ///< fastest first
  std::optional<LaunchGeometry> declared{};
  std::map<std::string, std::string> cubins{};  ///< by hash
};

}  // namespace gridfit::tuner
