#include "cli/profile.hpp"

#include "cli/wrapper.hpp"
#include "helper/helper_process.hpp"
#include "support/log.hpp"
#include "support/subprocess.hpp"

namespace gridfit::cli {
namespace {

class ProgramUsageFormatter : public CLI::Formatter {
 public:
  std::string make_usage(const CLI::App* /*command*/, std::string name) const override {
    return format_text("Usage: {} [OPTIONS] -- PROGRAM [ARGUMENTS...]\n", name);
  }
};

Variables get_profiling_environment(const RuntimeSettings& settings) {
  Variables variables = settings.to_environment();
  // CuPy's disk cache has no PTX. With this, it compiles each kernel, and neither reads nor writes that
  // cache.
  if (get_environment_variable("CUPY_CACHE_IN_MEMORY").empty()) variables["CUPY_CACHE_IN_MEMORY"] = "1";
  return add_runtime_preload(std::move(variables));
}

}  // namespace

ProfiledRun profile_program(const std::vector<std::string>& command, RuntimeSettings settings,
                            const Outputs& outputs, bool is_profiled, const fs::path& compile_database) {
  if (outputs.uses_stdout()) fail("the standard output belongs to the program, so give the report a file");
  outputs.check_not_overwritten(settings.file);
  outputs.check_replaceable();
  std::optional<kernel_source::Recompiler> recompiler;
  if (!compile_database.empty()) recompiler.emplace(compile_database);
  std::optional<helper::HelperProcess> helper;
  if (is_profiled)
    settings.helper_socket =
        helper.emplace(settings.file, recompiler ? &*recompiler : nullptr).get_socket_name();
  ProfiledRun profiled{
      supervise_program(command, is_profiled ? get_profiling_environment(settings) : Variables{}),
      {settings.only_checks ? "check" : "tune"}};
  if (!helper) return profiled;
  try {
    for (const std::string& text : helper->get_reports()) profiled.report.merge(report::from_json(text));
  } catch (const std::exception& error) {
    log_message(
        profiled.report.notes.emplace_back(format_text("the report is incomplete: {}", error.what())));
  }
  const bool is_empty = profiled.report.kernels.empty() && profiled.report.notes.empty();
  log_message(is_empty ? "the program launched no kernels" : "the program has ended");
  return profiled;
}

void publish_report(const report::Report& report, std::string (*to_text)(const report::Report&),
                    const Outputs& outputs) {
  try {
    if (!report.kernels.empty() || !report.calls.empty()) write_error_stream(to_text(report));
    outputs.write(report);
  } catch (const std::exception& error) {
    log_message(error.what());
  }
}

void expect_program(CLI::App& command, const std::vector<std::string>& program) {
  command.formatter(std::make_shared<ProgramUsageFormatter>());
  command.prefix_command();
  command.parse_complete_callback([&] {
    const std::vector<std::string> extra_arguments = command.remaining();
    if (extra_arguments.empty() && !program.empty()) return;
    fail("{}put the program after --, as in: gridfit {} -- ./app",
         extra_arguments.empty() ? "" : format_text("'{}' is not an option; ", extra_arguments[0]),
         command.get_name());
  });
}

}  // namespace gridfit::cli
