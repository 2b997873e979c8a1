// suite list | describe CASE... | once CASE... | time CASE... | shapes CASE... | host CASE...
// Prints one line for each case: its name, the checksum of its memory after one launch, and microseconds.
#include <algorithm>
#include <chrono>
#include <cstdio>
#include <fstream>

#include "case.cuh"

namespace {

__device__ uint64_t mix(uint64_t x) {
  x = (x ^ x >> 30) * 0xBF58476D1CE4E5B9;
  x = (x ^ x >> 27) * 0x94D049BB133111EB;
  return x ^ x >> 31;
}

// The fence makes the helper kernels ineligible for tuning, so they do not add to the tuning time.
template <class T>
__global__ void fill(T* array, size_t count, uint64_t seed, double low, double high) {
  __threadfence();
  for (size_t i = global_x(); i < count; i += size_t{gridDim.x} * blockDim.x) {
    array[i] = static_cast<T>(low + (high - low) * 0x1p-53 * (mix(i + (seed << 40)) >> 11));
  }
}

__global__ void hash_words(const uint32_t* words, size_t count, unsigned long long* hash) {
  __threadfence();
  unsigned long long own = 0;
  for (size_t i = global_x(); i < count; i += size_t{gridDim.x} * blockDim.x) own += mix(i << 32 | words[i]);
  atomicAdd(hash, own);
}

__global__ void pause_for(long long cycles) {
  for (const long long start = clock64(); clock64() - start < cycles;) continue;
}

/// Median microseconds per launch over `batches` batches. Launches are queued behind a delay kernel, so the
/// result excludes host overhead even for very short kernels.
double measure_microseconds(const Launch& launch, dim3 grid, dim3 block, int batches, double batch_us) {
  cudaEvent_t start, stop;
  check_cuda(cudaEventCreate(&start));
  check_cuda(cudaEventCreate(&stop));
  const auto time_batch = [&](int launches) {
    pause_for<<<1, 1>>>(20000LL * (launches + 2));
    launch.start(grid, block);
    check_cuda(cudaEventRecord(start));
    for (int i = 0; i < launches; ++i) launch.start(grid, block);
    check_cuda(cudaEventRecord(stop));
    check_cuda(cudaEventSynchronize(stop));
    check_cuda(cudaGetLastError());
    float milliseconds = 0;
    check_cuda(cudaEventElapsedTime(&milliseconds, start, stop));
    return 1e3 * milliseconds / launches;
  };
  const double first = time_batch(1);
  std::vector<double> times;
  for (int i = 0; i < batches; ++i)
    times.push_back(first > 4 * batch_us ? first : time_batch(1 + batch_us / first));
  std::sort(times.begin(), times.end());
  check_cuda(cudaEventDestroy(start));
  check_cuda(cudaEventDestroy(stop));
  return times[times.size() / 2];
}

double measure_precisely(const Launch& launch, dim3 grid, dim3 block) {
  return measure_microseconds(launch, grid, block, 7, 2000);
}

double measure_occupancy_api(const Launch& launch) {
  int blocks = 0, threads = 0;
  check_cuda(cudaOccupancyMaxPotentialBlockSize(&blocks, &threads, launch.kernel));
  const dim3 block = launch.extent.y == 1 ? dim3(threads) : dim3(32, threads / 32);
  dim3 grid = compute_grid(launch.extent, block);
  if (launch.blocks == BlockConstraint::grid_stride) grid.x = std::min<unsigned>(grid.x, blocks);
  return measure_precisely(launch, grid, block);
}

double measure_best_shape(const Launch& launch) {
  cudaFuncAttributes attributes;
  check_cuda(cudaFuncGetAttributes(&attributes, launch.kernel));
  std::pair<dim3, dim3> best{launch.grid, launch.block};
  double best_us = measure_precisely(launch, launch.grid, launch.block);
  const auto try_shape = [&](dim3 grid, dim3 block) {
    const double time = measure_microseconds(launch, grid, block, 1, 200);
    if (time < best_us) best_us = time, best = {grid, block};
  };
  for (unsigned x = 1; x <= 1024; x *= 2) {
    for (unsigned y = 1; y <= (launch.extent.y > 1 ? 1024 : 1); y *= 2) {
      for (unsigned z = 1; z <= (launch.extent.z > 1 ? 64 : 1); z *= 2) {
        const int threads = x * y * z;
        if (threads < (launch.extent.y > 1 ? 64 : 16) || threads > attributes.maxThreadsPerBlock) continue;
        const dim3 block(x, y, z), grid = compute_grid(launch.extent, block);
        try_shape(grid, block);
        for (unsigned blocks = 132; launch.blocks == BlockConstraint::grid_stride && blocks < grid.x;
             blocks *= 4)
          try_shape(blocks, block);
      }
    }
  }
  return measure_precisely(launch, best.first, best.second);
}

/// Reads the launches of `case_name` from plans.txt, whose lines hold a name, a grid and a block.
std::vector<std::pair<dim3, dim3>> read_planned_launches(const std::string& case_name) {
  std::vector<std::pair<dim3, dim3>> found;
  std::ifstream file("plans.txt");
  std::string name;
  for (dim3 grid, block; file >> name >> grid.x >> grid.y >> grid.z >> block.x >> block.y >> block.z;) {
    if (name == case_name) found.emplace_back(grid, block);
  }
  return found;
}

void describe_case(const Case& benchmark_case) {
  DeviceArrays arrays;
  const Launch launch = benchmark_case.prepare(arrays);
  const char* symbol = nullptr;
  check_cuda(cudaFuncGetName(&symbol, launch.kernel));
  printf("%s %s %ux%ux%u %s\n", benchmark_case.name.c_str(), symbol, launch.extent.x, launch.extent.y,
         launch.extent.z,
         launch.blocks == BlockConstraint::grid_stride
             ? "stride"
             : (launch.blocks == BlockConstraint::any ? "plain" : "as_written"));
}

void run_case(const Case& benchmark_case, const std::string& mode) {
  DeviceArrays arrays;
  const Launch launch = benchmark_case.prepare(arrays);
  launch.start(launch.grid, launch.block);
  printf("%s %016lx", benchmark_case.name.c_str(), arrays.compute_checksum());
  const double time = mode == "once" ? 0 : measure_precisely(launch, launch.grid, launch.block);
  printf(" %.3f", time);
  if (mode == "shapes") {
    const bool can_reshape = launch.blocks != BlockConstraint::as_written;
    printf(" %.3f %.3f", can_reshape ? measure_occupancy_api(launch) : time,
           can_reshape ? measure_best_shape(launch) : time);
    if (!can_reshape) printf(" %.3f %.3f", time, time);
    for (const auto& [grid, block] : read_planned_launches(benchmark_case.name))
      printf(" %.3f", measure_precisely(launch, grid, block));
  }
  printf("\n");
  fflush(stdout);
}

/// Prints the host time per launch while the queue is not full. Noise is additive and larger than the effect,
/// so this reports the 10th percentile.
void time_host(const Case& benchmark_case) {
  DeviceArrays arrays;
  const Launch launch = benchmark_case.prepare(arrays);
  std::vector<double> times;
  for (int round = 0; round < 500; ++round) {
    check_cuda(cudaDeviceSynchronize());
    const auto start = std::chrono::steady_clock::now();
    for (int i = 0; i < 100; ++i) launch.start(launch.grid, launch.block);
    times.push_back(
        std::chrono::duration<double, std::micro>(std::chrono::steady_clock::now() - start).count() / 100);
  }
  std::sort(times.begin(), times.end());
  printf("%s 0 %.3f\n", benchmark_case.name.c_str(), times[times.size() / 10]);
}

}  // namespace

