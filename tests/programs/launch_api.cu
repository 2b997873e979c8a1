// launch_api offline|gpu: tests gridfit::launch and plan_for. The exit status is the failure count.
#include <cooperative_groups.h>

#include <cuda/stream_ref>
#include <gridfit/gridfit.hpp>
#include <sstream>
#include <thread>
#include <vector>

#include "expect.cuh"

using gridfit::options;
using gridfit::plan_for;

__global__ void count_cells(unsigned long long* count, int w, int h, int d) {
  const int x = blockIdx.x * blockDim.x + threadIdx.x, y = blockIdx.y * blockDim.y + threadIdx.y,
            z = blockIdx.z * blockDim.z + threadIdx.z;
  if (x < w && y < h && z < d) atomicAdd(count, 1);
}

template <class Index>
__global__ void count_strided(unsigned long long* count, Index n) {
  unsigned long long thread_count = 0;
  for (Index i = Index(blockIdx.x) * blockDim.x + threadIdx.x; i < n; i += Index(gridDim.x) * blockDim.x)
    ++thread_count;
  atomicAdd(count, thread_count);
}

__global__ void mark_last(unsigned long long* count, size_t n) {
  if (size_t{blockIdx.x} * blockDim.x + threadIdx.x == n - 1) *count = n;
}

__global__ void use_shared(unsigned long long* count, int words) {
  __shared__ int fixed[16];
  extern __shared__ int dynamic[];
  if (threadIdx.x == 0) fixed[blockIdx.x % 16] = dynamic[words - 1] = 1;
  __syncthreads();
  if (threadIdx.x == 1 && blockIdx.x == 0) atomicAdd(count, dynamic[words - 1] * fixed[0]);
}

__global__ void __launch_bounds__(96) count_cooperatively(unsigned long long* count, int n) {
  for (int i = blockIdx.x * blockDim.x + threadIdx.x; i < n; i += gridDim.x * blockDim.x) atomicAdd(count, 1);
  cooperative_groups::this_grid().sync();
  if (blockIdx.x == 0 && threadIdx.x == 0) *count *= 2;
}

void test_offline_plans() {
  const gridfit::gpu_name h100{"h100"};
  std::ostringstream text;
  text << plan_for(h100, {}, {1920, 1080});
  EXPECT(text.str() == "<<<dim3(60, 135, 1), dim3(32, 8, 1), 0>>>");
  EXPECT(plan_for(h100, {}, 1000) == plan_for({"NVIDIA H100"}, {}, size_t{1000}));
  EXPECT(plan_for(h100, {}, {5, 0}).empty());
  EXPECT(plan_for(h100, {}, 8192).grid.x >= 132);
  EXPECT(plan_for(h100, {}, {10, 60000}).block.x == 16);
  EXPECT(plan_for(h100, {}, 1 << 30, options{}.grid_stride()).grid.x == 132 * 8);
  EXPECT(plan_for({"h20"}, {}, 1 << 30, options{}.grid_stride()).grid.x == 78 * 8);
  EXPECT(plan_for({"t4", 4}, {}, 1 << 30, options{}.grid_stride()).grid.x == 4 * 4);
  EXPECT(plan_for(h100, {156}, 1 << 20, options{}.blocks({512, 384})).block.x == 384);
  EXPECT(plan_for(h100, {32, 0, 200}, 1 << 20).block.x == 128);
  EXPECT(plan_for(h100, {}, 1 << 20, options{}.multiple_of(96)).block.x == 288);
  EXPECT(plan_for(h100, {}, 1 << 20, options{}.powers_of_two().shared_per_thread(2000)).shared_bytes ==
         64 * 2000);
  EXPECT(plan_for(h100, {}, {5000, 70000}, options{}.block_per_row()).grid.x == 70000);
  EXPECT(plan_for(h100, {}, {64, 1000000}).block.y >= 16);
  EXPECT(is_rejected("grid.z is", [&] { (void)plan_for(h100, {}, {225, 4, 65535 * 64 + 1}); }));
  EXPECT(is_rejected("grid-stride", [&] { (void)plan_for(h100, {}, size_t{1} << 42); }));
  EXPECT(is_rejected("state the sizes", [&] { (void)plan_for(h100, {32, 1024}, 1000); }));
  EXPECT(
      is_rejected("resident at once", [&] { (void)plan_for(h100, {}, 1 << 20, options{}.cooperative()); }));
  EXPECT(is_rejected("negative", [&] { (void)plan_for(h100, {}, -1); }));
  EXPECT(is_rejected("nearest names", [&] { (void)plan_for({"h1000"}, {}, 1); }));
  gridfit::launch(count_cells, 0, nullptr, nullptr, 0, 1, 1);  // an empty extent needs no GPU
}

template <class Action>
unsigned long long run_and_read_count(Action action) {
  unsigned long long *count, result = 0;
  cudaMalloc(&count, sizeof result);
  cudaMemcpy(count, &result, sizeof result, cudaMemcpyHostToDevice);
  cudaDeviceSynchronize();
  action(count);
  EXPECT(cudaDeviceSynchronize() == cudaSuccess && cudaGetLastError() == cudaSuccess);
  cudaMemcpy(&result, count, sizeof result, cudaMemcpyDeviceToHost);
  cudaFree(count);
  return result;
}

