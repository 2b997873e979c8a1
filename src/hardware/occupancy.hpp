// Resident blocks per SM. Occupancy explains limits; it does not predict speed.
#pragma once

#include "hardware/gpus.hpp"
#include "hardware/launch_shape.hpp"

namespace gridfit {

/// The resource usage of a compiled kernel.
struct Resources {
  uint64_t registers = 0;
  uint64_t static_shared = 0;
  uint64_t stack_bytes = 0;
  uint64_t barriers = 1;
  uint64_t launch_bound = kMaxBlockThreads;
  Extent required_block{};    ///< all zero if any block is valid
  Extent required_cluster{};  ///< all zero if any cluster is valid
};

struct Occupancy {
  uint64_t blocks_per_sm = 0;
  double fraction = 0;  ///< of the warps that an SM can hold
  std::string limiter;  ///< "registers", "shared memory", "threads", "blocks" or "barriers"
};

/// Assumes the opt-in for `dynamic_shared`. `blocks_per_sm` is 0 if the kernel cannot launch.
Occupancy occupancy(const Gpu& gpu, const Resources& resources, uint64_t threads, uint64_t dynamic_shared);

/// The largest block size that `registers` allows, ignoring launch bounds.
uint64_t get_max_block_size_for_registers(const Gpu& gpu, uint64_t registers);

uint64_t get_max_block_size(const Gpu& gpu, const Resources& resources);

}  // namespace gridfit
