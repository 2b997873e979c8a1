// measure [CASE...]: tunes the suite, then times it with and without `gridfit run`. The output is Markdown.
#include <algorithm>
#include <cmath>
#include <iostream>
#include <map>
#include <ranges>

#include "hardware/planner.hpp"
#include "report/report.hpp"
#include "support/error.hpp"
#include "support/paired_timing.hpp"
#include "support/subprocess.hpp"
#include "support/text.hpp"

namespace {

using namespace gridfit;
using Tokens = std::vector<std::string>;
using LinesByName = std::map<std::string, Tokens>;

constexpr std::string_view kColumns = "occupancy API | best shape | `explain` | `launch` | `run` |";

struct Row {
  std::string name;
  std::string group;
  double plain = 0;
  double occupancy_api = 0;
  double best_shape = 0;
  double advice = 0;
  double launch = 0;
  double tuned = 0;
  bool is_identical = false;
};

Tokens operator+(Tokens left, const Tokens& right) {
  left.insert(left.end(), right.begin(), right.end());
  return left;
}

/// Runs `command` and returns its output lines, keyed by their first word.
LinesByName run_and_parse(const Tokens& command, const fs::path& directory, Tokens* order = nullptr) {
  const ProcessResult process =
      run_command({command, directory, {{"GRIDFIT_CACHE", directory / "cache"}}, std::chrono::hours(1)});
  std::cerr << process.err;
  if (process.status != 0) fail("{} ended with status {}", join(command, " "), process.status);
  LinesByName lines;
  for (const std::string_view line : split(process.out, '\n')) {
    const std::vector<std::string_view> tokens = split(line, ' ');
    lines[std::string(tokens.at(0))].assign(tokens.begin() + 1, tokens.end());
    if (order != nullptr) order->emplace_back(tokens[0]);
  }
  return lines;
}

template <class Selected>
void print_summary(std::string_view title, std::vector<Row> rows, Selected is_selected) {
  std::erase_if(rows, [&](const Row& row) { return !is_selected(row); });
  if (rows.empty()) return;
  print_text("| {} ({}) |", title, rows.size());
  for (const auto column : {&Row::occupancy_api, &Row::best_shape, &Row::advice, &Row::launch, &Row::tuned}) {
    std::vector<double> speedups;
    double log_sum = 0;
    for (const Row& row : rows) log_sum += std::log(speedups.emplace_back(row.plain / row.*column));
    print_text(" {:.2f} / {:.2f} |", std::exp(log_sum / static_cast<double>(rows.size())),
               compute_median(speedups));
  }
  print_text("\n");
}

void print_tuning_times(const report::Report& report) {
  std::vector<double> seconds;
  for (const report::Kernel& kernel : report.kernels) {
    for (const report::Size& size : kernel.sizes) {
      if (size.trials > 0 && size.original_us < 1000) seconds.push_back(size.tuning_seconds);
    }
  }
  if (seconds.empty()) return;
  print_text("\nTuning a kernel under 1 ms, with a cold cache: median {:.1f} s, most {:.1f} s.\n",
             compute_median(seconds), std::ranges::max(seconds));
}

/// For each case, the launch that `gridfit explain` recommends and the
/// one `gridfit::launch` plans without PTX.
std::string format_untuned_plans(const std::string& gridfit, const std::string& suite,
                                 const LinesByName& cases) {
  std::string text;
  for (const auto& [name, tokens] : cases) {
    if (tokens.at(2) == "as_written") continue;
    const report::Kernel kernel =
        report::from_json(run_command({{gridfit, "explain", suite, "--kernel", tokens.at(0), "--size",
                                        tokens.at(1), "--json", "-"}})
                              .out)
            .kernels.at(0);
    const PlanRequest request{parse_extent(tokens[1], name), kernel.resources,
                              tokens.at(2) == "stride" ? Coverage::grid_stride : Coverage::per_element};
    for (const Shape& shape : {kernel.sizes.at(0).shape, plan_launch(kernel.gpu, request).launch.shape}) {
      text += format_text("{} {} {}\n", name, join(shape.grid, " "), join(shape.block, " "));
    }
  }
  return text;
}

/// Uses the shortest kernel with a speed-up of at least 1.2. Runs are interleaved,
/// and the minimum is reported.
void print_host_time(const std::string& gridfit, const std::string& suite, const std::vector<Row>& rows,
                     const fs::path& directory) {
  const std::string name = std::ranges::min(rows, {}, [](const Row& row) {
                             return std::pair(row.plain < 1.2 * row.tuned, row.plain);
                           }).name;
  const Tokens host{suite, "host", name};
  double plain = HUGE_VAL;
  double tuned = HUGE_VAL;
  for (int round = 0; round < 7; ++round) {
    plain = std::min(plain, std::stod(run_and_parse(host, directory).at(name).at(1)));
    tuned = std::min(tuned,
                     std::stod(run_and_parse(Tokens{gridfit, "run", "--"} + host, directory).at(name).at(1)));
  }
  print_text("A launch of {} takes {:.2f} us of host time, and `gridfit run` adds {:.2f} us.\n", name, plain,
             tuned - plain);
}

/// Returns whether every checksum is the same under `gridfit run`.
bool print_call_times(const std::string& gridfit, const std::string& calls, const fs::path& directory) {
  const std::string plain = run_command({{calls}, directory}).out;
  std::cerr << run_command({{gridfit, "tune", "--", calls}, directory}).err;
  const std::string tuned = run_command({{gridfit, "run", "--", calls}, directory}).out;
  print_text("\n| wall time | plain, us | `gridfit run`, us | speed-up | output |\n|---|--:|--:|--:|---|\n");
  const std::vector<std::string_view> plain_lines = split(plain, '\n');
  const std::vector<std::string_view> tuned_lines = split(tuned, '\n');
  bool are_identical = !plain_lines.empty() && plain_lines.size() == tuned_lines.size();
  for (const auto& [plain_line, tuned_line] : std::views::zip(plain_lines, tuned_lines)) {
    // The name, the microseconds and the checksum.
    const std::vector<std::string_view> before = split(plain_line, '\t');
    const std::vector<std::string_view> after = split(tuned_line, '\t');
    const double plain_us = std::stod(std::string(before.at(1)));
    const double tuned_us = std::stod(std::string(after.at(1)));
    are_identical &= before.at(2) == after.at(2);
    print_text("| {} | {:.1f} | {:.1f} | **{:.2f}** | {} |\n", before[0], plain_us, tuned_us,
               plain_us / tuned_us, before[2] == after[2] ? "identical" : "DIFFERS");
  }
  return are_identical;
}

int run_benchmarks(const Tokens& selected_cases) {
  const fs::path binary_directory = get_binary_path().parent_path();
  const std::string suite = binary_directory / "suite";
  const std::string gridfit = binary_directory.parent_path() / "bin" / "gridfit";
  const TemporaryDirectory directory;
  Tokens names;
  const LinesByName groups = run_and_parse({suite, "list"}, directory.path(), &names);
  if (!selected_cases.empty()) names = selected_cases;

  const LinesByName tuning = run_and_parse(
      Tokens{gridfit, "tune", "--json", "report.json", "--", suite, "once"} + names, directory.path());
  write_file(directory / "plans.txt",
             format_untuned_plans(gridfit, suite,
                                  run_and_parse(Tokens{suite, "describe"} + names, directory.path())));
  const LinesByName plain = run_and_parse(Tokens{suite, "shapes"} + names, directory.path());
  const LinesByName tuned =
      run_and_parse(Tokens{gridfit, "run", "--", suite, "time"} + names, directory.path());

  std::vector<Row> rows;
  print_text("| case | plain, us | `gridfit run`, us | {} output |\n|---|--:|--:|--:|--:|--:|--:|--:|---|\n",
             kColumns);
  for (const std::string& name : names) {
    const Tokens& baseline = plain.at(name);
    const Row& row =
        rows.emplace_back(Row{name, groups.at(name).at(0), std::stod(baseline.at(1)),
                              std::stod(baseline.at(2)), std::stod(baseline.at(3)), std::stod(baseline.at(4)),
                              std::stod(baseline.at(5)), std::stod(tuned.at(name).at(1)),
                              baseline[0] == tuned.at(name)[0] && baseline[0] == tuning.at(name).at(0)});
    print_text("| {} | {:.1f} | {:.1f} | {:.2f} | {:.2f} | {:.2f} | {:.2f} | **{:.2f}** | {} |\n", name,
               row.plain, row.tuned, row.plain / row.occupancy_api, row.plain / row.best_shape,
               row.plain / row.advice, row.plain / row.launch, row.plain / row.tuned,
               row.is_identical ? "identical" : "DIFFERS");
  }
  print_text("\n| geometric mean / median | {}\n|---|--:|--:|--:|--:|--:|\n", kColumns);
  for (const std::string group : {"core", "more", "fields", "extremes", "cooperative"})
    print_summary(group, rows, [&](const Row& row) { return row.group == group; });
  print_summary("all but `cooperative`", rows, [](const Row& row) { return row.group != "cooperative"; });
  print_tuning_times(report::from_json(read_file(directory / "report.json")));

  print_host_time(gridfit, suite, rows, directory.path());
  const std::string launch_cost = binary_directory / "launch_cost";
  print_text("\nUntuned:\n{}", run_command({{launch_cost}, directory.path()}).out);
  run_command({{gridfit, "tune", "--", launch_cost, "reductions"}, directory.path()});
  print_text("Tuned:\n{}", run_command({{launch_cost, "reductions"}, directory.path()}).out);
  const bool calls_match = print_call_times(gridfit, binary_directory / "calls", directory.path());
  return calls_match && std::ranges::all_of(rows, &Row::is_identical) ? 0 : 1;
}

}  // namespace

int main(int argc, char** argv) {
  try {
    return run_benchmarks({argv + 1, argv + argc});
  } catch (const std::exception& error) {
    std::cerr << "measure: " << error.what() << "\n";
    return 2;
  }
}
