#include "options.hpp"

#include <algorithm>
#include <bit>

#include "compiler/passes/passes.hpp"
#include "support/text.hpp"

namespace gridfit::opt {
namespace {

std::vector<std::string> split_names(std::string_view text) {
  const std::vector<std::string_view> names = split(text, ',');
  return {names.begin(), names.end()};
}

std::vector<std::string> list_stages() {
  std::vector<std::string> stages{std::string(compiler::kCoarsenStage)};
  for (const compiler::Pass& pass : compiler::kPasses) stages.emplace_back(pass.name);
  stages.emplace_back(compiler::kScalarFallbackStage);
  return stages;
}

std::vector<std::string> parse_stages(std::string_view text) {
  if (text == "all") return list_stages();
  std::vector<std::string> stages = split_names(text);
  for (const std::string& stage : stages) {
    if (!std::ranges::contains(list_stages(), stage))
      fail("--print-after: unknown stage '{}'; the stages are {}", stage, join(list_stages(), ", "));
  }
  return stages;
}

CompileMode parse_mode(std::string_view text) {
  if (text == "optimized") return CompileMode::optimized;
  if (text == "reverse_order") return CompileMode::reverse_order;
  if (text == "instrumented") return CompileMode::instrumented;
  fail("--mode: expected optimized, reverse_order or instrumented, found '{}'", text);
}

std::array<unsigned, kAxisCount> parse_order(std::string_view text) {
  if (!std::ranges::is_permutation(text, kAxisNames))
    fail("--order: expected a permutation of xyz, found '{}'", text);
  std::array<unsigned, kAxisCount> order{};
  std::ranges::transform(text, order.begin(), [](char axis) { return static_cast<unsigned>(axis - 'x'); });
  return order;
}

ScalarRule parse_scalar(std::string_view text) {
  const std::vector<std::string_view> sides = split(text, '=');
  const std::vector<std::string_view> field =
      sides.size() == 2 ? split(sides[0], ':') : std::vector<std::string_view>{};
  if (field.size() != 1 && field.size() != 3)
    fail("--scalar: expected PARAMETER[:OFFSET:BYTES]=VALUE, found '{}'", text);
  const auto get_field = [&](size_t index, unsigned default_value) {
    return index < field.size() ? static_cast<unsigned>(parse_count(field[index], "--scalar"))
                                : default_value;
  };
  const auto value = static_cast<int64_t>(parse_count(sides[1], "--scalar"));
  return {{get_field(0, 0), get_field(1, 0), get_field(2, 4)}, value, value};
}

MergeConfig& get_merge_config(VariantConfig& config) {
  return config.merge ? *config.merge : config.merge.emplace();
}

/// Returns false if `name` is not an option of the variant's config.
bool set_config_option(VariantConfig& config, std::string_view name, std::string_view value) {
  ThreadMapping& mapping = config.mapping;
  if (name == "--coarsen") {
    mapping.coarsening_factors = parse_extent(value, name);
  } else if (name == "--contiguous") {
    mapping.contiguous_thread_count = parse_count(value, name);
  } else if (name == "--order") {
    mapping.order = parse_order(value);
  } else if (name == "--row-length") {
    mapping.delinearization[0] = parse_count(value, name);
  } else if (name == "--plane-rows") {
    mapping.delinearization[1] = parse_count(value, name);
  } else if (name == "--unroll") {
    config.unroll = static_cast<unsigned>(parse_count(value, name));
  } else if (name == "--max-registers") {
    config.max_registers = static_cast<unsigned>(parse_count(value, name));
  } else if (name == "--merge-threads") {
    get_merge_config(config).thread_factors = parse_extent(value, name);
  } else if (name == "--stride-blocks") {
    config.stride_blocks = parse_count(value, name);
  } else {
    return false;
  }
  return true;
}

void set_option(Options& options, std::string_view name, std::string_view value) {
  Preconditions& preconditions = options.preconditions;
  if (name == "--kernel") {
    options.kernel = value;
  } else if (name == "--block") {
    preconditions.block = parse_extent(value, name);
  } else if (name == "--grid") {
    preconditions.min_grid = preconditions.max_grid = parse_extent(value, name);
  } else if (name == "--max-grid") {
    preconditions.max_grid = parse_extent(value, name);
  } else if (name == "--shared") {
    preconditions.shared_bytes = parse_count(value, name);
  } else if (name == "--scalar") {
    preconditions.scalars.push_back(parse_scalar(value));
  } else if (name == "--alignment") {
    options.alignment = parse_count(value, name);
  } else if (name == "--mode") {
    options.mode = parse_mode(value);
  } else if (name == "--passes") {
    options.passes = split_names(value);
  } else if (name == "--print-after") {
    options.print_after = parse_stages(value);
  } else if (!set_config_option(options.config, name, value)) {
    fail("unknown option {}; see --help", name);
  }
}

void validate_options(const Options& options) {
  if (options.input_path.empty()) fail("expected a PTX file; see --help");
  const ThreadMapping& mapping = options.config.mapping;
  const auto is_power_of_two = [](uint64_t count) { return std::has_single_bit(count); };
  if (!std::ranges::all_of(mapping.coarsening_factors, is_power_of_two))
    fail("--coarsen: {} has a factor that is not a power of two", to_string(mapping.coarsening_factors));
  if (!is_power_of_two(mapping.contiguous_thread_count) ||
      mapping.contiguous_thread_count > mapping.coarsening_factors[0])
    fail("--contiguous: {} is not a power of two up to {}", mapping.contiguous_thread_count,
         mapping.coarsening_factors[0]);
  const Extent thread_factors = options.config.merge.value_or(MergeConfig{}).thread_factors;
  if (!std::ranges::all_of(thread_factors, is_power_of_two))
    fail("--merge-threads: {} has a factor that is not a power of two", to_string(thread_factors));
  if (!is_power_of_two(options.alignment)) fail("--alignment: {} is not a power of two", options.alignment);
  const Shape shape{options.preconditions.max_grid, options.preconditions.block};
  if (!is_legal(shape)) fail("the launch {} is illegal", format_launch_config(shape));
}

}  // namespace

Options parse_options(std::span<char* const> arguments) {
  Options options;
  bool has_contiguous = false;
  for (size_t i = 0; i < arguments.size(); ++i) {
    const std::string_view argument = arguments[i];
    has_contiguous |= argument == "--contiguous";
    if (argument == "--help") return {.shows_help = true};
    if (argument == "--masked") {
      options.config.masked = true;
    } else if (argument == "--interleave") {
      get_merge_config(options.config).interleaves = true;
    } else if (argument == "--pad") {
      get_merge_config(options.config).pads = true;
    } else if (argument == "--distinct") {
      options.preconditions.distinct = true;
    } else if (argument == "--padded") {
      options.preconditions.padded = true;
    } else if (!argument.starts_with("--")) {
      if (!options.input_path.empty())
        fail("expected one PTX file, found {} and {}", options.input_path, argument);
      options.input_path = argument;
    } else {
      if (++i == arguments.size()) fail("{} needs a value", argument);
      set_option(options, argument, arguments[i]);
    }
  }
  ThreadMapping& mapping = options.config.mapping;
  if (!has_contiguous) mapping.contiguous_thread_count = mapping.coarsening_factors[0];
  validate_options(options);
  return options;
}

std::string format_usage() {
  return format_text(R"(Usage: gridfit-opt FILE.ptx [OPTION...]
Compiles one variant of a kernel, verifies the IR after each stage, and prints the variant's PTX.

  --kernel NAME         the kernel's symbol or C++ name; optional if the file has one kernel
  --mode MODE           optimized (default), reverse_order or instrumented
  --passes A,B          run these passes instead of the mode's; "" runs none
  --print-after A,B     print the IR after these stages; "all" selects every stage

Variant config:
  --coarsen 4x2         logical threads in each physical thread
  --contiguous N        consecutive logical threads along x (default: all)
  --order yxz           the logical axis of each physical axis
  --row-length N        delinearize x into rows of N threads
  --plane-rows N        and into planes of N rows
  --masked              use masks instead of the scalar fallback
  --merge-threads 1x2   of the coarsening factors of a cooperative kernel, those from one block
  --interleave, --pad   the layout of its shared arrays
  --unroll N, --max-registers N, --stride-blocks N

Preconditions:
  --block 16x16         the original block (default: 256)
  --grid 120x68         the exact original grid
  --max-grid 120x68     the largest original grid (default: 65535)
  --shared N            the original dynamic shared memory, in bytes
  --scalar P[:O:B]=N    parameter P, or its B bytes at offset O, equals N (default: 4 bytes at 0)
  --alignment N         every pointer parameter is aligned to N bytes
  --distinct            no written buffer shares an allocation with another buffer
  --padded              every allocation ends on a 16-byte boundary

Stages: {}
)",
                     join(list_stages(), ", "));
}

}  // namespace gridfit::opt
