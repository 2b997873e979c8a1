// A benchmark case is plain CUDA with a conventional launch configuration and no dependency on gridfit.
#pragma once

#include <cuda_runtime.h>

#include <cstdint>
#include <cstdio>
#include <functional>
#include <string>
#include <vector>

inline void check_cuda(cudaError_t status) {
  if (status == cudaSuccess) return;
  fprintf(stderr, "CUDA error: %s\n", cudaGetErrorString(status));
  exit(1);
}

__device__ inline unsigned global_x() { return blockIdx.x * blockDim.x + threadIdx.x; }
__device__ inline unsigned global_y() { return blockIdx.y * blockDim.y + threadIdx.y; }
__device__ inline unsigned global_z() { return blockIdx.z * blockDim.z + threadIdx.z; }

/// Owns the device arrays of one case. Their contents are deterministic.
class DeviceArrays {
 public:
  DeviceArrays() = default;
  DeviceArrays(const DeviceArrays&) = delete;
  DeviceArrays& operator=(const DeviceArrays&) = delete;
  ~DeviceArrays();

  float* make_floats(size_t count, double low = 0.1, double high = 1);
  double* make_doubles(size_t count, double low = 0.1, double high = 1);
  int* make_ints(size_t count, int upper_bound);
  uint8_t* make_bytes(size_t count);
  void* copy(const void* host, size_t bytes);

  uint64_t compute_checksum() const;

 private:
  template <class T>
  T* make_random(size_t count, double low, double high);
  void* allocate(size_t bytes);

  std::vector<std::pair<void*, size_t>> arrays_;
};

/// The launch configurations that the occupancy API and the exhaustive search may substitute.
enum class BlockConstraint { any, grid_stride, as_written };

struct Launch {
  const void* kernel = nullptr;
  dim3 extent;
  dim3 block;
  dim3 grid;
  BlockConstraint blocks = BlockConstraint::any;
  std::function<void(dim3 grid, dim3 block)> start;

  Launch&& with_config(BlockConstraint constraint, dim3 new_grid, dim3 new_block) && {
    blocks = constraint;
    grid = new_grid;
    block = new_block;
    return std::move(*this);
  }
  Launch&& grid_stride() && {
    return std::move(*this).with_config(BlockConstraint::grid_stride, grid, block);
  }
};

inline dim3 compute_grid(dim3 extent, dim3 block) {
  return {(extent.x + block.x - 1) / block.x, (extent.y + block.y - 1) / block.y,
          (extent.z + block.z - 1) / block.z};
}

/// One thread per element, in blocks of 256, 16x16 or 8x8x8.
template <class... Parameters, class... Arguments>
Launch make_launch(void (*kernel)(Parameters...), dim3 extent, Arguments... arguments) {
  const dim3 block = extent.z > 1 ? dim3(8, 8, 8) : (extent.y > 1 ? dim3(16, 16) : dim3(256));
  return {reinterpret_cast<const void*>(kernel),
          extent,
          block,
          compute_grid(extent, block),
          BlockConstraint::any,
          [=](dim3 grid, dim3 threads) { kernel<<<grid, threads>>>(arguments...); }};
}

struct Case {
  std::string group;
  std::string name;
  std::function<Launch(DeviceArrays&)> prepare;
};

std::vector<Case> get_core_cases();
std::vector<Case> get_more_cases();
std::vector<Case> get_field_cases();
std::vector<Case> get_cooperative_cases();
