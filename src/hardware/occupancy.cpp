#include "hardware/occupancy.hpp"

#include <cuda_occupancy.h>

#include <algorithm>

#include "support/error.hpp"

namespace gridfit {

Occupancy occupancy(const Gpu& gpu, const Resources& resources, uint64_t threads, uint64_t dynamic_shared) {
  // cuda_occupancy.h ignores launch bounds, and its arithmetic overflows on large values.
  if (threads == 0 || threads > std::min(resources.launch_bound, kMaxBlockThreads)) return {0, 0, "threads"};
  if (resources.registers > kMaxRegisters) return {0, 0, "registers"};
  if (std::max(resources.static_shared, dynamic_shared) > gpu.shared_opt_in ||
      resources.static_shared + dynamic_shared > gpu.shared_opt_in) {
    return {0, 0, "shared memory"};
  }
  cudaOccDeviceProp device;
  device.computeMajor = static_cast<int>(gpu.architecture / 10);
  // CUDA 13.0's header does not know sm_107, which differs from sm_100 in its thread and block limits.
  const bool is_sm_107 = gpu.architecture == 107;
  device.computeMinor = is_sm_107 ? 0 : static_cast<int>(gpu.architecture % 10);
  device.maxThreadsPerBlock = kMaxBlockThreads;
  device.maxThreadsPerMultiprocessor = static_cast<int>(gpu.threads_per_sm);
  device.regsPerBlock = device.regsPerMultiprocessor = kRegistersPerSm;
  device.warpSize = kWarpSize;
  device.sharedMemPerBlock = kDefaultSharedLimit;
  device.sharedMemPerMultiprocessor = gpu.shared_per_sm;
  device.numSms = 1;
  device.sharedMemPerBlockOptin = gpu.shared_opt_in;
  device.reservedSharedMemPerBlock = gpu.shared_reserved;

  cudaOccFuncAttributes kernel;
  kernel.maxThreadsPerBlock = kMaxBlockThreads;
  kernel.numRegs = static_cast<int>(resources.registers);
  kernel.sharedSizeBytes = resources.static_shared;
  kernel.shmemLimitConfig = FUNC_SHMEM_LIMIT_OPTIN;
  kernel.maxDynamicSharedSizeBytes = gpu.shared_opt_in - resources.static_shared;
  kernel.numBlockBarriers = static_cast<int>(resources.barriers);

  const cudaOccDeviceState state;
  cudaOccResult result{};
  if (cudaOccMaxActiveBlocksPerMultiprocessor(&result, &device, &kernel, &state, static_cast<int>(threads),
                                              dynamic_shared) != CUDA_OCC_SUCCESS) {
    fail("the CUDA toolkit that gridfit was built with does not know sm_{}", gpu.architecture);
  }
  if (constexpr int kMaxSm107Blocks = 16;
      is_sm_107 && result.activeBlocksPerMultiprocessor > kMaxSm107Blocks) {
    result.activeBlocksPerMultiprocessor = kMaxSm107Blocks;
    result.limitingFactors = OCC_LIMIT_BLOCKS;
  }
  const auto blocks = static_cast<uint64_t>(result.activeBlocksPerMultiprocessor);
  Occupancy result_occupancy{
      blocks, static_cast<double>(blocks * ceil_div(threads, kWarpSize) * kWarpSize) / gpu.threads_per_sm,
      "barriers"};
  // If several resources limit equally, report the last in this list: relaxing the others would not help.
  for (const auto& [factor, name] : {std::pair{OCC_LIMIT_SHARED_MEMORY, "shared memory"},
                                     {OCC_LIMIT_REGISTERS, "registers"},
                                     {OCC_LIMIT_BLOCKS, "blocks"},
                                     {OCC_LIMIT_WARPS, "threads"}}) {
    if ((result.limitingFactors & factor) != 0) result_occupancy.limiter = name;
  }
  return result_occupancy;
}

uint64_t get_max_block_size_for_registers(const Gpu& gpu, uint64_t registers) {
  uint64_t threads = kMaxBlockThreads;
  while (threads > 0 && occupancy(gpu, {.registers = registers}, threads, 0).blocks_per_sm == 0)
    threads -= kWarpSize;
  return threads;
}

uint64_t get_max_block_size(const Gpu& gpu, const Resources& resources) {
  return std::min(resources.launch_bound, get_max_block_size_for_registers(gpu, resources.registers));
}

}  // namespace gridfit
