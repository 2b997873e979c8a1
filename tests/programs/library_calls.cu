// Runs of launches through the CUDA runtime, with other work between them.
// Usage: library_calls SCENARIO. Each prints what gridfit must not change.
#include <cublas_v2.h>
#include <dlfcn.h>
#include <thrust/device_vector.h>
#include <thrust/sort.h>
#include <unistd.h>

#include <cstdio>
#include <map>
#include <string>
#include <vector>

constexpr int kCount = 4096;

struct Coefficients {
  char shift;
  double unused;
  unsigned factor;
};

__global__ void scramble(unsigned* values, Coefficients coefficients, int count) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < count) values[i] = (values[i] * coefficients.factor + i + coefficients.shift) % 1021;
}

__device__ unsigned launch_count = 0;
__global__ void count_launch() { ++launch_count; }

__global__ void wait_for_host(volatile int* flag) {
  while (*flag == 0) continue;
}

void check(int status) {
  if (status == 0) return;
  std::fprintf(stderr, "error %d\n", status);
  std::exit(9);
}

/// The result depends on the order of the launches, whose arguments and grids all differ.
void launch_run(unsigned* values, cudaStream_t stream = nullptr) {
  for (int step = 0; step < 150; ++step) {
    const int count = kCount - 17 * step;
    scramble<<<(count + 127) / 128, 128, 0, stream>>>(values, {static_cast<char>(step % 7), 0, 2U * step + 3},
                                                      count);
    count_launch<<<1, 1, 0, stream>>>();
  }
  check(cudaGetLastError());
}

void print_values(const unsigned* values, size_t count = kCount) {
  std::vector<unsigned> host(count);
  check(cudaMemcpy(host.data(), values, count * sizeof(unsigned), cudaMemcpyDeviceToHost));
  uint64_t hash = 0;
  for (const unsigned value : host) hash = hash * 1000003 + value;
  unsigned total = 0;
  check(cudaMemcpyFromSymbol(&total, launch_count, sizeof total));
  std::printf("%lu %u\n", hash, total);
}

void run_with_thrust() {
  thrust::device_vector<unsigned> values(size_t{3} << 20, 1);
  for (int round = 0; round < 4; ++round) {
    launch_run(values.data().get());
    thrust::sort(values.begin(), values.begin() + kCount);
    launch_run(values.data().get());
    std::printf("%u\n", thrust::reduce(values.begin(), values.end()));
    for (int i = 0; i < 4; ++i) {
      thrust::device_vector<unsigned> temporary(values.begin(), values.begin() + kCount);
      thrust::copy(temporary.rbegin(), temporary.rend(), values.begin());
    }
    print_values(values.data().get(), values.size());
  }
}

/// cuBLAS is opened after the first run, which may therefore be batched whatever cuBLAS does as it loads.
void run_with_cublas() {
  thrust::device_vector<unsigned> values(kCount, 1);
  unsigned* data = values.data().get();
  launch_run(data);
  void* library = dlopen(("libcublas.so." + std::to_string(CUBLAS_VER_MAJOR)).c_str(), RTLD_NOW);
  check(library == nullptr);
  cublasHandle_t handle = nullptr;
  check(reinterpret_cast<decltype(&cublasCreate_v2)>(dlsym(library, "cublasCreate_v2"))(&handle));
  const auto swap_vectors = reinterpret_cast<decltype(&cublasSswap_v2)>(dlsym(library, "cublasSswap_v2"));
  const auto multiply_matrices =
      reinterpret_cast<decltype(&cublasSgemm_v2)>(dlsym(library, "cublasSgemm_v2"));
  const thrust::device_vector<float> twos(32 * 32, 2);
  const float one = 1, zero = 0;
  auto* floats = reinterpret_cast<float*>(data);
  for (int round = 0; round < 4; ++round) {
    launch_run(data);
    check(swap_vectors(handle, kCount / 2, floats, 1, floats + kCount / 2, 1));
    launch_run(data);
    check(multiply_matrices(handle, CUBLAS_OP_N, CUBLAS_OP_N, 32, 32, 32, &one, twos.data().get(), 32,
                            twos.data().get(), 32, &zero, floats, 32));
  }
  launch_run(data);
  print_values(data);
}

/// If building a graph or staging a copy waited for the whole GPU, this would never end.
void run_beside_waiting_kernel() {
  alarm(60);
  thrust::device_vector<unsigned> values(size_t{3} << 20, 1);
  std::vector<unsigned> host(values.size());
  int* flag = nullptr;
  check(cudaHostAlloc(&flag, sizeof *flag, cudaHostAllocMapped));
  cudaStream_t waiting = nullptr, working = nullptr;
  for (cudaStream_t* stream : {&waiting, &working})
    check(cudaStreamCreateWithFlags(stream, cudaStreamNonBlocking));
  // Loading a kernel waits for the GPU, so each is launched once first.
  *flag = 1;
  wait_for_host<<<1, 1>>>(flag);
  scramble<<<1, 128>>>(values.data().get(), {0, 0, 1}, 1);
  count_launch<<<1, 1>>>();
  check(cudaDeviceSynchronize());
  *flag = 0;
  wait_for_host<<<1, 1, 0, waiting>>>(flag);
  launch_run(values.data().get(), working);
  check(cudaMemcpyAsync(host.data(), values.data().get(), host.size() * sizeof(unsigned),
                        cudaMemcpyDeviceToHost, working));
  check(cudaStreamSynchronize(working));
  *static_cast<volatile int*>(flag) = 1;
  check(cudaDeviceSynchronize());
  std::printf("%u\n", host[5]);
  print_values(values.data().get());
}

int main(int /*argument_count*/, char** arguments) {
  const std::map<std::string, void (*)()> scenarios{{"thrust", run_with_thrust},
                                                    {"cublas", run_with_cublas},
                                                    {"waiting_kernel", run_beside_waiting_kernel}};
  scenarios.at(arguments[1])();
}
