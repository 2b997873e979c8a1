#pragma once

#include <string>
#include <vector>

#include "support/clock.hpp"
#include "support/files.hpp"
#include "toolkit/toolkit_version.hpp"

namespace gridfit::toolkit {

/// ptxas behind a cache. Safe to use from several threads and processes.
class Assembler {
 public:
  /// With an empty `cache`, nothing is kept.
  explicit Assembler(fs::path cache = get_cache_directory(), fs::path program = "ptxas");

  std::optional<ToolkitVersion> get_version() const { return ToolkitVersion::find_in(version_); }

  /// Returns the cubin. `architecture` is like "sm_90".
  std::string assemble(const std::string& ptx, const std::string& architecture,
                       const std::vector<std::string>& options = {}, Deadline deadline = kNoDeadline) const;

 private:
  fs::path cache_;
  fs::path program_;
  std::string version_;
};

}  // namespace gridfit::toolkit
