// Recovers the PTX of a program that embeds none, from the commands that built it.
#pragma once

#include <map>
#include <mutex>

#include "toolkit/compile_database.hpp"

namespace gridfit::kernel_source {

/// Safe to use from any thread. It compiles each source file at most once for a target.
class Recompiler {
 public:
  /// Throws an Error if `database` cannot be read.
  explicit Recompiler(const fs::path& database);

  /// Whether the build may have compiled the kernel `symbol`.
  bool may_define(const std::string& symbol) const;

  /// The PTX of a compilation that gives exactly `cubin`. Throws Unsupported if there is none.
  const toolkit::CodeObject& find_ptx(const std::string& symbol, const toolkit::CodeObject& cubin,
                                      const toolkit::Architecture& virtual_architecture);

 private:
  struct Compilation {
    toolkit::FatbinContents contents;
    std::string error;
  };

  std::vector<size_t> list_candidates(const std::string& symbol) const;
  const Compilation& compile(size_t index, const toolkit::Architecture& virtual_architecture);

  std::vector<toolkit::CompileCommand> commands_;
  std::mutex mutex_;
  std::map<std::pair<size_t, std::string>, Compilation> compilations_;  ///< by command and target
};

}  // namespace gridfit::kernel_source
