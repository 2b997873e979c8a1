#include "advice/assess.hpp"
#include "cli/commands.hpp"
#include "cli/profile.hpp"
#include "cli/wrapper.hpp"
#include "support/log.hpp"

namespace gridfit::cli {
namespace {

struct CheckOptions {
  Outputs outputs;
  bool fails = false;
};

int check(const CheckOptions& options, const std::vector<std::string>& program) {
  auto [wait_status, report] = profile_program(program, {.only_checks = true}, options.outputs,
                                               has_driver("the program runs unchecked"));
  report = report::prepare_for_output(std::move(report));
  report.findings = advice::assess_program(report);
  advice::estimate_finding_costs(report);
  publish_report(report, report::format_findings, options.outputs);
  const int status = exit_with_status(wait_status);
  if (status != 0 || !options.fails) return status;
  if (report.kernels.empty()) log_message("--fail: no launch was checked");
  return report.kernels.empty() || report.count_findings() > 0 ? 1 : 0;
}

}  // namespace

void add_check(CLI::App& app, Invocation& invocation) {
  const auto options = std::make_shared<CheckOptions>();
  CLI::App* command =
      app.add_subcommand("check", "Run a program unchanged, and explain failed, racy and wasteful launches");
  command->add_flag("--fail", options->fails,
                    "Exit with 1 if there is any finding or nothing was checked, for CI");
  options->outputs.add_options(*command);
  expect_program(*command, invocation.program);
  command->footer(
      "Examples:\n  gridfit check -- ./app input.dat\n  gridfit check --fail --html report.html -- ./tests");
  command->callback([options, &invocation] { invocation.status = check(*options, invocation.program); });
}

}  // namespace gridfit::cli