void test_extent_coverage() {
  for (const auto [w, h, d] : {dim3(1), dim3(0, 5), dim3(257), dim3(33, 32), dim3(1, 700), dim3(3, 1, 9),
                               dim3(225, 4, 65536), dim3(7, 11, 13)}) {
    EXPECT(run_and_read_count([&, w = w, h = h, d = d](auto* count) {
             gridfit::launch(count_cells, {w, h, d}, nullptr, count, w, h, d);
           }) == size_t{w} * h * d);
  }
  const size_t large = (size_t{1} << 32) + 5;
  EXPECT(run_and_read_count([&](auto* count) { gridfit::launch(mark_last, large, nullptr, count, large); }) ==
         large);
  EXPECT(run_and_read_count([&](auto* count) {
           gridfit::launch(count_strided<size_t>, large, options{}.grid_stride(), nullptr, count, large);
         }) == large);
  const int near_limit = 2147400000;
  EXPECT(run_and_read_count([&](auto* count) {
           gridfit::launch(count_strided<int>, near_limit, options{}.grid_stride(), nullptr, count,
                           near_limit);
         }) == near_limit);
  EXPECT(is_rejected("32 bits", [&] { gridfit::launch(count_cells, large, nullptr, nullptr, 1, 1, 1); }));
  EXPECT(
      is_rejected("does not fit", [&] { gridfit::launch(count_cells, 1, nullptr, nullptr, large, 1, 1); }));
}

void test_shared_memory() {
  EXPECT(is_rejected("state the sizes", [] { gridfit::launch(use_shared, 64, nullptr, nullptr, 1); }));
  const auto launch_with_shared = [](unsigned long long* count, int words) {
    gridfit::launch(use_shared, 64,
                    options{}.multiple_of(32).shared_bytes([words](dim3) { return words * sizeof(int); }),
                    cudaStreamPerThread, count, words);
  };
  EXPECT(run_and_read_count([&](auto* count) {
           std::vector<std::thread> threads;
           for (const int words : {49152 / 4, 1, 15000, 2}) {
             threads.emplace_back([=] {
               for (int i = 0; i < 100; ++i) launch_with_shared(count, words);
             });
           }
           for (std::thread& thread : threads) thread.join();
         }) == 400);
}

void test_streams_graphs_and_plans() {
  cudaStream_t stream;
  cudaStreamCreate(&stream);
  EXPECT(run_and_read_count([&](auto* count) {
           cudaGraph_t graph;
           cudaGraphExec_t exec;
           cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal);
           gridfit::launch(count_strided<unsigned>, 1000, cuda::stream_ref{stream}, count, 1000);
           cudaStreamEndCapture(stream, &graph);
           cudaGraphInstantiate(&exec, graph);
           for (int i = 0; i < 2; ++i) cudaGraphLaunch(exec, stream);
         }) == 2000);
  EXPECT(run_and_read_count([&](auto* count) {
           gridfit::launch(count_cooperatively, 3000000, options{}.grid_stride().cooperative(), stream, count,
                           3000000);
         }) == 6000000);

  gridfit::plan custom_plan = plan_for(count_cells, 100);
  custom_plan.grid = 1;
  custom_plan.block = 50;
  EXPECT(run_and_read_count([&](auto* count) {
           gridfit::launch(count_cells, custom_plan, stream, count, 100, 1, 1);
         }) == 50);
  custom_plan.block = {33, 32};
  EXPECT(is_rejected("1056 threads",
                     [&] { gridfit::launch(count_cells, custom_plan, stream, nullptr, 100, 1, 1); }));
}

template <class Options, class = void>
constexpr bool has_public_rules = false;
template <class Options>
constexpr bool has_public_rules<Options, std::void_t<decltype(Options::rules_)>> = true;
static_assert(!has_public_rules<options>);
// Programs built with earlier headers pass this layout to the library.
static_assert(std::is_standard_layout_v<options> && sizeof(options) == 160);

/// Catches through the base class. Returns cudaSuccess unless `action` throws a cuda_error.
template <class Action>
cudaError_t catch_cuda_status(Action action) {
  try {
    action();
  } catch (const gridfit::launch_error& error) {
    if (const auto* failure = dynamic_cast<const gridfit::cuda_error*>(&error)) return failure->status();
  }
  return cudaSuccess;
}

void test_error_classes() {
  EXPECT(is_rejected("extent -7 is negative", [] { (void)gridfit::extent(-7); }));
  EXPECT(is_rejected("threads is 0", [] { options{}.multiple_of(0); }));
  EXPECT(is_rejected("but got 9", [] { options{}.blocks({1, 2, 3, 4, 5, 6, 7, 8, 9}); }));
  EXPECT(is_rejected("4294967296 does not fit in a 32-bit",
                     [] { gridfit::detail::convert_argument<int>(size_t{1} << 32); }));
  EXPECT(catch_cuda_status([] { options{}.multiple_of(0); }) == cudaSuccess);
  EXPECT(catch_cuda_status([] { gridfit::detail::check_cuda(cudaErrorMemoryAllocation); }) ==
         cudaErrorMemoryAllocation);
}

void host_function(int) {}

void test_cuda_failure() {
  EXPECT(catch_cuda_status([] { gridfit::launch(host_function, 1, nullptr, 0); }) != cudaSuccess);
  cudaGetLastError();
}

int main(int, char** argv) {
  if (strcmp(argv[1], "offline") == 0) {
    test_offline_plans();
    test_error_classes();
  } else {
    test_extent_coverage();
    test_shared_memory();
    test_streams_graphs_and_plans();
    test_cuda_failure();
    cudaDeviceReset();
    test_shared_memory();
  }
  return failure_count;
}
