#pragma once

#include <sys/types.h>

#include <optional>
#include <string>
#include <vector>

#include "kernel_source/recompiler.hpp"
#include "support/files.hpp"

namespace gridfit::helper {

/// The helper process, as the `gridfit` command owns it. It has a session of its own, so a signal to the
/// program's process group does not reach it. It finishes its writes and exits when this object is destroyed,
/// or when the command is killed. Construct it while the command has one thread.
class HelperProcess {
 public:
  /// The process gets a copy of `recompiler`, which may be null.
  HelperProcess(const fs::path& tuning_file, kernel_source::Recompiler* recompiler);
  HelperProcess(const HelperProcess&) = delete;
  HelperProcess& operator=(const HelperProcess&) = delete;
  ~HelperProcess();

  const std::string& get_socket_name() const { return socket_name_; }
  /// The latest JSON report of each of the program's processes.
  std::vector<std::string> get_reports() const;

 private:
  std::string socket_name_;
  std::optional<Descriptor> lifeline_;  ///< a pipe whose closing stops the helper
  pid_t process_ = 0;
};

}  // namespace gridfit::helper
