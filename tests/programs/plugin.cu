// Uses the C++ API from a library loaded with dlopen, like a Python extension, so no hook intercepts it.
#include <cuda/std/span>
#include <gridfit/loops.cuh>
#include <vector>

#include "expect.cuh"

struct Increment {
  __host__ __device__ int operator()(int x) const { return x + 1; }
};

__global__ void increment_via_shared(int* values) {
  extern __shared__ int shared_values[];
  shared_values[15000] = values[0];
  values[0] = shared_values[15000] + 1;
}

extern "C" int run_scenario(int, char**) {
  std::vector<int> host(1000, 0);
  gridfit::map(gridfit::cpu, host, Increment{}, host);
  for (int round = 0; round < 3; ++round) {
    int* data = nullptr;
    EXPECT(cudaMalloc(&data, 2000 * sizeof(int)) == cudaSuccess &&
           cudaMemset(data, 0, 2000 * sizeof(int)) == cudaSuccess);
    const cuda::std::span<int> values(data, 1000), tags(data + 1000, 1000);
    gridfit::map(cudaStreamLegacy, values, Increment{}, host);
    gridfit::dispatch(cudaStreamLegacy, tags, values, values, Increment{});
    gridfit::launch(increment_via_shared, 1, gridfit::options{}.blocks({1}).shared_per_thread(60004),
                    cudaStreamLegacy, data);
    gridfit::map(gridfit::automatic, host, Increment{}, values);
    EXPECT(host[0] == 5 + 4 * round && host[999] == 4 + 3 * round);
    EXPECT(is_rejected("cannot access device memory",
                       [&] { gridfit::map(gridfit::cpu, values, Increment{}, values); }));
    cudaDeviceReset();
  }
  return failure_count;
}
