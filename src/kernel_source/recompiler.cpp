#include "kernel_source/recompiler.hpp"

#include <algorithm>

#include "support/error.hpp"
#include "support/text.hpp"

namespace gridfit::kernel_source {

Recompiler::Recompiler(const fs::path& database) : commands_(toolkit::read_nvcc_commands(database)) {}

/// An object file has the symbols of its kernels. Those that were deleted come last.
std::vector<size_t> Recompiler::list_candidates(const std::string& symbol) const {
  std::vector<size_t> candidates;
  std::vector<size_t> without_output;
  for (size_t i = 0; i < commands_.size(); ++i) {
    try {
      if (read_file(commands_[i].output).contains(symbol)) candidates.push_back(i);
    } catch (const Error&) {
      without_output.push_back(i);
    }
  }
  candidates.insert(candidates.end(), without_output.begin(), without_output.end());
  return candidates;
}

bool Recompiler::may_define(const std::string& symbol) const { return !list_candidates(symbol).empty(); }

const Recompiler::Compilation& Recompiler::compile(size_t index,
                                                   const toolkit::Architecture& virtual_architecture) {
  const std::scoped_lock lock(mutex_);
  const auto [entry, is_new] = compilations_.try_emplace({index, virtual_architecture.name()});
  try {
    if (is_new) entry->second.contents = toolkit::recompile_with_ptx(commands_[index], virtual_architecture);
  } catch (const Error& error) {
    entry->second.error = error.what();
  }
  return entry->second;
}

const toolkit::CodeObject& Recompiler::find_ptx(const std::string& symbol, const toolkit::CodeObject& cubin,
                                                const toolkit::Architecture& virtual_architecture) {
  std::string problem = "no command in the compilation database defines it";
  for (const size_t index : list_candidates(symbol)) {
    const std::string source = commands_[index].source;
    const auto& [contents, error] = compile(index, virtual_architecture);
    if (!error.empty())
      problem = format_text("{} does not compile: {}", source, error.substr(0, error.find('\n')));
    for (const toolkit::CodeObject& ptx : contents.ptx) {
      if (ptx.architecture != virtual_architecture || !ptx.bytes.contains(symbol)) continue;
      // Equal instructions are not enough: they do not show which variables and constants they refer to.
      if (std::ranges::contains(contents.cubins, cubin.bytes, &toolkit::CodeObject::bytes)) return ptx;
      problem = format_text("{} now compiles to other machine code; rebuild the program", source);
    }
  }
  fail<Unsupported>("has no PTX for the code that runs, and {}", problem);
}

}  // namespace gridfit::kernel_source
