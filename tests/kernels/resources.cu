// Kernels with many mixes of registers, shared memory, barriers and launch bounds.
template <int Values, int SharedWords, int Barrier>
__device__ void work(float* data) {
  if (data == nullptr) return;
  float own[Values];
#pragma unroll
  for (int i = 0; i < Values; ++i) own[i] = reinterpret_cast<volatile float*>(data)[i * 32 + threadIdx.x];
  if constexpr (SharedWords > 0) {
    __shared__ float shared[SharedWords];
    shared[threadIdx.x % SharedWords] = own[0];
    asm volatile("bar.sync %0;" ::"n"(Barrier));
    own[0] = shared[blockIdx.x % SharedWords];
  }
#pragma unroll
  for (int i = Values - 1; i >= 0; --i) reinterpret_cast<volatile float*>(data)[i] = own[i];
}

#define KERNEL(name, bounds, ...) \
  extern "C" __global__ void bounds name(float* data) { work<__VA_ARGS__>(data); }

KERNEL(tiny, , 1, 0, 0)
KERNEL(small_shared, , 20, 100, 0)
KERNEL(medium, , 36, 0, 0)
KERNEL(medium_shared, , 60, 5000, 0)
KERNEL(large, , 90, 12288, 0)
KERNEL(huge, , 150, 0, 0)
KERNEL(largest, , 230, 33, 0)
KERNEL(many_barriers, , 4, 8, 15)
KERNEL(some_barriers, , 4, 8, 3)
KERNEL(bounded, __launch_bounds__(200), 40, 0, 0)
KERNEL(spilling, __launch_bounds__(1024, 2), 100, 64, 0)
