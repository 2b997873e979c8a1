// mistakes [clean]: triggers each finding of `gridfit check`, or none if given an argument.
#include <cstdio>
#include <vector>

#define INCREMENT(name)                                  \
  __global__ void name(float* data, int n) {             \
    const int i = blockIdx.x * blockDim.x + threadIdx.x; \
    if (i < n) data[i] += 1;                             \
  }

INCREMENT(zero_axis)
INCREMENT(tall_grid)
INCREMENT(one_thread)
INCREMENT(tiny)
INCREMENT(fine)
INCREMENT(no_opt_in)

__global__ void greedy(volatile float* data) {
  float values[150];
#pragma unroll
  for (int i = 0; i < 150; ++i) values[i] = data[i];
#pragma unroll
  for (int i = 149; i >= 0; --i) data[i] = values[i];
}

__global__ void neighbour(float* data, int n) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i + 1 < n) data[i] = data[i + 1];
}

int main(int argc, char**) {
  constexpr int kCount = 1 << 24;
  float* data = nullptr;
  cudaMalloc(&data, kCount * sizeof(float));
  cudaMemset(data, 0, kCount * sizeof(float));
  fine<<<kCount / 256, 256>>>(data, kCount);
  if (argc > 1) return cudaDeviceSynchronize();

  zero_axis<<<dim3(4, 2, 0), 64>>>(data, 1);
  tall_grid<<<dim3(1, 65536), 64>>>(data, 0);
  greedy<<<1, 512>>>(data);
  no_opt_in<<<1, 64, 50000>>>(data, 1);
  one_thread<<<4096, 1>>>(data, 4096);
  neighbour<<<4096, 256>>>(data, 1 << 20);
  for (int i = 0; i < 300; ++i) tiny<<<1, 32>>>(data, 32);
  std::vector<float> host(kCount);
  cudaMemcpy(host.data(), data, kCount * sizeof(float), cudaMemcpyDeviceToHost);
  printf("%g\n", host.back());
}
