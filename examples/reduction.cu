// A shared-memory reduction. The options declare its constraints, and `gridfit tune` searches within them.
#include <cstdio>
#include <gridfit/gridfit.hpp>
#include <vector>

__global__ void sum(const int* values, size_t n, unsigned long long* total) {
  extern __shared__ unsigned long long partial[];
  unsigned long long thread_sum = 0;
  for (size_t i = size_t{blockIdx.x} * blockDim.x + threadIdx.x; i < n; i += size_t{gridDim.x} * blockDim.x)
    thread_sum += values[i];
  partial[threadIdx.x] = thread_sum;
  for (unsigned half = blockDim.x / 2; half > 0; half /= 2) {
    __syncthreads();
    if (threadIdx.x < half) partial[threadIdx.x] += partial[threadIdx.x + half];
  }
  if (threadIdx.x == 0) atomicAdd(total, partial[0]);
}

int main() {
  const std::vector<int> host(30'000'000, 3);
  int* values;
  unsigned long long* total;
  if (cudaMalloc(&values, host.size() * sizeof(int)) != cudaSuccess ||
      cudaMalloc(&total, sizeof *total) != cudaSuccess)
    return 1;
  cudaMemcpy(values, host.data(), host.size() * sizeof(int), cudaMemcpyHostToDevice);
  cudaMemset(total, 0, sizeof *total);

  const auto launch_options =
      gridfit::options{}.grid_stride().powers_of_two().shared_per_thread(sizeof *total);
  gridfit::launch(sum, host.size(), launch_options, cudaStreamLegacy, values, host.size(), total);

  unsigned long long result = 0;
  if (cudaMemcpy(&result, total, sizeof result, cudaMemcpyDeviceToHost) != cudaSuccess) return 1;
  printf("%llu\n", result);
}
