// launch_cost [reductions]: compares the host overhead of gridfit::launch with <<<grid, block>>>, and planned
// reductions with an exhaustive block size search.
#include <algorithm>
#include <chrono>
#include <cstdio>
#include <gridfit/gridfit.hpp>
#include <vector>

__global__ void fill(float* out, float value, int n) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n) out[i] = value;
}

__global__ void row_max(const int* values, int columns, int* most) {
  extern __shared__ int partial[];
  int own = INT_MIN;
  for (int i = threadIdx.x; i < columns; i += blockDim.x)
    own = max(own, values[size_t{blockIdx.x} * columns + i]);
  partial[threadIdx.x] = own;
  for (unsigned half = blockDim.x / 2; half > 0; half /= 2) {
    __syncthreads();
    if (threadIdx.x < half) partial[threadIdx.x] = max(partial[threadIdx.x], partial[threadIdx.x + half]);
  }
  if (threadIdx.x == 0) most[blockIdx.x] = partial[0];
}

double compute_median(std::vector<double> values) {
  std::sort(values.begin(), values.end());
  return values[values.size() / 2];
}

template <class Launch>
double measure_nanoseconds_per_launch(Launch launch, bool synchronizes) {
  constexpr int kLaunches = 50;
  cudaDeviceSynchronize();
  const auto start = std::chrono::steady_clock::now();
  for (int i = 0; i < kLaunches; ++i) launch(i);
  if (synchronizes) cudaDeviceSynchronize();
  return std::chrono::duration<double, std::nano>(std::chrono::steady_clock::now() - start).count() /
         kLaunches;
}

void print_host_overhead(float* out) {
  std::vector<double> raw, same_size, new_size;
  for (int round = 0; round < 1001; ++round) {
    raw.push_back(measure_nanoseconds_per_launch([&](int) { fill<<<10, 32>>>(out, 1, 300); }, false));
    same_size.push_back(measure_nanoseconds_per_launch(
                            [&](int) { gridfit::launch(fill, 300, nullptr, out, 1, 300); }, false) -
                        raw.back());
    new_size.push_back(
        measure_nanoseconds_per_launch(
            [&](int i) { gridfit::launch(fill, 300 + i + round, nullptr, out, 1, 300); }, false) -
        raw.back());
  }
  printf("A raw launch takes %.0f ns. gridfit::launch adds %.0f ns, or %.0f ns if every size is new.\n",
         compute_median(raw), compute_median(same_size), compute_median(new_size));
}

void benchmark_reduction(const int* values, int* maxima, int columns, int rows) {
  const auto launch_options =
      gridfit::options{}.block_per_row().powers_of_two().shared_per_thread(sizeof(int));
  const auto measure_median_us = [&](auto launch) {
    std::vector<double> times;
    for (int round = 0; round < 7; ++round)
      times.push_back(measure_nanoseconds_per_launch(launch, true) / 1e3);
    return compute_median(times);
  };
  const double planned_us = measure_median_us([&](int) {
    gridfit::launch(row_max, {columns, rows}, launch_options, nullptr, values, columns, maxima);
  });
  double best = 1e30;
  for (unsigned threads = 32; threads <= 1024; threads *= 2) {
    best = std::min(best, measure_median_us([&](int) {
                      row_max<<<rows, threads, threads * sizeof(int)>>>(values, columns, maxima);
                    }));
  }
  printf("Row maxima of %d x %d: %.1f us, which is %.2fx the best of all blocks.\n", rows, columns,
         planned_us, planned_us / best);
}

int main(int argc, char**) {
  constexpr int kCount = 1 << 26;
  int *values, *maxima;
  if (cudaMalloc(&values, kCount * sizeof(int)) != cudaSuccess ||
      cudaMalloc(&maxima, kCount / 64 * sizeof(int)) != cudaSuccess)
    return 1;
  cudaMemset(values, 1, kCount * sizeof(int));
  if (argc == 1) print_host_overhead(reinterpret_cast<float*>(maxima));
  for (const int columns : {200, 1000, 100000})
    benchmark_reduction(values, maxima, columns, kCount / columns);
}
