// programs LIST: tunes built programs, then times each with and without `gridfit run`. Each line of LIST is a
// command, with arguments separated by spaces, that runs in LIST's directory. The output is Markdown.
#include <algorithm>
#include <cmath>
#include <iostream>

#include "report/report.hpp"
#include "support/clock.hpp"
#include "support/error.hpp"
#include "support/subprocess.hpp"
#include "support/text.hpp"

namespace {

using namespace gridfit;
using Tokens = std::vector<std::string>;

constexpr int kRoundCount = 3;

/// Runs `command` after `prefix`, and returns its wall time.
double measure_seconds(Tokens prefix, const Tokens& command, const fs::path& directory) {
  prefix.insert(prefix.end(), command.begin(), command.end());
  const auto start = Clock::now();
  const ProcessResult process = run_command({prefix, directory, {}, std::chrono::hours(1)});
  if (process.status != 0)
    fail("{} ended with status {}: {}", join(prefix, " "), process.status, process.err);
  return Seconds(Clock::now() - start).count();
}

/// Returns the speed-up of the program's kernel time.
double measure_program(const Tokens& command, const fs::path& directory) {
  const std::string gridfit = get_binary_path().parent_path().parent_path() / "bin" / "gridfit";
  const TemporaryDirectory output_directory;
  const std::string tuning_path = output_directory / "gridfit.json";
  const std::string report_path = output_directory / "report.json";
  const double tuning_seconds = measure_seconds(
      {gridfit, "tune", "--tuning", tuning_path, "--json", report_path, "--"}, command, directory);
  const report::Report report = report::from_json(read_file(report_path));
  double fixed_us = 0;
  for (const report::Kernel& kernel : report.kernels)
    fixed_us += kernel.freedom == "fixed" ? kernel.total_us() : 0;

  double plain_seconds = HUGE_VAL;
  double tuned_seconds = HUGE_VAL;
  for (int round = 0; round < kRoundCount; ++round) {
    plain_seconds = std::min(plain_seconds, measure_seconds({}, command, directory));
    tuned_seconds = std::min(
        tuned_seconds, measure_seconds({gridfit, "run", "--tuning", tuning_path, "--"}, command, directory));
  }
  print_text("| `{}` | {:.2f} | {:.0f}% | **{:.2f}** | {:.2f} | {:.2f} | {:.0f} |\n", join(command, " "),
             report.kernel_us() / 1000, 100 * fixed_us / std::max(report.kernel_us(), 1.0), report.speedup(),
             plain_seconds, plain_seconds / tuned_seconds, tuning_seconds);
  return report.speedup();
}

void measure_programs(const fs::path& list_path) {
  const std::string list = read_file(list_path);
  print_text(
      "| command | kernels, ms | `fixed` | kernel speed-up | process, s | process speed-up | `tune`, s |\n"
      "|---|--:|--:|--:|--:|--:|--:|\n");
  double log_sum = 0;
  int program_count = 0;
  for (const std::string_view line : split(list, '\n')) {
    if (trim(line).empty()) continue;
    const std::vector<std::string_view> words = split(trim(line), ' ');
    log_sum += std::log(measure_program({words.begin(), words.end()}, fs::absolute(list_path).parent_path()));
    ++program_count;
  }
  if (program_count == 0) fail("{} has no commands", list_path.string());
  print_text("\nGeometric mean of the kernel speed-ups: {:.2f}.\n", std::exp(log_sum / program_count));
}

}  // namespace

int main(int argc, char** argv) {
  try {
    if (argc != 2) fail("expected one argument, a file of commands; found {}", argc - 1);
    measure_programs(argv[1]);
    return 0;
  } catch (const std::exception& error) {
    std::cerr << "programs: " << error.what() << "\n";
    return 2;
  }
}
