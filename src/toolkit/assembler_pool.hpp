// Chooses among the versions of ptxas that are installed.
#pragma once

#include <map>
#include <mutex>

#include "toolkit/ptxas.hpp"

namespace gridfit::toolkit {

/// Safe to use from any thread.
class AssemblerPool {
 public:
  explicit AssemblerPool(fs::path cache = get_cache_directory()) : cache_(std::move(cache)) {}

  /// The ptxas of `version` if it is installed, or else one of its release, or else the default one.
  const Assembler& get_assembler(const std::optional<ToolkitVersion>& version);

 private:
  fs::path cache_;
  std::mutex mutex_;
  std::map<std::string, Assembler> assemblers_;  ///< by the name of the requested version
};

}  // namespace gridfit::toolkit