DeviceArrays::~DeviceArrays() {
  for (const auto& [array, bytes] : arrays_) cudaFree(array);
}

void* DeviceArrays::allocate(size_t bytes) {
  void* array = nullptr;
  check_cuda(cudaMalloc(&array, bytes));
  arrays_.emplace_back(array, bytes);
  return array;
}

template <class T>
T* DeviceArrays::make_random(size_t count, double low, double high) {
  T* array = static_cast<T*>(allocate(count * sizeof(T)));
  fill<<<2048, 256>>>(array, count, arrays_.size(), low, high);
  return array;
}

float* DeviceArrays::make_floats(size_t count, double low, double high) {
  return make_random<float>(count, low, high);
}
double* DeviceArrays::make_doubles(size_t count, double low, double high) {
  return make_random<double>(count, low, high);
}
int* DeviceArrays::make_ints(size_t count, int upper_bound) {
  return make_random<int>(count, 0, upper_bound);
}
uint8_t* DeviceArrays::make_bytes(size_t count) { return make_random<uint8_t>(count, 0, 256); }

void* DeviceArrays::copy(const void* host, size_t bytes) {
  void* array = allocate(bytes);
  check_cuda(cudaMemcpy(array, host, bytes, cudaMemcpyHostToDevice));
  return array;
}

uint64_t DeviceArrays::compute_checksum() const {
  unsigned long long hash = 0;
  DeviceArrays scratch;
  auto* sum = static_cast<unsigned long long*>(scratch.copy(&hash, sizeof hash));
  for (const auto& [array, bytes] : arrays_)
    hash_words<<<1024, 256>>>(static_cast<uint32_t*>(array), bytes / 4, sum);
  check_cuda(cudaMemcpy(&hash, sum, sizeof hash, cudaMemcpyDeviceToHost));
  return hash;
}

int main(int argc, char** argv) {
  const std::string mode = argc > 1 ? argv[1] : "list";
  for (const auto& cases : {get_core_cases(), get_more_cases(), get_field_cases(), get_cooperative_cases()}) {
    for (const Case& benchmark_case : cases) {
      if (mode == "list") printf("%s %s\n", benchmark_case.name.c_str(), benchmark_case.group.c_str());
      if (argc <= 2 || std::find(argv + 2, argv + argc, benchmark_case.name) == argv + argc) continue;
      if (mode == "host") {
        time_host(benchmark_case);
      } else if (mode == "describe") {
        describe_case(benchmark_case);
      } else {
        run_case(benchmark_case, mode);
      }
    }
  }
}
