// How the command tells the runtime, in the program's processes, what to do: through the environment.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "support/files.hpp"

namespace gridfit {

struct RuntimeSettings {
  fs::path file = "gridfit.json";
  /// Set only under `tune` and `check`: the name of the helper process's socket.
  std::string helper_socket{};
  double budget_seconds = 300;
  std::vector<std::string> kernels{};  ///< tune only kernels whose names contain one of these
  bool reorder_sums = false;
  bool only_checks = false;
  bool retunes = false;  ///< also tune launches that have a stored result

  bool is_profiling() const { return !helper_socket.empty(); }

  static RuntimeSettings from_environment();
  /// An empty value stands for a variable that is not set.
  std::map<std::string, std::string> to_environment() const;
};

}  // namespace gridfit
