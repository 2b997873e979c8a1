#pragma once

#include <sys/types.h>

#include <array>
#include <chrono>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "support/files.hpp"

namespace gridfit {

struct Command {
  std::vector<std::string> arguments;
  fs::path directory{};                            ///< empty: the current one
  std::map<std::string, std::string> variables{};  ///< changes to the environment; an empty value removes
  std::chrono::milliseconds timeout = std::chrono::minutes(10);
};

struct ProcessResult {
  int status = 0;  ///< the exit status, or 128 plus the signal
  std::string out;
  std::string err;
};

constexpr int kNullStream = -1;

/// Starts a command with these descriptors as its stdin, stdout and stderr. The caller waits for it.
pid_t spawn_process(const Command& command, const std::array<int, 3>& standard_streams);

/// Runs a command with no shell and no input. Throws if it cannot start or outlasts its timeout.
ProcessResult run_command(const Command& command);

/// The null-terminated array that exec takes. It borrows from `words`.
std::vector<char*> make_exec_array(const std::vector<std::string>& words);

/// An environment variable, or "" if it is not set.
std::string get_environment_variable(const char* name);

/// Looks for a program as a shell would.
std::optional<fs::path> find_on_path(const std::string& name);

}  // namespace gridfit
