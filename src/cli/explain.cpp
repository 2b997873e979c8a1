#include <algorithm>

#include "cli/commands.hpp"
#include "cli/outputs.hpp"
#include "gpu/handles.hpp"
#include "kernel_source/input_file.hpp"
#include "toolkit/compile_database.hpp"

namespace gridfit::cli {
namespace {

constexpr uint64_t kAssumedRegisters = 32;
constexpr uint64_t kAssumedBlock = 256;
constexpr unsigned kAssumedArchitecture = 90;

struct ExplainOptions {
  std::string file, kernel, gpu, database;
  unsigned sms = 0;
  std::string registers, shared, block, grid, cluster, size;
  bool cooperative = false;
  std::vector<std::string> includes, defines, flags;
  Outputs outputs;
};

toolkit::CompileFlags compile_flags(const ExplainOptions& options) {
  toolkit::CompileFlags flags;
  if (!options.database.empty()) flags = toolkit::read_compile_flags(options.database, options.file);
  for (const std::string& directory : options.includes)
    flags.arguments.push_back("-I" + fs::absolute(directory).string());
  for (const std::string& definition : options.defines) flags.arguments.push_back("-D" + definition);
  flags.arguments.insert(flags.arguments.end(), options.flags.begin(), options.flags.end());
  toolkit::extract_targets(flags);
  if (const auto target = toolkit::Architecture::find_in(options.gpu)) flags.targets.push_back(*target);
  return flags;
}

Gpu choose_gpu(const ExplainOptions& options, std::optional<unsigned> built_for, report::Report& report) {
  if (!options.gpu.empty()) return find_gpu(options.gpu, options.sms);
  Gpu chosen;
  try {
    gpu::check(gpu::get_driver().cuInit(0), "start CUDA");
    chosen = gpu::describe_gpu(0);
  } catch (const Error&) {
    chosen = get_default_gpu(built_for.value_or(kAssumedArchitecture));
    report.notes.push_back(
        format_text("There is no GPU here, so this is for {}; --gpu names another.", chosen.name));
  }
  if (options.sms != 0) chosen.sms = options.sms;
  return chosen;
}

/// Parses all that does not depend on the kernel, so that a mistake shows before anything is compiled.
advice::LaunchQuery read_question(const ExplainOptions& options) {
  advice::LaunchQuery question{.has_grid = !options.grid.empty() || !options.size.empty()};
  LaunchConfig& launch = question.launch;
  launch.cooperative = options.cooperative;
  if (!options.shared.empty()) launch.shared_bytes = parse_count(options.shared, "--shared");
  if (!options.block.empty()) launch.shape.block = parse_extent(options.block, "--block");
  if (!options.grid.empty()) launch.shape.grid = parse_extent(options.grid, "--grid");
  if (!options.cluster.empty()) launch.cluster = parse_extent(options.cluster, "--cluster");
  if (!options.size.empty()) question.size = parse_extent(options.size, "--size");
  return question;
}

/// Fills in the parts of the launch that were not given.
advice::LaunchQuery complete(advice::LaunchQuery question, const ExplainOptions& options,
                             const advice::KernelInfo& subject, const Gpu& gpu) {
  Shape& shape = question.launch.shape;
  if (options.block.empty()) {
    const uint64_t threads =
        std::clamp(get_max_block_size(gpu, subject.resources), uint64_t{1}, kAssumedBlock);
    const auto& axes = subject.profile.axes;
    shape.block =
        axes[1].reads_thread && threads == kAssumedBlock ? Extent{16, 16, 1} : Extent{threads, 1, 1};
    for (unsigned axis = 0; axis < kAxisCount; ++axis) {
      if (axes[axis].required_threads != 0) shape.block[axis] = axes[axis].required_threads;
    }
    if (get_volume(subject.resources.required_block) != 0) shape.block = subject.resources.required_block;
    if (options.shared.empty())
      question.launch.shared_bytes = subject.profile.get_shared_usage(shape.block).dynamic_bytes;
  }
  if (!question.has_grid)
    shape.grid = question.launch.cluster != Extent{}
                     ? question.launch.cluster
                     : std::max(subject.resources.required_cluster, kUnitExtent);
  if (!question.size || !options.grid.empty()) return question;
  const Extent size = get_indexed_size(subject, *question.size);
  if (get_volume(shape.block) != 0) shape.grid = cover(size, shape.block).grid;
  if (!options.block.empty() || get_volume(size) == 0) return question;
  try {
    LaunchConfig requested = question.launch;
    if (options.shared.empty()) requested.shared_bytes = 0;
    const LaunchConfig advised = recommend_launch(subject, gpu, size, requested).launch;
    shape = advised.shape;
    if (options.shared.empty()) question.launch.shared_bytes = advised.shared_bytes;
  } catch (const Unsupported&) {
    // A grid would read as advice.
    question.has_grid = false;
    shape.grid = std::max({question.launch.cluster, subject.resources.required_cluster, kUnitExtent});
  } catch (const Error&) {
    return question;  // the plain launch shows what stands in the way
  }
  return question;
}

int explain(const ExplainOptions& options) {
  const advice::LaunchQuery asked = read_question(options);
  options.outputs.check_replaceable();
  if (options.file.empty() && options.block.empty() && options.size.empty() && options.registers.empty()) {
    fail("explain needs a file, or numbers such as --registers 64 --block 32x8; see gridfit explain --help");
  }
  std::optional<kernel_source::InputFile> input;
  if (!options.file.empty()) options.outputs.check_not_overwritten(options.file);
  if (!options.file.empty()) input.emplace(options.file, compile_flags(options));
  report::Report report{"explain"};
  const Gpu gpu = choose_gpu(options, input ? input->architecture() : std::nullopt, report);
  if (gpu.sms == 0 && (asked.size || (options.cooperative && asked.has_grid))) {
    fail("the number of SMs of {} is unknown, and this needs it: give --sms", gpu.name);
  }

  std::vector<advice::KernelInfo> subjects{{"", {kAssumedRegisters}}};
  if (input) subjects = input->list_kernels(gpu, options.kernel);
  if (!input && options.registers.empty())
    report.notes.push_back(
        format_text("This assumes {} registers; --registers gives the real number.", kAssumedRegisters));
  if (options.block.empty() && !asked.size)
    report.notes.emplace_back("This assumes the usual block; --block gives another, and --size gets advice.");
  for (advice::KernelInfo& subject : subjects) {
    if (!options.registers.empty())
      subject.resources.registers = parse_count(options.registers, "--registers");
    const advice::LaunchQuery question = complete(asked, options, subject, gpu);
    report.kernels.push_back(describe(subject, gpu));
    report.kernels.back().sizes = {{question.launch.shape, question.has_grid, question.launch.shared_bytes,
                                    assess_launch(subject, gpu, question)}};
  }
  std::ranges::stable_sort(report.kernels, {}, &report::Kernel::name);
  if (!options.outputs.uses_stdout()) write_stdout(format_findings(report));
  options.outputs.write(report);
  return report.count_problems() > 0 ? 1 : 0;
}

}  // namespace

void add_explain(CLI::App& app, Invocation& invocation) {
  const auto options = std::make_shared<ExplainOptions>();
  CLI::App* command = app.add_subcommand(
      "explain", "Say whether a launch is legal, what limits it and what would be better; needs no GPU");
  command
      ->add_option("file", options->file, "A .cu file, PTX, a cubin, an object, a library or an executable")
      ->type_name("FILE");
  command
      ->add_option("--kernel", options->kernel,
                   "Only the kernels whose names contain this, or a template to instantiate")
      ->type_name("NAME");
  command
      ->add_option("--gpu", options->gpu,
                   "Such as h100, \"RTX 4090\" or sm_86; by default, the one that is here")
      ->type_name("NAME");
  command->add_option("--sms", options->sms, "The number of SMs that are available")
      ->type_name("N")
      ->check(CLI::Range(1, 100000).description(""));
  command->add_option("--size", options->size, "The problem's size, to get advice")->type_name("WxHxD");
  command->add_option("--block", options->block, "Omitted axes are 1")->type_name("XxYxZ");
  command->add_option("--grid", options->grid, "By default, what covers --size")->type_name("XxYxZ");
  command->add_option("--cluster", options->cluster, "Blocks in a cluster")->type_name("XxYxZ");
  command->add_option("--registers", options->registers, "For each thread")->type_name("N");
  command->add_option("--shared", options->shared, "Dynamic shared memory, with the opt-in assumed")
      ->type_name("BYTES");
  command->add_flag("--cooperative", options->cooperative, "All blocks must be resident at once");
  command->add_option("-I", options->includes, "An include directory, for a source file")
      ->type_name("DIR")
      ->allow_extra_args(false);
  command->add_option("-D", options->defines, "A macro, for a source file")
      ->type_name("NAME=VALUE")
      ->allow_extra_args(false);
  command->add_option("--nvcc", options->flags, "Any other flag for nvcc, as in --nvcc=-G")
      ->type_name("FLAG")
      ->allow_extra_args(false);
  command
      ->add_option("-p,--compile-commands", options->database,
                   "A compile_commands.json, or its directory, to take the flags from")
      ->type_name("PATH");
  options->outputs.add_options(*command);
  command->footer(
      "Examples:\n  gridfit explain blur.cu --size 1920x1080\n  gridfit explain ./app --kernel stencil --gpu "
      "a100 --block 32x8\n"
      "  gridfit explain --gpu sm_86 --sms 82 --registers 156 --block 512");
  command->callback([options, &invocation] { invocation.status = explain(*options); });
}

}  // namespace gridfit::cli
