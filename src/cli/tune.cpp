#include <sys/wait.h>

#include "cli/commands.hpp"
#include "cli/profile.hpp"
#include "cli/wrapper.hpp"
#include "support/log.hpp"
#include "tuner/calls/policy_selection.hpp"
#include "tuning_file/store.hpp"

namespace gridfit::cli {
namespace {

struct TuneOptions {
  RuntimeSettings settings;
  std::string file = settings.file;
  std::string compile_database;
  Outputs outputs;
};

bool can_tune(const TuneOptions& options) {
  constexpr std::string_view kConsequence = "the program runs untuned";
  bool can_save = true;
  try {
    tuning_file::Store(options.file).check_writable();
  } catch (const Error& error) {
    log_message(format_text("{}; {}", error.what(), kConsequence));
    can_save = false;
  }
  return has_driver(format_text("tuning needs one, so {}", kConsequence)) && can_save;
}

/// Measures and stores what helps the program's launches, copies and allocations. True if anything does.
bool tune_calls(report::Report& report, const tuning_file::Store& store) {
  bool has_policy = false;
  for (report::CallProfile& profile : report.calls) {
    try {
      tuner::GpuCallMeter meter(profile.gpu);
      const CallPolicy policy =
          tuner::select_call_policy(profile, tuner::count_short_launches(report), meter);
      store.save_call_policy(policy);
      has_policy = has_policy || !policy.is_empty();
    } catch (const std::exception& error) {
      profile.trials.clear();
      log_message(report.notes.emplace_back(
          format_text("the calls of {} are not tuned: {}", profile.program, error.what())));
    }
  }
  return has_policy;
}

int tune(TuneOptions options, const std::vector<std::string>& program) {
  options.settings.file = options.file;
  auto [wait_status, report] = profile_program(program, options.settings, options.outputs, can_tune(options),
                                               options.compile_database);
  // A user who has interrupted the program does not want to wait for more measurements.
  const bool has_policy = !WIFSIGNALED(wait_status) && options.settings.budget_seconds > 0 &&
                          tune_calls(report, tuning_file::Store(options.file));
  publish_report(report, report::format_tuning_results, options.outputs);
  if (report.speedup() > 1 || has_policy)
    log_message(format_text("the results are in {}, for `gridfit run`", options.file));
  return exit_with_status(wait_status);
}

}  // namespace

void add_tune(CLI::App& app, Invocation& invocation) {
  const auto options = std::make_shared<TuneOptions>();
  CLI::App* command = app.add_subcommand("tune", "Run a program once, and find each kernel's fastest launch");
  command->add_option("--tuning", options->file, "The tuning file to add to")
      ->type_name("FILE")
      ->capture_default_str();
  options->outputs.add_options(*command);
  command
      ->add_option("--budget", options->settings.budget_seconds,
                   "The most time that each process spends on tuning")
      ->type_name("SECONDS")
      ->check(CLI::Range(0.0, 1e9).description(""))
      ->capture_default_str();
  command
      ->add_option("--kernel", options->settings.kernels,
                   "Tune only kernels whose names contain this; may be repeated")
      ->type_name("NAME")
      ->allow_extra_args(false);
  command
      ->add_option("-p,--compile-commands", options->compile_database,
                   "A compile_commands.json, or its directory, to recompile missing PTX with")
      ->type_name("PATH");
  command->add_flag("--reorder-sums", options->settings.reorder_sums,
                    "Also tune atomic floating-point sums, whose rounding may then change");
  command->add_flag("--retune", options->settings.retunes,
                    "Also tune launches that the tuning file has a result for");
  expect_program(*command, invocation.program);
  command->footer(
      "Examples:\n  gridfit tune -- ./app input.dat\n  gridfit tune --kernel stencil --budget 30 --json "
      "report.json -- ./app");
  command->callback([options, &invocation] { invocation.status = tune(*options, invocation.program); });
}

}  // namespace gridfit::cli
