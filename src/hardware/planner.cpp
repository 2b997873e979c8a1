#include "hardware/planner.hpp"

#include <algorithm>
#include <bit>
#include <cmath>

#include "support/error.hpp"

namespace gridfit {
namespace {

/// Smaller blocks of short threads are limited by the block launch rate. Larger ones keep their resources
/// until their slowest warp exits.
constexpr uint64_t kDefaultBlockSize = 256;
/// Each of an SM's four warp schedulers can run a different block.
constexpr uint64_t kSchedulersPerSm = 4;
constexpr uint64_t kMinBlockSize = 8;
/// The approximate number of same-address atomics that complete within one load latency.
constexpr double kAtomicsPerLoad = 64;

uint64_t get_shared_bytes(const PlanRequest& request, const Extent& block) {
  return request.shared_bytes ? request.shared_bytes(block) : 0;
}

uint64_t estimate_stride_thread_count(const PlanRequest& request) {
  return static_cast<uint64_t>(std::sqrt(kAtomicsPerLoad * static_cast<double>(get_volume(request.size))));
}

/// The largest valid index. A 32-bit index is assumed to be `int` if `size` fits, otherwise `unsigned`.
uint64_t get_index_limit(const PlanRequest& request, uint64_t size) {
  return !request.has_narrow_index ? UINT64_MAX : (size <= INT32_MAX ? INT32_MAX : UINT32_MAX);
}

Extent compute_grid(const Gpu& gpu, const PlanRequest& request, const Extent& block, uint64_t blocks_per_sm,
                    uint64_t stride_blocks = 0) {
  if (request.coverage == Coverage::block_per_row) return {request.size[1], request.size[2], 1};
  Extent grid = cover(request.size, block).grid;
  if (request.coverage == Coverage::per_element) return grid;
  if (request.ends_in_atomic)
    blocks_per_sm = std::clamp<uint64_t>(
        (estimate_stride_thread_count(request) / get_volume(block) + gpu.sms / 2) / gpu.sms, 1,
        blocks_per_sm);
  uint64_t remaining_blocks = stride_blocks != 0 ? stride_blocks : blocks_per_sm * gpu.sms;
  for (unsigned axis = 0; axis < kAxisCount; ++axis) {
    const uint64_t index_headroom = get_index_limit(request, request.size[axis]) - (request.size[axis] - 1);
    grid[axis] = std::max<uint64_t>(
        1, std::min({grid[axis], remaining_blocks, kMaxGrid[axis], index_headroom / block[axis]}));
    remaining_blocks /= grid[axis];
  }
  return grid;
}

/// Whether a padding thread's index could overflow and then pass the bounds check.
bool can_index_overflow(const PlanRequest& request, const Shape& shape) {
  for (unsigned axis = 0; axis < kAxisCount; ++axis) {
    const uint64_t size = request.size[axis];
    const uint64_t index_end =
        request.coverage == Coverage::per_element
            ? shape.get_thread_extent()[axis]
            : size +
                  (request.coverage == Coverage::grid_stride ? shape.get_thread_extent() : shape.block)[axis];
    if (index_end - 1 > get_index_limit(request, size)) return true;
  }
  return false;
}

/// The preferred block size, ignoring the kernel's constraints.
uint64_t choose_block_size(const Gpu& gpu, const PlanRequest& request, PlannedLaunch& advice) {
  if (request.coverage == Coverage::block_per_row) {
    // Four elements per thread hide latency, provided that the rows saturate the GPU.
    const bool saturates_gpu = get_volume({request.size[1], request.size[2], kDefaultBlockSize}) >=
                               uint64_t{gpu.sms} * gpu.threads_per_sm;
    advice.reasons.emplace_back("The block is sized to the row.");
    return std::clamp<uint64_t>(
        std::bit_ceil(std::min(ceil_div(request.size[0], saturates_gpu ? 4 : 1), kMaxBlockThreads)),
        2 * kWarpSize, saturates_gpu ? kDefaultBlockSize : kMaxBlockThreads);
  }
  const uint64_t work = request.ends_in_atomic ? kSchedulersPerSm * estimate_stride_thread_count(request)
                                               : get_volume(request.size);
  const uint64_t min_threads = request.has_thread_loop ? kMinBlockSize : kWarpSize;
  const uint64_t min_block_count =
      request.has_thread_loop || request.ends_in_atomic ? kSchedulersPerSm * gpu.sms : gpu.sms;
  const uint64_t threads = std::clamp(std::bit_floor(work / min_block_count), min_threads, kDefaultBlockSize);
  if (work >= UINT32_MAX || threads == kDefaultBlockSize) {
    advice.reasons.emplace_back("Blocks of about 256 threads fill an SM, and start faster than they end.");
    return kDefaultBlockSize;
  }
  advice.reasons.emplace_back(
      "There are too few threads to fill the GPU, so small blocks spread them over all SMs.");
  return threads;
}

/// The shape for unknown access patterns: one warp wide, but no wider than `size`.
Extent make_default_block(const Extent& size, uint64_t threads) {
  if (size[1] * size[2] == 1 || !std::has_single_bit(threads)) return {threads, 1, 1};
  Extent block{std::min({threads, uint64_t{kWarpSize}, std::bit_ceil(std::min(size[0], threads))}), 1, 1};
  block[1] = std::min(threads / block[0], std::bit_ceil(std::min(size[1], threads)));
  block[2] = std::min({threads / get_volume(block), std::bit_ceil(std::min(size[2], threads)), kMaxBlock[2]});
  block[0] *= threads / get_volume(block);
  return block;
}

/// A kernel may ignore the index of an axis of size 1, so more threads on that axis would duplicate work.
bool duplicates_work(const PlanRequest& request, const Extent& block) {
  for (unsigned axis = 1; axis < kAxisCount; ++axis) {
    if (block[axis] > 1 && (request.size[axis] == 1 || request.coverage == Coverage::block_per_row))
      return true;
  }
  return false;
}

/// All block shapes with `threads` threads, in order of increasing cost.
std::vector<Extent> rank_block_shapes(const PlanRequest& request, uint64_t threads) {
  const Extent default_choice = make_default_block(request.size, threads);
  std::vector<std::pair<double, Extent>> ranked;
  for (uint64_t x = threads; x > 0 && std::has_single_bit(threads); x /= 2) {
    for (uint64_t y = threads / x; y > 0 && threads / x / y <= kMaxBlock[2]; y /= 2) {
      const Extent block{x, y, threads / x / y};
      if (duplicates_work(request, block)) continue;
      const Extent covered = cover(request.size, block).get_thread_extent();
      double cost = request.accesses.empty() ? 1 : estimate_traffic_cost(request.accesses, block);
      for (unsigned axis = 0; axis < kAxisCount; ++axis) {
        cost *= static_cast<double>(covered[axis]) / static_cast<double>(request.size[axis]);
        // Break ties towards the default shape, whose 2D neighbourhood shares loads.
        cost *= 1 + 0.01 * std::abs(std::countr_zero(block[axis]) - std::countr_zero(default_choice[axis]));
      }
      ranked.emplace_back(cost, block);
    }
  }
  std::ranges::stable_sort(ranked, {}, &decltype(ranked)::value_type::first);
  std::vector<Extent> blocks;
  std::ranges::transform(ranked, std::back_inserter(blocks), &decltype(ranked)::value_type::second);
  blocks.push_back(default_choice);
  return blocks;
}

std::optional<LaunchConfig> find_best_launch(const Gpu& gpu, const PlanRequest& request, uint64_t threads) {
  if (request.coverage == Coverage::block_per_row)
    return plan_launch_for_block(gpu, request, {threads, 1, 1});
  if (request.accesses.empty()) {
    if (auto default_choice = plan_launch_for_block(gpu, request, make_default_block(request.size, threads)))
      return default_choice;
  }
  for (const Extent& block : rank_block_shapes(request, threads)) {
    if (auto launch = plan_launch_for_block(gpu, request, block)) return launch;
  }
  return std::nullopt;
}

/// The allowed blocks: whole warps first, then powers of two, then by distance from `preferred_threads`.
std::vector<Extent> list_allowed_blocks(const PlanRequest& request, uint64_t preferred_threads) {
  std::vector<Extent> blocks = request.blocks;
  for (uint64_t threads = 1; request.blocks.empty() && threads <= kMaxBlockThreads; ++threads) {
    if (request.allows && !request.allows(threads)) continue;
    blocks.push_back(request.coverage == Coverage::block_per_row ? Extent{threads, 1, 1}
                                                                 : make_default_block(request.size, threads));
  }
  std::ranges::stable_sort(blocks, {}, [&](const Extent& block) {
    const uint64_t threads = get_volume(block);
    const double ratio = static_cast<double>(threads) / static_cast<double>(preferred_threads);
    return std::tuple(threads % kWarpSize != 0, request.blocks.empty() && !std::has_single_bit(threads),
                      std::max(ratio, 1 / ratio));
  });
  return blocks;
}

[[noreturn]] void throw_planning_error(const Gpu& gpu, const PlanRequest& request,
                                       const std::vector<Extent>& blocks) {
  if (blocks.empty() || get_volume(blocks[0]) == 0)
    fail("none of the allowed block sizes is between 1 and {}", kMaxBlockThreads);
  const Extent& block = blocks[0];
  const LaunchConfig launch{{compute_grid(gpu, request, block, 1), block},
                            get_shared_bytes(request, block),
                            {},
                            request.cooperative};
  std::string cause = join(find_launch_errors(gpu, request.resources, launch), " ");
  if (can_index_overflow(request, launch.shape))
    cause =
        "The kernel takes its sizes in 32 bits, and its index would pass that range. Use size_t for both.";
  fail("no launch covers {} elements on {}. With blocks of {}: {}", to_string(request.size), gpu.name,
       to_string(block), cause.empty() ? "The options exclude them." : cause);
}

}  // namespace

Extent best_block(const PlanRequest& request, uint64_t threads) {
  return rank_block_shapes(request, threads)[0];
}

std::optional<LaunchConfig> plan_launch_for_block(const Gpu& gpu, const PlanRequest& request,
                                                  const Extent& block, uint64_t stride_blocks) {
  const uint64_t threads = get_volume(block);
  if ((request.allows && !request.allows(threads)) ||
      (!request.blocks.empty() && !std::ranges::contains(request.blocks, block)))
    return std::nullopt;
  if (request.blocks.empty() && duplicates_work(request, block)) return std::nullopt;
  const uint64_t shared = get_shared_bytes(request, block);
  const uint64_t per_sm = occupancy(gpu, request.resources, threads, shared).blocks_per_sm;
  if (per_sm == 0) return std::nullopt;
  const LaunchConfig launch{
      {compute_grid(gpu, request, block, per_sm, stride_blocks), block}, shared, {}, request.cooperative};
  if (can_index_overflow(request, launch.shape) ||
      !find_launch_errors(gpu, request.resources, launch).empty())
    return std::nullopt;
  return launch;
}

PlannedLaunch plan_launch(const Gpu& gpu, const PlanRequest& request) {
  PlannedLaunch advice;
  const uint64_t preferred_threads = choose_block_size(gpu, request, advice);
  const Extent& required = request.resources.required_block;
  std::optional<LaunchConfig> launch;
  if (request.blocks.empty())
    launch = get_volume(required) != 0 ? plan_launch_for_block(gpu, request, required)
                                       : find_best_launch(gpu, request, preferred_threads);
  if (!launch) {
    const std::vector<Extent> blocks = list_allowed_blocks(request, preferred_threads);
    for (auto block = blocks.begin(); !launch && block != blocks.end(); ++block) {
      launch = request.blocks.empty() ? find_best_launch(gpu, request, get_volume(*block))
                                      : plan_launch_for_block(gpu, request, *block);
    }
    if (!launch) throw_planning_error(gpu, request, blocks);
    advice.reasons = {"This is the nearest block size that the kernel and the grid's limits allow."};
  }
  advice.launch = *launch;
  const Extent& block = launch->shape.block;
  if (request.size[1] * request.size[2] > 1 && request.coverage != Coverage::block_per_row) {
    advice.reasons.emplace_back(
        block[0] >= kWarpSize         ? "Memory is contiguous along x, so each warp lies along it."
        : block[0] >= request.size[0] ? "The problem is narrow, and a wider block would be mostly padding."
        : request.accesses.empty()    ? "A wider block would exceed the grid's limits or add padding."
        : block[0] <= 2               ? "Memory is not contiguous along x, so each warp lies across it."
                        : "The accesses run along different axes, so each warp is a small tile.");
  }
  if (request.coverage == Coverage::grid_stride) {
    advice.reasons.emplace_back(
        request.ends_in_atomic
            ? "Every thread ends with an atomic on one address, so few threads each take many elements."
            : "The kernel strides, so the grid need be no more than the SMs hold at once.");
  }
  return advice;
}

}  // namespace gridfit
