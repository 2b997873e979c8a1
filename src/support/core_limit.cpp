#include "support/core_limit.hpp"

#include <algorithm>
#include <climits>
#include <fstream>

#include "support/parallel.hpp"

namespace gridfit {
namespace {

/// Version 2 has both numbers in cpu.max, and version 1 has a file for each. No quota is "max" or -1.
unsigned read_core_quota(const fs::path& group) {
  long quota = 0;
  long period = 0;
  if (!(std::ifstream(group / "cpu.max") >> quota >> period)) {
    std::ifstream(group / "cpu.cfs_quota_us") >> quota;
    std::ifstream(group / "cpu.cfs_period_us") >> period;
  }
  return quota > 0 && period > 0 ? static_cast<unsigned>(std::clamp(quota / period, 1L, long{INT_MAX}))
                                 : UINT_MAX;
}

}  // namespace

unsigned get_core_quota(const fs::path& root) {
  unsigned core_count = UINT_MAX;
  std::ifstream groups(root / "proc/self/cgroup");
  // Each line is ID:CONTROLLERS:PATH.
  for (std::string id, controllers, path; std::getline(groups, id, ':') &&
                                          std::getline(groups, controllers, ':') &&
                                          std::getline(groups, path);) {
    const bool is_version_2 = controllers.empty();
    if (!is_version_2 && !("," + controllers + ",").contains(",cpu,")) continue;
    fs::path group = root / (is_version_2 ? "sys/fs/cgroup" : "sys/fs/cgroup/cpu");
    core_count = std::min(core_count, read_core_quota(group));
    for (const fs::path& name : fs::path(path).relative_path())
      core_count = std::min(core_count, read_core_quota(group /= name));
  }
  return core_count;
}

unsigned get_core_limit() {
  static const unsigned quota = get_core_quota();
  return std::min(get_core_count(), quota);
}

}  // namespace gridfit
