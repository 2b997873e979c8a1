#include "hardware/legality.hpp"

#include <algorithm>

#include "support/format.hpp"

namespace gridfit {
namespace {

constexpr uint64_t kMaxPortableClusterSize = 8;
constexpr uint64_t kMaxClusterSize = 16;
/// Registers are allocated in multiples of 8 per thread and 4 warps per block.
constexpr uint64_t kRegisterGranularity = 8;
constexpr uint64_t kThreadGranularity = 4 * kWarpSize;

class LaunchValidator {
 public:
  LaunchValidator(const Gpu& gpu, const Resources& resources, const LaunchConfig& launch)
      : gpu_(gpu), resources_(resources), launch_(launch) {}

  std::vector<std::string> validate() {
    check_axes("block", launch_.shape.block, kMaxBlock,
               "Keep the block fixed, and let the grid cover the rest.");
    check_axes("grid", launch_.shape.grid, kMaxGrid,
               "Fold that axis into grid.x, use a grid-stride loop, or split the launch.");
    check_block();
    check_shared();
    check_cluster();
    check_residency();
    return std::move(problems_);
  }

 private:
  template <class... Args>
  void add_problem(std::format_string<Args...> text, Args&&... args) {
    problems_.push_back(format_text(text, std::forward<Args>(args)...));
  }

  void check_axes(std::string_view name, const Extent& extent, const Extent& limits,
                  std::string_view remedy) {
    for (unsigned axis = 0; axis < kAxisCount; ++axis) {
      if (extent[axis] == 0) {
        add_problem(
            "{}.{} is 0, and every axis must be at least 1. An unused axis is 1; with no work to do, skip "
            "the launch.",
            name, kAxisNames[axis]);
      } else if (extent[axis] > limits[axis]) {
        add_problem("{}.{} is {}, over the limit of {}. {}", name, kAxisNames[axis], extent[axis],
                    limits[axis], remedy);
      }
    }
  }

  void check_block() {
    const Extent& block = launch_.shape.block;
    const uint64_t threads = get_volume(block);
    if (resources_.registers > kMaxRegisters)
      return add_problem("{} registers are over the limit of {} for a thread.", resources_.registers,
                         kMaxRegisters);
    if (threads > kMaxBlockThreads) {
      if (threads != std::ranges::max(block)) {
        add_problem(
            "The block has {} = {} threads, over the limit of {}. Keep the block fixed, and let the grid "
            "cover the rest.",
            to_string(block), threads, kMaxBlockThreads);
      }
    } else if (const uint64_t max_threads = get_max_block_size_for_registers(gpu_, resources_.registers);
               threads > max_threads) {
      const uint64_t registers = ceil_div(resources_.registers, kRegisterGranularity) * kRegisterGranularity;
      const uint64_t allocated_threads = ceil_div(threads, kThreadGranularity) * kThreadGranularity;
      const uint64_t requested_registers = resources_.registers * threads;
      add_problem(
          "Too many registers: {} registers x {} threads = {}{}, over the {} of an SM. The largest block is "
          "{}; __launch_bounds__({}) would make this one fit.",
          resources_.registers, threads, requested_registers,
          requested_registers > kRegistersPerSm
              ? ""
              : format_text(", handed out as {} x {} = {}", registers, allocated_threads,
                            registers * allocated_threads),
          kRegistersPerSm, max_threads, threads);
    } else if (threads > resources_.launch_bound) {
      add_problem("The block has {} threads, over the kernel's __launch_bounds__ of {}.", threads,
                  resources_.launch_bound);
    }
    if (get_volume(resources_.required_block) != 0 && block != resources_.required_block) {
      add_problem("The kernel was compiled for blocks of exactly {}.", to_string(resources_.required_block));
    }
  }

  void check_shared() {
    const uint64_t dynamic = launch_.shared_bytes;
    const auto format_shared_bytes = [&] {
      return resources_.static_shared == 0 ? format_text("{} bytes of dynamic shared memory", dynamic)
                                           : format_text("{} static + {} dynamic bytes of shared memory",
                                                         resources_.static_shared, dynamic);
    };
    if (dynamic > gpu_.shared_opt_in || resources_.static_shared + dynamic > gpu_.shared_opt_in) {
      add_problem("{} are over the {} that a block can have on {}, even with the opt-in.",
                  format_shared_bytes(), gpu_.shared_opt_in, gpu_.name);
    } else if (launch_.shared_limit && dynamic > *launch_.shared_limit) {
      add_problem(
          "{} are over the kernel's limit of {}. Opt in first: cudaFuncSetAttribute(kernel, "
          "cudaFuncAttributeMaxDynamicSharedMemorySize, {}), and never lower it again.",
          format_shared_bytes(), resources_.static_shared + *launch_.shared_limit, dynamic);
    }
  }

