// Starts the user's program with the runtime in it, and otherwise as a shell would have.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "support/error.hpp"

namespace gridfit::cli {

using Variables = std::map<std::string, std::string>;

/// The program is missing or is not executable. The status is the one that a shell gives.
class ProgramStartError : public Error {
 public:
  ProgramStartError(const std::string& program, int error);
  int get_status() const { return status_; }

 private:
  int status_;
};

/// Adds what makes the loader put the runtime into the program.
Variables add_runtime_preload(Variables variables);

/// Replaces this process.
[[noreturn]] void exec_program(const std::vector<std::string>& command, const Variables& variables);

/// Runs the program as a child, passing on the signals that are sent to
/// this process. Returns its wait status.
int supervise_program(const std::vector<std::string>& command, const Variables& variables);

/// The exit status for a wait status. If a signal ended the program, it ends this process too.
int exit_with_status(int wait_status);

/// Whether the NVIDIA driver is there. If not, says so.
bool has_driver(std::string_view consequence);

}  // namespace gridfit::cli
