#include "toolkit/tools.hpp"

#include <unistd.h>

#include <algorithm>

#include "support/error.hpp"
#include "support/text.hpp"

namespace gridfit::toolkit {

namespace {

/// The entries of `directory` whose names start with `prefix`, sorted.
std::vector<fs::path> list_entries(const fs::path& directory, std::string_view prefix = "") {
  std::vector<fs::path> entries;
  std::error_code error;
  for (fs::directory_iterator entry(directory, error); !error && entry != fs::directory_iterator();
       entry.increment(error)) {
    if (entry->path().filename().string().starts_with(prefix)) entries.push_back(entry->path());
  }
  std::ranges::sort(entries);
  return entries;
}

std::vector<fs::path> split_path_variable(const char* name) {
  const std::string value = get_environment_variable(name);
  const std::vector<std::string_view> directories = split(value, ':');
  return {directories.begin(), directories.end()};
}

/// Where Python installs packages. Running it to ask would take longer than the rounding guard.
std::vector<fs::path> list_package_directories() {
  // pip installs gridfit in the same prefix as its dependencies.
  std::vector<fs::path> prefixes{get_binary_path().parent_path().parent_path()};
  for (const char* variable : {"VIRTUAL_ENV", "CONDA_PREFIX"})
    std::ranges::copy(split_path_variable(variable), std::back_inserter(prefixes));
  for (const fs::path& directory : split_path_variable("PATH")) prefixes.push_back(directory / "..");
  if (const std::string home = get_environment_variable("HOME"); !home.empty())
    prefixes.push_back(fs::path(home) / ".local");
  std::vector<fs::path> directories = split_path_variable("PYTHONPATH");
  for (const fs::path& prefix : prefixes) {
    for (const fs::path& library : list_entries(prefix / "lib", "python3"))
      directories.insert(directories.end(), {library / "site-packages", library / "dist-packages"});
  }
  return directories;
}

std::vector<fs::path> list_tool_directories() {
  std::vector<fs::path> directories;
  if (const std::optional<fs::path> nvcc = find_on_path("nvcc"))
    directories.push_back(fs::canonical(*nvcc).parent_path());
  for (const char* variable : {"CUDA_HOME", "CUDA_PATH"}) {
    if (const std::string root = get_environment_variable(variable); !root.empty())
      directories.push_back(fs::path(root) / "bin");
  }
  directories.emplace_back("/usr/local/cuda/bin");
  directories.push_back(get_binary_path().parent_path().parent_path() / "libexec" / "gridfit");
  return directories;
}

}  // namespace

std::vector<fs::path> list_installed_tools(const std::string& name) {
  std::vector<fs::path> directories = list_tool_directories();
  for (const fs::path& prefix : split_path_variable("CONDA_PREFIX")) directories.push_back(prefix / "bin");
  for (const fs::path& root : list_entries("/usr/local", "cuda-")) directories.push_back(root / "bin");
  std::vector<fs::path> bundled;
  for (const fs::path& packages : list_package_directories()) {
    // cu13, or cuda_nvcc for CUDA 12.
    for (const fs::path& root : list_entries(packages / "nvidia", "cu")) directories.push_back(root / "bin");
    // Triton has several releases of a tool, such as ptxas and ptxas-blackwell.
    std::ranges::copy(list_entries(packages / "triton/backends/nvidia/bin", name),
                      std::back_inserter(bundled));
  }
  const std::vector<fs::path> search_path = split_path_variable("PATH");
  directories.insert(directories.begin(), search_path.begin(), search_path.end());
  std::vector<fs::path> candidates(directories.size());
  std::ranges::transform(directories, candidates.begin(),
                         [&](const fs::path& directory) { return directory / name; });
  candidates.insert(candidates.end(), bundled.begin(), bundled.end());
  std::vector<fs::path> programs;
  for (const fs::path& candidate : candidates) {
    const fs::path program = fs::absolute(candidate);
    std::error_code error;
    const auto is_same = [&](const fs::path& other) { return fs::equivalent(program, other, error); };
    if (access(program.c_str(), X_OK) == 0 && std::ranges::none_of(programs, is_same))
      programs.push_back(program);
  }
  return programs;
}

fs::path find_tool(const std::string& name) {
  if (const std::optional<fs::path> found = find_on_path(name)) return *found;
  if (const std::vector<fs::path> installed = list_installed_tools(name); !installed.empty())
    return installed.front();
  fail("cannot find {}: put the CUDA toolkit's bin directory on PATH, or set CUDA_HOME", name);
}

std::string run_tool(const std::string& name, std::vector<std::string> arguments, const fs::path& directory,
                     Deadline deadline) {
  arguments.insert(arguments.begin(), find_tool(name));
  // The tool must not load the runtime that is calling it.
  Command command{std::move(arguments), directory, {{"LD_PRELOAD", ""}}};
  command.timeout =
      std::min(command.timeout, std::chrono::ceil<std::chrono::milliseconds>(deadline - Clock::now()));
  const ProcessResult finished = run_command(command);
  if (finished.status != 0)
    fail("{} failed: {}", fs::path(name).filename().string(),
         trim(finished.err.empty() ? finished.out : finished.err));
  return finished.out;
}

}  // namespace gridfit::toolkit
