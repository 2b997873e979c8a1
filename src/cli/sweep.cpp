#include "sweep/sweep.hpp"

#include "cli/commands.hpp"
#include "cli/outputs.hpp"
#include "support/error.hpp"
#include "sweep/search/recording.hpp"
#include "sweep/summary.hpp"
#include "sweep/worker/kernel_compiler.hpp"
#include "sweep/worker/server.hpp"

namespace gridfit::cli {
namespace {

constexpr size_t kUsualEvaluations = 200;

struct SweepOptions {
  std::string file, replay, t4, header;
  sweep::Flags flags;
  sweep::Budget budget;
  Outputs outputs;
  bool is_worker = false;
};

int report_sweep(const SweepOptions& options, const sweep::Space& space, const sweep::Result& result) {
  if (!options.outputs.uses_stdout() && options.t4 != "-" && options.header != "-")
    write_stdout(to_text(space, result));
  if (!options.outputs.json.empty()) put(options.outputs.json, to_json(space, result));
  if (!options.outputs.html.empty()) put(options.outputs.html, to_html(space, result));
  if (!options.t4.empty()) put(options.t4, to_t4(space, result));
  if (!options.header.empty() && result.best)
    put(options.header, "#pragma once\n" + definitions(space, *result.best));
  return result.best ? 0 : 1;
}

int run_command_line(SweepOptions& options, std::vector<std::string> words) {
  const auto spare = [&](const fs::path& input) {
    for (const Outputs& outputs : {options.outputs, Outputs{options.t4, options.header}})
      outputs.check_spares(input);
  };
  sweep::Budget& budget = options.budget;
  if (!budget.is_exhaustive && budget.evaluations == SIZE_MAX && std::isinf(budget.seconds))
    budget.evaluations = kUsualEvaluations;
  if (!options.replay.empty()) {
    spare(options.replay);
    const sweep::Recording recording = sweep::Recording::read(options.replay);
    return report_sweep(options, recording.space, recording.replay(budget));
  }
  if (options.file.empty()) fail("give a kernel file, a T1 file or --replay");
  const auto specify = [&] { return sweep::specify(options.file, options.flags); };
  if (options.is_worker) sweep::work(specify);
  const sweep::Specification specification = specify();
  for (const fs::path& input : {fs::path(options.file), specification.file}) spare(input);
  for (const sweep::Argument& argument : specification.arguments) {
    for (const sweep::Fill& fill : {argument.fill, argument.expected.value_or(argument.fill)}) {
      if (fill.kind == sweep::Fill::Kind::file) spare(fill.text);
    }
  }
  const sweep::Space space(specification.parameters, specification.constraints, specification.constants);
  words.at(0) = get_binary_path();
  words.emplace_back("--worker");
  return report_sweep(options, space, run_sweep(specification, space, budget, words));
}

}  // namespace

void add_sweep(CLI::App& app, Invocation& invocation) {
  const auto options = std::make_shared<SweepOptions>();
  sweep::Flags& flags = options->flags;
  CLI::App& command = *app.add_subcommand("sweep", "Search a kernel's compile-time parameters");
  const auto add = [&](const std::string& name, auto& value, const char* type, const char* help) {
    return command.add_option(name, value, help)->type_name(type)->allow_extra_args(false);
  };
  add("file", options->file, "FILE", "A kernel file or a T1 file");
  add("--kernel", flags.kernel, "NAME", "With any template arguments; by default, the file's name");
  add("-p,--param", flags.parameters, "NAME=VALUES", "A parameter");
  add("--where", flags.constraints, "EXPRESSION", "A constraint");
  add("--size", flags.size, "WxHxD", "The problem's size");
  for (unsigned axis = 0; axis < kAxes; ++axis)
    add(format_text("--grid-div-{}", kAxisNames[axis]), flags.divisors[axis], "A,B",
        "What one block covers; by default, its threads");
  add("--block", flags.block, "X,Y,Z", "By default, block_size_x, block_size_y and block_size_z");
  add("--shared", flags.shared, "EXPRESSION", "Dynamic shared memory");
  add("-a,--arg", flags.arguments, "DECLARATION", "The kernel's next argument");
  add("--output", flags.outputs, "NAME", "Compare this array; by default, all");
  add("--expect", flags.expected, "NAME=DATA", "The right result");
  add("--baseline", flags.baseline, "NAME=VALUE", "The configuration to trust; by default, the first");
  command
      .add_option_function<double>(
          "--tolerance", [&flags](double value) { flags.tolerance = value; }, "Relative")
      ->check(CLI::NonNegativeNumber);
  add("--nvcc", flags.compiler_options, "FLAG", "A flag for the compiler, as in --nvcc=-Iinclude");
  add("--evaluations", options->budget.evaluations, "N", "200 if there is no other budget")
      ->check(CLI::PositiveNumber);
  add("--budget", options->budget.seconds, "SECONDS", "The time to search for")->check(CLI::PositiveNumber);
  command.add_flag("--exhaustive", options->budget.is_exhaustive, "Evaluate every configuration");
  add("--seed", options->budget.seed, "N", "For the search");
  add("--replay", options->replay, "FILE", "Search a Kernel Tuner cache or a T4 file, with no GPU")
      ->excludes("file");
  add("--header", options->header, "FILE", "Write the winner as a header");
  add("--t4", options->t4, "FILE", "Write all results as T4");
  options->outputs.add_options(command);
  command.add_flag("--worker", options->is_worker)->group("");
  command.footer(R"(Examples:
  gridfit sweep scale.cu -p block_size_x=128,256,512 --size n -a 'int n = 2**24' -a 'float x[n] = random'
  gridfit sweep convolution.json --budget 60 --header best.h
  gridfit sweep --replay cache.json.gz --evaluations 100 --json -)");
  command.callback(
      [options, &invocation] { invocation.status = run_command_line(*options, invocation.words); });
}

}  // namespace gridfit::cli
