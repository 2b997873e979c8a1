#include "support/runtime_settings.hpp"

#include <charconv>

#include "support/format.hpp"
#include "support/subprocess.hpp"
#include "support/text.hpp"

namespace gridfit {

RuntimeSettings RuntimeSettings::from_environment() {
  RuntimeSettings settings;
  if (const std::string file = get_environment_variable("GRIDFIT_TUNING"); !file.empty())
    settings.file = file;
  settings.helper_socket = get_environment_variable("GRIDFIT_HELPER");
  const std::string budget = get_environment_variable("GRIDFIT_BUDGET");
  std::from_chars(budget.data(), budget.data() + budget.size(), settings.budget_seconds);
  const std::string kernels = get_environment_variable("GRIDFIT_KERNELS");
  for (const std::string_view name : split(kernels, '\n')) settings.kernels.emplace_back(name);
  settings.reorder_sums = !get_environment_variable("GRIDFIT_REORDER_SUMS").empty();
  settings.only_checks = !get_environment_variable("GRIDFIT_CHECK").empty();
  settings.retunes = !get_environment_variable("GRIDFIT_RETUNE").empty();
  return settings;
}

std::map<std::string, std::string> RuntimeSettings::to_environment() const {
  return {{"GRIDFIT_TUNING", fs::absolute(file)},
          {"GRIDFIT_HELPER", helper_socket},
          {"GRIDFIT_BUDGET", is_profiling() ? format_text("{}", budget_seconds) : ""},
          {"GRIDFIT_KERNELS", join(kernels, "\n")},
          {"GRIDFIT_RETUNE", retunes ? "1" : ""},
          {"GRIDFIT_CHECK", only_checks ? "1" : ""},
          {"GRIDFIT_REORDER_SUMS", reorder_sums ? "1" : ""}};
}

}  // namespace gridfit
