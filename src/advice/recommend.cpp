// Chooses a launch that meets the kernel's requirements and raises no finding.
#include <algorithm>
#include <bit>

#include "advice/findings.hpp"

namespace gridfit::advice {
namespace {

constexpr uint64_t kPreferredThreads = 256;

/// Throws Unsupported unless the kernel maps one thread to each element of `size`.
void check_indexing(const KernelInfo& kernel_info, const Extent& size) {
  const AccessProfile& profile = kernel_info.profile;
  if (kernel_info.symbol.empty()) return;
  if (!profile.is_analyzed)
    fail<Unsupported>("The kernel's indexing is unknown, because it {}.", kernel_info.analysis.reason);
  if (!kernel_info.unlinked_callees.empty())
    fail<Unsupported>("The kernel's register count is unknown until it is linked.");
  for (unsigned axis = 0; axis < kAxisCount; ++axis) {
    const AxisUsage& usage = profile.axes[axis];
    const bool is_block_index = axis > 0 && usage.reads_block && !usage.reads_thread;
    const bool is_unused = size[axis] == 1 && (axis > 0 ? !usage.reads_thread : !usage.reads_block);
    if (usage.has_global_index || is_block_index || is_unused) continue;
    fail<Unsupported>(
        "The kernel does not index its data by blockIdx.{0} * blockDim.{0} + threadIdx.{0}, so the number "
        "of elements that a block covers along {0} is unknown.",
        kAxisNames[axis]);
  }
}

bool meets_requirements(const KernelInfo& kernel_info, const Extent& size, const Extent& block) {
  const AccessProfile& profile = kernel_info.profile;
  if (kernel_info.symbol.empty()) return true;
  bool has_required_axis = get_volume(kernel_info.resources.required_block) != 0;
  for (unsigned axis = 0; axis < kAxisCount; ++axis) {
    const AxisUsage& usage = profile.axes[axis];
    if (usage.required_threads != 0 && block[axis] != usage.required_threads) return false;
    if (!usage.reads_thread && block[axis] != 1) return false;
    if (!usage.checks_bounds && size[axis] % block[axis] != 0) return false;
    has_required_axis |= usage.required_threads != 0;
  }
  // Shuffles need whole warps, and reduction trees need a power of two.
  const uint64_t threads = get_volume(block);
  if (kernel_info.analysis.freedom < TransformLevel::rewrite && !has_required_axis &&
      (threads < kWarpSize || !std::has_single_bit(threads)))
    return false;
  if (profile.shared_usage.empty()) return true;
  const auto is_valid = [](const SharedUsage& usage) {
    return usage.is_complete && !usage.is_out_of_bounds && !usage.reads_unwritten;
  };
  const auto own = std::ranges::find(profile.shared_usage, block, &SharedUsage::block);
  if (own == profile.shared_usage.end() || !is_valid(*own)) return false;
  if (has_required_axis || std::ranges::none_of(profile.shared_usage, &SharedUsage::is_out_of_bounds))
    return true;
  // The arrays were sized for one block, and constants in the code may assume it: the largest that fits.
  return std::ranges::none_of(profile.shared_usage, [&](const SharedUsage& usage) {
    const uint64_t other_threads = get_volume(usage.block);
    return is_valid(usage) && other_threads > threads && other_threads <= kernel_info.resources.launch_bound;
  });
}

/// Blocks to try after the planner's: whole warps first, then by size, then by memory traffic.
std::vector<Extent> list_candidate_blocks(const KernelInfo& kernel_info, const Extent& size) {
  std::array<std::vector<uint64_t>, kAxisCount> choices;
  for (unsigned axis = 0; axis < kAxisCount; ++axis) {
    const AxisUsage& usage = kernel_info.profile.axes[axis];
    const uint64_t required = std::max(usage.required_threads, kernel_info.resources.required_block[axis]);
    for (uint64_t threads = 1; threads <= kMaxBlock[axis]; ++threads) {
      const bool is_exact = !usage.checks_bounds && size[axis] % threads == 0;
      const bool is_useful =
          (std::has_single_bit(threads) || is_exact) && (axis == 0 || threads / 2 < size[axis]);
      if (required != 0 ? threads == required : is_useful) choices[axis].push_back(threads);
    }
  }
  std::vector<std::pair<std::tuple<bool, double, double, uint64_t>, Extent>> ranked;
  for (const uint64_t x : choices[0]) {
    for (const uint64_t y : choices[1]) {
      for (const uint64_t z : choices[2]) {
        const Extent block{x, y, z};
        const uint64_t threads = get_volume(block);
        if (threads > kMaxBlockThreads || !meets_requirements(kernel_info, size, block)) continue;
        const double ratio = static_cast<double>(threads) / kPreferredThreads;
        ranked.push_back({{threads % kWarpSize != 0, std::max(ratio, 1 / ratio),
                           estimate_traffic_cost(kernel_info.profile.accesses, block), kMaxBlockThreads - x},
                          block});
      }
    }
  }
  std::ranges::sort(ranked);
  std::vector<Extent> blocks;
  for (const auto& [rank, block] : ranked) blocks.push_back(block);
  return blocks;
}

/// The first problem or finding that another launch could avoid, or "".
std::string find_objection(const KernelInfo& kernel_info, const Gpu& gpu, const LaunchQuery& query,
                           const LaunchConfig& requested) {
  const report::Assessment assessment = assess_given_launch(kernel_info, gpu, query);
  if (!assessment.problems.empty()) return assessment.problems[0];
  for (const report::Finding& finding : assessment.findings) {
    const bool is_requested =
        finding.kind == "clusters" ||
        (finding.kind == "opt-in" && query.launch.shared_bytes == requested.shared_bytes);
    if (is_launch_finding(finding) && !is_requested) return finding.message;
  }
  return "";
}

[[noreturn]] void throw_unmet_requirement(const AccessProfile& profile, const Extent& size) {
  if (!std::ranges::all_of(profile.shared_usage, &SharedUsage::is_complete))
    fail<Unsupported>(
        "The kernel's shared memory indices depend on arguments or data, so the block size "
        "and the bytes that they require are unknown.");
  for (unsigned axis = 0; axis < kAxisCount; ++axis) {
    if (!profile.axes[axis].checks_bounds && profile.axes[axis].reads_thread && size[axis] % kWarpSize != 0)
      fail<Unsupported>("The kernel has no bounds check along {}, and no block that it allows divides {}.",
                        kAxisNames[axis], size[axis]);
  }
  fail<Unsupported>("No block suits both the kernel's indexing and its shared arrays.");
}

}  // namespace

Extent get_indexed_size(const KernelInfo& kernel_info, const Extent& size) {
  const auto& axes = kernel_info.profile.axes;
  const bool is_flat = kernel_info.profile.is_analyzed && !axes[1].reads_thread && !axes[1].reads_block &&
                       !axes[2].reads_thread && !axes[2].reads_block;
  return is_flat ? Extent{get_volume(size), 1, 1} : size;
}

PlannedLaunch recommend_launch(const KernelInfo& kernel_info, const Gpu& gpu, const Extent& problem_size,
                               const LaunchConfig& launch) {
  const AccessProfile& profile = kernel_info.profile;
  const Extent size = get_indexed_size(kernel_info, problem_size);
  check_indexing(kernel_info, size);
  // The grid-stride analysis covers only the x axis.
  const bool strides = kernel_info.analysis.freedom == TransformLevel::stride && size[1] * size[2] == 1;
  PlanRequest request{size,
                      kernel_info.resources,
                      strides ? Coverage::grid_stride : Coverage::per_element,
                      profile.accesses,
                      profile.has_thread_loop && !strides,
                      strides && profile.ends_in_atomic,
                      launch.cooperative,
                      strides && std::ranges::any_of(profile.indices, &NarrowIndex::strides),
                      {},
                      {},
                      [&](const Extent& block) {
                        return std::max(launch.shared_bytes, profile.get_shared_usage(block).dynamic_bytes);
                      }};
  std::string objection;
  const auto accept_launch = [&](LaunchConfig& candidate) {
    candidate.cluster = launch.cluster;
    const std::string own = find_objection(kernel_info, gpu, {candidate, true, size}, launch);
    if (objection.empty()) objection = own;
    return own.empty();
  };
  PlannedLaunch planned = plan_launch(gpu, request);
  if (meets_requirements(kernel_info, size, planned.launch.shape.block) && accept_launch(planned.launch))
    return planned;
  request.blocks = list_candidate_blocks(kernel_info, size);
  if (request.blocks.empty()) throw_unmet_requirement(profile, size);
  for (const Extent& block : request.blocks) {
    std::optional<LaunchConfig> candidate = plan_launch_for_block(gpu, request, block);
    if (candidate && accept_launch(*candidate))
      return {*candidate,
              {"This is the block nearest to 256 threads that suits the kernel's indexing and shared arrays, "
               "and raises no finding."}};
  }
  if (objection.empty()) fail("No block that the kernel allows gives a legal launch on {}.", gpu.name);
  fail("Every launch that covers {} has a finding. {}", to_string(size), objection);
}

}  // namespace gridfit::advice
