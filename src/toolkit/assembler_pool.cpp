#include "toolkit/assembler_pool.hpp"

#include "support/error.hpp"
#include "toolkit/tools.hpp"

namespace gridfit::toolkit {
namespace {

std::optional<fs::path> find_ptxas(const ToolkitVersion& version) {
  std::optional<fs::path> same_release;
  for (const fs::path& program : list_installed_tools("ptxas")) {
    std::optional<ToolkitVersion> installed;
    try {
      installed = ToolkitVersion::find_in(run_tool(program, {"--version"}));
    } catch (const Error&) {
      continue;
    }
    if (installed && version.accepts(*installed)) return program;
    if (installed && installed->release == version.release && !same_release) same_release = program;
  }
  return same_release;
}

}  // namespace

const Assembler& AssemblerPool::get_assembler(const std::optional<ToolkitVersion>& version) {
  const std::scoped_lock lock(mutex_);
  const std::string name = version ? version->get_name() : "";
  if (const auto found = assemblers_.find(name); found != assemblers_.end()) return found->second;
  std::optional<fs::path> program = version ? find_ptxas(*version) : std::nullopt;
  if (!program) {
    const std::vector<fs::path> programs = list_installed_tools("ptxas");
    if (programs.empty() && version)
      fail("cannot find ptxas {}: {}", name, version->get_installation_advice());
    program = programs.empty() ? find_tool("ptxas") : programs.front();
  }
  return assemblers_.try_emplace(name, cache_, *program).first->second;
}

}  // namespace gridfit::toolkit
