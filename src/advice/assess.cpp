#include "advice/assess.hpp"

#include <algorithm>
#include <bit>

#include "advice/findings.hpp"
#include "report/kernel_names.hpp"
#include "report/table.hpp"
#include "support/text.hpp"

namespace gridfit::advice {
namespace {

/// About twice the event-timed duration of an empty kernel.
constexpr double kShortKernelUs = 10;
constexpr uint64_t kMinShortLaunchCount = 100;
constexpr uint64_t kMinRepeatedAllocations = 20;
constexpr double kMinCopyUs = 500;
constexpr double kMinSuggestedGain = 1.2;

std::string suggest_occupancy_step(const Gpu& gpu, Resources resources, const LaunchConfig& launch,
                                   const Occupancy& current) {
  const uint64_t threads = get_volume(launch.shape.block);
  const auto fits_more_blocks = [&](uint64_t shared) {
    return occupancy(gpu, resources, threads, shared).blocks_per_sm > current.blocks_per_sm;
  };
  if (current.limiter == "registers") {
    while (resources.registers > 0 && !fits_more_blocks(launch.shared_bytes)) --resources.registers;
    if (resources.registers > 0)
      return format_text("With {} registers, another block would fit.", resources.registers);
  } else if (current.limiter == "shared memory") {
    constexpr uint64_t kSharedGranularity = 128;
    uint64_t total = (std::exchange(resources.static_shared, 0) + launch.shared_bytes) / kSharedGranularity *
                     kSharedGranularity;
    while (total > 0 && !fits_more_blocks(total)) total -= kSharedGranularity;
    if (total > 0) return format_text("With {} bytes in all, another block would fit.", total);
  } else {
    for (const uint64_t other : {256, 128, 512}) {
      const double fraction = occupancy(gpu, resources, other, launch.shared_bytes).fraction;
      if (fraction > current.fraction)
        return format_text("Blocks of {} would reach {}.", other, report::format_percent(fraction));
    }
  }
  return "";
}

/// The dynamic shared memory of `block`, as a linear function of the thread count if the samples fit one.
std::string describe_dynamic_bytes(const AccessProfile& profile, const Extent& block) {
  const uint64_t bytes = profile.get_shared_usage(block).dynamic_bytes;
  const uint64_t threads = get_volume(block);
  const uint64_t per_thread = bytes / threads;
  const uint64_t constant = bytes % threads;
  const bool is_linear = std::ranges::all_of(profile.shared_usage, [&](const SharedUsage& usage) {
    return !std::has_single_bit(get_volume(usage.block)) || get_volume(usage.block) < kWarpSize ||
           usage.dynamic_bytes == per_thread * get_volume(usage.block) + constant;
  });
  if (!is_linear || per_thread == 0)
    return format_text(" Blocks of {} index {} bytes of dynamic shared memory.", to_string(block), bytes);
  return format_text(" It needs {} * blockDim.x{}{} bytes of dynamic shared memory.", per_thread,
                     profile.axes[1].reads_thread ? " * blockDim.y" : "",
                     constant != 0 ? format_text(" + {}", constant) : "");
}

void add_advice(const KernelInfo& kernel_info, const Gpu& gpu, const LaunchQuery& query, const Extent& size,
                report::Assessment& assessment) {
  try {
    const auto [launch, reasons] = recommend_launch(kernel_info, gpu, size, query.launch);
    assessment.advice = {launch.shape, join(reasons, " "), launch.shared_bytes};
    if (kernel_info.profile.uses_dynamic_shared)
      assessment.advice->reason += describe_dynamic_bytes(kernel_info.profile, launch.shape.block);
  } catch (const Error& error) {
    assessment.no_advice_reason = error.what();
  }
}

std::string describe_nearest_launch(const LaunchQuery& query, const Shape& nearest) {
  if (!query.has_grid) return "blocks of " + to_string(nearest.block);
  const Shape& given = query.launch.shape;
  Extent expected{};
  Extent covered{};
  for (unsigned axis = 0; axis < kAxisCount; ++axis) {
    expected[axis] = get_volume({given.grid[axis], given.block[axis], 1});
    if (query.size) expected[axis] = std::min(expected[axis], (*query.size)[axis]);
    covered[axis] = std::min(expected[axis], nearest.get_thread_extent()[axis]);
  }
  return format_launch_config(nearest) +
         (covered == expected
              ? ""
              : format_text(", which covers only {} of {}", to_string(covered), to_string(expected)));
}

std::string make_verdict(const KernelInfo& kernel_info, const LaunchQuery& query,
                         const report::Assessment& assessment) {
  const auto is_about_launch = [](const report::Finding& finding) {
    return !is_one_of(finding.kind, {"layout", "spills", "debug build", "bank conflicts"});
  };
  if (!assessment.problems.empty() || std::ranges::any_of(assessment.findings, is_about_launch)) return "";
  if (!std::ranges::all_of(kernel_info.profile.shared_usage, &SharedUsage::is_complete))
    return "Nothing was found, but the shared memory indices depend on arguments or data and were not "
           "checked.";
  if (is_trivial_launch(kernel_info, query))
    return "The launch is not the problem: there is so little work that launching costs more than running.";
  if (const BlockSuggestion suggestion = suggest_block(kernel_info, query);
      suggestion.gain > kMinSuggestedGain)
    return format_text("Nothing is wrong, but blocks of {} may be a little faster.",
                       to_string(suggestion.block));
  const bool can_rewrite = kernel_info.analysis.freedom != TransformLevel::fixed;
  return format_text("The launch is not the problem, as far as can be told without running it.{}",
                     can_rewrite ? " `gridfit tune` may still gain, by giving each thread more work." : "");
}

}  // namespace

report::Kernel describe(const KernelInfo& kernel_info, const Gpu& gpu) {
  report::Kernel kernel{demangle_name(kernel_info.symbol),
                        kernel_info.symbol,
                        kernel_info.profile.source_line,
                        std::string(to_string(kernel_info.analysis.freedom)),
                        kernel_info.analysis.reason,
                        gpu,
                        kernel_info.resources};
  if (const std::optional<uint64_t> declared = kernel_info.profile.local_bytes) {
    constexpr uint64_t kStackAlignment = 16;
    kernel.spill_bytes =
        kernel_info.resources.stack_bytes -
        std::min(kernel_info.resources.stack_bytes, ceil_div(*declared, kStackAlignment) * kStackAlignment);
  }
  std::vector<char> axes;
  for (unsigned axis = 0; axis < kAxisCount; ++axis) {
    const auto is_contiguous = [&](const AccessPattern& access) {
      return access.steps[axis] != 0 && std::abs(access.steps[axis]) <= access.bytes * access.count;
    };
    if (std::ranges::any_of(kernel_info.profile.accesses, is_contiguous)) axes.push_back(kAxisNames[axis]);
  }
  kernel.contiguous_axes = join(axes, " and ");
  return kernel;
}

report::Assessment assess_given_launch(const KernelInfo& kernel_info, const Gpu& gpu,
                                       const LaunchQuery& query) {
  const LaunchConfig& launch = query.launch;
  const uint64_t threads = get_volume(launch.shape.block);
  const Occupancy current = occupancy(gpu, kernel_info.resources, threads, launch.shared_bytes);
  report::Assessment assessment{find_launch_errors(gpu, kernel_info.resources, launch),
                                {},
                                get_max_block_size(gpu, kernel_info.resources),
                                current.blocks_per_sm,
                                current.fraction,
                                current.limiter};
  if (!assessment.problems.empty()) {
    if (const std::optional<LaunchConfig> nearest =
            find_nearest_legal_launch(gpu, kernel_info.resources, launch);
        nearest && nearest->shape != launch.shape) {
      assessment.nearest_legal = describe_nearest_launch(query, nearest->shape);
    }
    if (kernel_info.profile.is_debug)
      assessment.findings.push_back(
          {"debug build", "It was built with -G, which usually needs more registers than a release build."});
  } else {
    assessment.idle_lanes =
        1 - static_cast<double>(threads) / static_cast<double>(ceil_div(threads, kWarpSize) * kWarpSize);
    const uint64_t blocks = get_volume(launch.shape.grid);
    if (query.has_grid && gpu.sms != 0) {
      assessment.waves = static_cast<double>(blocks) / static_cast<double>(current.blocks_per_sm * gpu.sms);
      assessment.idle_sms = gpu.sms - std::min<uint64_t>(gpu.sms, blocks);
    }
    // Room for more blocks on an SM does not help a grid that leaves SMs idle.
    if (assessment.idle_sms == 0)
      assessment.next_step = suggest_occupancy_step(gpu, kernel_info.resources, launch, current);
    double used = 1;
    for (unsigned axis = 0; query.size && axis < kAxisCount; ++axis) {
      used *= std::min(1.0, static_cast<double>((*query.size)[axis]) /
                                static_cast<double>(launch.shape.get_thread_extent()[axis]));
    }
    assessment.padding = 1 - used;
    assessment.has_runtime_stride = kernel_info.profile.has_runtime_stride;
    if (!kernel_info.profile.accesses.empty() && !assessment.has_runtime_stride)
      assessment.coalescing = compute_coalescing(kernel_info.profile.accesses, launch.shape.block);
    assessment.findings = collect_findings(kernel_info, gpu, query, assessment);
  }
  return assessment;
}

report::Assessment assess_launch(const KernelInfo& kernel_info, const Gpu& gpu,
                                 const LaunchQuery& given_query) {
  LaunchQuery query = given_query;
  if (query.size) query.size = get_indexed_size(kernel_info, *query.size);
  report::Assessment assessment = assess_given_launch(kernel_info, gpu, query);
  if (query.size && get_volume(*query.size) > 0 && gpu.sms != 0)
    add_advice(kernel_info, gpu, query, *query.size, assessment);
  if (query.has_grid) assessment.verdict = make_verdict(kernel_info, query, assessment);
  return assessment;
}

std::vector<report::Finding> assess_program(const report::Report& report) {
  uint64_t short_launch_count = 0;
  uint64_t launch_count = 0;
  double short_launch_us = 0;
  std::vector<std::string> names;
  for (const report::Kernel& kernel : report.kernels) {
    const uint64_t previous_count = short_launch_count;
    for (const report::Size& size : kernel.sizes) {
      launch_count += size.launches;
      if (size.original_us > 0 && size.original_us < kShortKernelUs) {
        short_launch_count += size.launches;
        short_launch_us += size.total_us;
      }
    }
    if (short_launch_count > previous_count && names.size() < 4)
      names.push_back(report::shorten_kernel_name(kernel.name));
  }
  std::vector<report::Finding> findings;
  if (short_launch_count >= kMinShortLaunchCount && 2 * short_launch_count > launch_count) {
    findings.push_back(
        {"tiny kernels", format_text("{} of {} launches take under {} us ({}), which is mostly the cost of "
                                     "launching. Fuse them, or capture them in a graph.",
                                     short_launch_count, launch_count, kShortKernelUs, join(names, ", "))});
    findings.back().lost_us = short_launch_us;
  }
  if (report.copy_us > std::max(report.kernel_us(), kMinCopyUs) && report.kernel_us() > 0) {
    findings.push_back(
        {"copies", format_text("Copying {} between the host and the GPU took {}, and all kernels took {}. "
                               "Keep the data on the GPU between steps, or do this work on the CPU.",
                               report::format_bytes(report.copied_bytes), report::format_time(report.copy_us),
                               report::format_time(report.kernel_us()))});
    findings.back().lost_us = report.copy_us;
  }
  if (report.repeated_allocations >= kMinRepeatedAllocations) {
    findings.push_back(
        {"allocations",
         format_text("{} allocations repeat a size that was freed before, and took {}. Each cudaFree also "
                     "waits for the GPU. Allocate once, outside the loop, or use cudaMallocAsync.",
                     report.repeated_allocations, report::format_time(report.repeated_allocation_us))});
    findings.back().lost_us = report.repeated_allocation_us;
  }
  return findings;
}

}  // namespace gridfit::advice