  void check_cluster() {
    const Extent& required = resources_.required_cluster;
    const Extent& cluster = launch_.cluster != Extent{} ? launch_.cluster : required;
    if (cluster == Extent{}) return;
    if (gpu_.architecture < 90)
      return add_problem("Clusters need sm_90 or later, and {} is sm_{}.", gpu_.name, gpu_.architecture);
    if (required != Extent{} && cluster != required)
      add_problem("The cluster is {}, but the kernel was compiled for clusters of {}.", to_string(cluster),
                  to_string(required));
    if (get_volume(cluster) == 0) return add_problem("Every axis of a cluster must be at least 1.");
    if (get_volume(cluster) > kMaxPortableClusterSize) {
      add_problem(
          "A cluster of {} blocks is over the portable limit of {}. Some GPUs allow {} with "
          "cudaFuncAttributeNonPortableClusterSizeAllowed.",
          get_volume(cluster), kMaxPortableClusterSize, kMaxClusterSize);
    }
    for (unsigned axis = 0; axis < kAxisCount; ++axis) {
      if (launch_.shape.grid[axis] % cluster[axis] != 0) {
        add_problem("grid.{} is {}, which is not a multiple of the cluster's {}.", kAxisNames[axis],
                    launch_.shape.grid[axis], cluster[axis]);
      }
    }
  }

  void check_residency() {
    if (!launch_.cooperative) return;
    const uint64_t per_sm =
        occupancy(gpu_, resources_, get_volume(launch_.shape.block), launch_.shared_bytes).blocks_per_sm;
    if (per_sm == 0 || gpu_.sms == 0 || get_volume(launch_.shape.grid) <= per_sm * gpu_.sms) return;
    add_problem(
        "A cooperative launch needs all its {} blocks resident at once, but only {} SMs x {} = {} fit. Size "
        "the grid from the SM count at run time.",
        get_volume(launch_.shape.grid), gpu_.sms, per_sm, per_sm * gpu_.sms);
  }

  const Gpu& gpu_;
  const Resources& resources_;
  const LaunchConfig& launch_;
  std::vector<std::string> problems_;
};

}  // namespace

std::vector<std::string> find_launch_errors(const Gpu& gpu, const Resources& resources,
                                            const LaunchConfig& launch) {
  return LaunchValidator(gpu, resources, launch).validate();
}

std::optional<LaunchConfig> find_nearest_legal_launch(const Gpu& gpu, const Resources& resources,
                                                      LaunchConfig launch) {
  const uint64_t max_threads = get_max_block_size(gpu, resources);
  if (max_threads == 0 || resources.static_shared > gpu.shared_opt_in) return std::nullopt;
  auto& [grid, block] = launch.shape;
  Extent threads{};
  for (unsigned axis = 0; axis < kAxisCount; ++axis) {
    threads[axis] = get_volume({std::max<uint64_t>(grid[axis], 1), std::max<uint64_t>(block[axis], 1), 1});
    block[axis] = std::clamp<uint64_t>(block[axis], 1, kMaxBlock[axis]);
  }
  // Shrink x last, because it is usually the coalesced axis.
  for (unsigned axis = kAxisCount; axis-- > 0;)
    block[axis] = std::clamp<uint64_t>(max_threads / (get_volume(block) / block[axis]), 1, block[axis]);
  if (get_volume(resources.required_block) != 0) block = resources.required_block;
  grid = cover(threads, block).grid;
  for (unsigned axis = 0; axis < kAxisCount; ++axis) grid[axis] = std::min(grid[axis], kMaxGrid[axis]);
  launch.shared_bytes = std::min(launch.shared_bytes, gpu.shared_opt_in - resources.static_shared);
  launch.shared_limit.reset();
  if (launch.cooperative && gpu.sms != 0) {
    const uint64_t resident =
        occupancy(gpu, resources, get_volume(block), launch.shared_bytes).blocks_per_sm * gpu.sms;
    for (uint64_t& blocks : grid)
      blocks = std::clamp<uint64_t>(resident / (get_volume(grid) / blocks), 1, blocks);
  }
  return find_launch_errors(gpu, resources, launch).empty() ? std::optional(launch) : std::nullopt;
}

}  // namespace gridfit
