// Programs for the tests of batched launches, staged copies and kept allocations.
// Usage: call_scenarios FATBIN SCENARIO [SEED [OPTION...]]. Each prints what gridfit must not change.
#include <dlfcn.h>
#include <sched.h>
#include <sys/wait.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <fstream>
#include <functional>
#include <map>
#include <random>
#include <span>
#include <sstream>
#include <thread>
#include <utility>
#include <vector>

#include "driver_check.hpp"

namespace {

constexpr int kElementCount = 48;
constexpr size_t kBufferBytes = 4 * kElementCount;
constexpr size_t kLargeBytes = size_t{18} << 20;

std::vector<std::string> arguments;
std::mt19937 generator;
CUcontext context = nullptr;
std::array<CUfunction, 3> kernels{};
std::array<CUdeviceptr, 3> buffers{};
CUstream current_stream = nullptr;

bool has_option(const std::string& name) { return std::ranges::contains(arguments, name); }
size_t draw_below(size_t limit) { return generator() % limit; }

void* look_up(const char* name) {
  static const auto get_proc_address = reinterpret_cast<decltype(&cuGetProcAddress)>(
      dlsym(dlopen("libcuda.so.1", RTLD_NOW), "cuGetProcAddress_v2"));
  void* address = nullptr;
  // CUDA 13 has another cuCtxSynchronize.
  check(get_proc_address(name, &address, 12050, 0, nullptr));
  return address;
}

/// The function that the program links to or, with "lookup", the one that the CUDA runtime would use.
#define DRIVER(name) \
  (has_option("lookup") ? reinterpret_cast<decltype(&name)>(look_up(#name)) : &name)  // NOLINT

CUdeviceptr to_address(const void* pointer) { return reinterpret_cast<CUdeviceptr>(pointer); }

uint64_t hash_bytes(std::span<const char> bytes) {
  return std::hash<std::string_view>()({bytes.data(), bytes.size()});
}

CUdeviceptr allocate_buffer(size_t byte_count) {
  CUdeviceptr buffer = 0;
  check(DRIVER(cuMemAlloc)(&buffer, byte_count));
  return buffer;
}

unsigned* allocate_pinned(size_t byte_count = kBufferBytes) {
  void* pinned = nullptr;
  check(DRIVER(cuMemHostAlloc)(&pinned, byte_count, CU_MEMHOSTALLOC_DEVICEMAP));
  return static_cast<unsigned*>(std::memset(pinned, 0, byte_count));
}

CUstream create_stream(unsigned flags) {
  CUstream stream = nullptr;
  check(DRIVER(cuStreamCreate)(&stream, flags));
  return stream;
}

void print_buffer(CUdeviceptr buffer, size_t byte_count = kBufferBytes) {
  std::vector<char> bytes(byte_count);
  check(DRIVER(cuMemcpyAsync)(to_address(bytes.data()), buffer, byte_count, current_stream));
  check(DRIVER(cuStreamSynchronize)(current_stream));
  std::cout << hash_bytes(bytes) << '\n';
}

void print_buffers() {
  for (const CUdeviceptr buffer : buffers) print_buffer(buffer);
}

struct Launch {
  CUfunction kernel = kernels[0];
  CUdeviceptr out = buffers[0];
  CUdeviceptr in = out;
  int count = kElementCount;
  unsigned block = 16;
  unsigned grid = (count + block - 1) / block;
  unsigned shared_bytes = 0;
};

CUresult launch_kernel(Launch launch) {
  static auto* const call = DRIVER(cuLaunchKernel);
  std::array<void*, 3> pointers{&launch.out, &launch.in, &launch.count};
  return call(launch.kernel, launch.grid, 1, 1, launch.block, 1, 1, launch.shared_bytes, current_stream,
              pointers.data(), nullptr);
}

/// By default, two batches go out and some launches stay queued.
void repeat_launch(const Launch& launch = {}, int launch_count = 150) {
  for (int i = 0; i < launch_count; ++i) check(launch_kernel(launch));
}

/// The second element of a zeroed buffer after `repeat_launch`.
unsigned get_expected_element(int launch_count = 150) {
  unsigned value = 0;
  for (int i = 0; i < launch_count; ++i) value = value * 3 + 1;
  return value;
}

void start_context() {
  check(DRIVER(cuDevicePrimaryCtxRetain)(&context, 0));
  check(cuCtxSetCurrent(context));
  std::ostringstream image;
  image << std::ifstream(arguments.at(1)).rdbuf();
  CUmodule module = nullptr;
  check(DRIVER(cuModuleLoadData)(&module, image.str().c_str()));
  const std::array names{"advance", "apply_gain", "copy_guarded"};
  for (size_t i = 0; i < kernels.size(); ++i) {
    check(DRIVER(cuModuleGetFunction)(&kernels[i], module, names[i]));
    buffers[i] = allocate_buffer(kBufferBytes);
    check(DRIVER(cuMemsetD8Async)(buffers[i], i, kBufferBytes, nullptr));
  }
}

/// Kernels in turn, with pointers, scalars and grids that change, and now and then an illegal launch.
void launch_random_run() {
  const size_t period = 1 + draw_below(kernels.size());
  const size_t launch_count = draw_below(3) == 0 ? draw_below(20) : draw_below(500);
  const unsigned shared_bytes = draw_below(4) == 0 ? 2000 : 0;
  for (size_t i = 0; i < launch_count; ++i) {
    Launch launch{kernels[i % period], buffers[draw_below(3)], buffers[draw_below(3)],
                  1 + static_cast<int>(draw_below(kElementCount))};
    launch.shared_bytes = shared_bytes;
    const size_t mistake = draw_below(1500);
    if (mistake == 0) launch.grid = 0;
    if (mistake == 1) launch.block = 2048;
    if (mistake == 2) launch.shared_bytes = 1 << 20;
    if (const CUresult status = launch_kernel(launch); status != CUDA_SUCCESS)
      std::cout << "launch " << i << ": " << status << '\n';
  }
}

/// The default stream and a blocking one are ordered implicitly.
void switch_stream() {
  static const std::array<CUstream, 3> kStreams{nullptr, create_stream(0),
                                                create_stream(CU_STREAM_NON_BLOCKING)};
  CUstream previous = std::exchange(current_stream, kStreams[draw_below(kStreams.size())]);
  if (previous != kStreams[2] && current_stream != kStreams[2]) return;
  CUevent event = nullptr;
  check(DRIVER(cuEventCreate)(&event, CU_EVENT_DISABLE_TIMING));
  check(DRIVER(cuEventRecord)(event, previous));
  check(DRIVER(cuStreamWaitEvent)(current_stream, event, 0));
  check(DRIVER(cuEventDestroy)(event));
}

/// Launches write the large buffer before and between its copies.
void copy_large_buffer() {
  static const CUdeviceptr large = allocate_buffer(kLargeBytes);
  const size_t byte_count = (size_t{1} << 20) + draw_below(kLargeBytes - (size_t{2} << 20));
  const CUdeviceptr device = large + 4 * draw_below(1000);
  std::vector<char> storage(byte_count + 64, 7);
  const std::span host = std::span(storage).subspan(draw_below(64), byte_count);
  for (size_t i = 0; i < byte_count; i += 509) host[i] = static_cast<char>(generator());
  const bool is_blocking = current_stream == nullptr && draw_below(2) == 0;
  repeat_launch({.out = device, .in = buffers[0]}, 20);
  check(is_blocking ? DRIVER(cuMemcpyHtoD)(device, host.data(), byte_count)
                    : DRIVER(cuMemcpyAsync)(device, to_address(host.data()), byte_count, current_stream));
  if (!is_blocking) check(DRIVER(cuStreamSynchronize)(current_stream));
  std::ranges::fill(host, 0);
  repeat_launch({.out = device + (byte_count - kBufferBytes) / 4 * 4, .in = device}, 20);
  check(is_blocking ? DRIVER(cuMemcpyDtoH)(host.data(), device, byte_count)
                    : DRIVER(cuMemcpyAsync)(to_address(host.data()), device, byte_count, current_stream));
  if (!is_blocking) check(DRIVER(cuStreamSynchronize)(current_stream));
  std::cout << hash_bytes(storage) << '\n';
}

/// Only the frees wait for the launches.
void use_temporaries(size_t step_count, size_t byte_count = kBufferBytes) {
  static unsigned* const result = allocate_pinned();
  for (size_t step = 0; step < step_count; ++step) {
    const std::array temporaries{allocate_buffer(byte_count), allocate_buffer(byte_count)};
    check(launch_kernel({.out = temporaries[0], .in = buffers[0]}));
    check(launch_kernel({.out = temporaries[1], .in = temporaries[0]}));
    check(launch_kernel({.out = buffers[0], .in = temporaries[1]}));
    check(launch_kernel({.out = to_address(result), .in = temporaries[0]}));
    for (const CUdeviceptr temporary : temporaries) check(DRIVER(cuMemFree)(temporary));
    std::cout << result[1] << '\n';
  }
}

void read_in_host_function() {
  static unsigned* const values = allocate_pinned();
  repeat_launch({.out = to_address(values)}, 30);
  check(DRIVER(cuLaunchHostFunc)(current_stream, [](void*) { values[2] ^= values[1]; }, nullptr));
  repeat_launch({.out = buffers[1], .in = to_address(values)}, 30);
}

void replay_captured_launches() {
  if (current_stream == nullptr) return;
  CUgraph graph = nullptr;
  CUgraphExec executable = nullptr;
  check(DRIVER(cuStreamBeginCapture)(current_stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
  repeat_launch({}, 90);
  check(DRIVER(cuStreamEndCapture)(current_stream, &graph));
  check(DRIVER(cuGraphInstantiateWithFlags)(&executable, graph, 0));
  for (int i = 0; i < 2; ++i) {
    launch_random_run();
    check(DRIVER(cuGraphLaunch)(executable, current_stream));
  }
}

void run_on_other_thread(void (*action)()) {
  std::thread([=] {
    check(cuCtxSetCurrent(context));
    action();
  }).join();
}

void run_random_calls() {
  const std::vector<std::function<void()>> actions{
      switch_stream,
      switch_stream,
      print_buffers,
      copy_large_buffer,
      read_in_host_function,
      replay_captured_launches,
      [] { use_temporaries(2 + draw_below(8), kBufferBytes << draw_below(3)); },
      [] {
        check(DRIVER(cuMemsetD8Async)(buffers[draw_below(3)], 5, 4 * (1 + draw_below(8)), current_stream));
      },
      [] {
        check(DRIVER(cuFuncSetAttribute)(kernels[draw_below(3)],
                                         CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES,
                                         draw_below(3) == 0 ? 1000 : 4000));
      },
      [] { has_option("threads") ? run_on_other_thread(print_buffers) : print_buffers(); },
      [] { has_option("threads") ? run_on_other_thread(launch_random_run) : launch_random_run(); }};
  for (int round = 0; round < 3; ++round) {
    std::vector<std::function<void()>> shuffled = actions;
    std::ranges::shuffle(shuffled, generator);
    for (const std::function<void()>& action : shuffled) {
      if (draw_below(3) > 0) launch_random_run();
      action();
    }
  }
  print_buffers();
}

/// Each thread has its own stream and memory, and they all call at once.
void run_concurrent_threads() {
  std::array<uint64_t, 3> hashes{};
  std::vector<std::jthread> threads;
  for (uint64_t& hash : hashes) {
    threads.emplace_back([&hash] {
      check(cuCtxSetCurrent(context));
      CUstream stream = create_stream(CU_STREAM_NON_BLOCKING);
      std::vector<char> host(size_t{5} << 20, 1);
      CUdeviceptr device = allocate_buffer(host.size());
      int count = kElementCount;
      std::array<void*, 3> pointers{&device, &device, &count};
      for (int round = 0; round < 6; ++round) {
        check(cuMemcpyAsync(device, to_address(host.data()), host.size(), stream));
        for (int i = 0; i < 300; ++i)
          check(cuLaunchKernel(kernels[0], 3, 1, 1, 16, 1, 1, 0, stream, pointers.data(), nullptr));
        check(cuMemcpyAsync(to_address(host.data()), device, host.size(), stream));
        check(cuStreamSynchronize(stream));
      }
      hash = hash_bytes(host);
    });
  }
  threads.clear();
  for (const uint64_t hash : hashes) std::cout << hash << '\n';
}

void run_launch_loop() {
  if (has_option("per_thread")) current_stream = CU_STREAM_PER_THREAD;
  repeat_launch({}, 1000);
  print_buffers();
}

void run_large_launches() {
  int sm_count = 0;
  check(cuDeviceGetAttribute(&sm_count, CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, 0));
  const int count = sm_count == 1 ? 1 << 10 : 1 << 22;
  const size_t byte_count = 4 * static_cast<size_t>(count);
  std::array pair{allocate_buffer(byte_count), allocate_buffer(byte_count)};
  check(cuMemsetD8Async(pair[1], 1, byte_count, nullptr));
  for (int i = 0; i < 210; ++i) check(launch_kernel({kernels[0], pair[i % 2], pair[1 - i % 2], count, 32}));
  print_buffer(pair[1], byte_count);
}

void run_polling() {
  alarm(60);
  volatile unsigned* values = allocate_pinned();
  repeat_launch({.out = reinterpret_cast<CUdeviceptr>(values)});
  while (values[1] != get_expected_element()) continue;
  std::cout << "arrived\n";
}

/// The handler is registered first, so it runs after gridfit's.
void run_exit() {
  static unsigned* const values = allocate_pinned();
  std::atexit([] { std::cout << (values[1] == get_expected_element()) << '\n'; });
  repeat_launch({.out = to_address(values)});
}

void run_fork() {
  repeat_launch();
  const pid_t child = fork();
  if (child == 0) {
    alarm(60);
    launch_kernel({});
    std::exit(0);
  }
  int status = -1;
  waitpid(child, &status, 0);
  std::cout << status << '\n';
  print_buffers();
}

void run_fault() {
  repeat_launch();
  for (int i = 0; i < 150; ++i) launch_kernel({.out = 256});
  std::cout << cuCtxSynchronize() << ' ' << cuMemFree(buffers[0]) << '\n';
}

void run_context_reset() {
  for (int round = 0; round < 2; ++round) {
    const CUdeviceptr large = allocate_buffer(kLargeBytes);
    check(cuMemsetD8Async(large, round, kLargeBytes, nullptr));
    repeat_launch({.out = large}, 300);
    print_buffer(large, kLargeBytes);
    for (int step = 0; step < 4; ++step) check(cuMemFree(allocate_buffer(kBufferBytes)));
    if (round == 1) repeat_launch();
    check(cuDevicePrimaryCtxReset(0));
    start_context();
  }
  print_buffers();
}

/// Waits for the launches through a function that gridfit cannot hook.
void run_unseen_call() {
  using Wait = CUresult (*)();
  const auto find_wait = [] {
    if (has_option("next")) return reinterpret_cast<Wait>(dlsym(RTLD_NEXT, "cuCtxSynchronize"));
    const void* table = nullptr;
    const CUuuid id{{1, 2, 3}};
    check(DRIVER(cuGetExportTable)(&table, &id));
    return *static_cast<const Wait*>(table);
  };
  unsigned* values = allocate_pinned();
  repeat_launch({.out = to_address(values)});
  const Wait wait = find_wait();
  repeat_launch({.out = to_address(values)});
  check(wait());
  std::cout << (values[1] == get_expected_element(300)) << '\n';
}

void run_newer_function() {
  repeat_launch();
  check(reinterpret_cast<decltype(&cuMemsetD32)>(look_up("cuMemStoreWords"))(buffers[0], 9, kElementCount));
  print_buffers();
}

void run_allocation_loop() { use_temporaries(40); }

/// Leaves a block that could be kept, and returns its address.
CUdeviceptr free_repeatedly(size_t byte_count) {
  CUdeviceptr block = 0;
  for (int step = 0; step < 3; ++step) check(DRIVER(cuMemFree)(block = allocate_buffer(byte_count)));
  return block;
}

void run_freed_block_queries() {
  unsigned value = 0;
  const CUdeviceptr freed = free_repeatedly(kLargeBytes);
  std::cout << DRIVER(cuMemFree)(freed) << '\n';
  std::cout << DRIVER(cuMemcpyDtoH)(&value, free_repeatedly(kLargeBytes), sizeof value) << '\n';
  const CUdeviceptr queried = free_repeatedly(kLargeBytes);
  std::cout << DRIVER(cuPointerGetAttribute)(&value, CU_POINTER_ATTRIBUTE_MEMORY_TYPE, queried) << '\n';
}

void run_full_memory() {
  size_t free_bytes = 0;
  size_t total_bytes = 0;
  free_repeatedly(kLargeBytes);
  check(DRIVER(cuMemGetInfo)(&free_bytes, &total_bytes));
  std::cout << free_bytes << '\n';
  free_repeatedly(kLargeBytes);
  allocate_buffer(free_bytes);
}

void run_copy_loop() {
  for (int i = 0; i < 6; ++i) copy_large_buffer();
}

/// None of these copies may be staged.
void run_other_copies() {
  const CUdeviceptr device = allocate_buffer(kLargeBytes);
  std::vector<char> host(kLargeBytes + 1, 3);
  std::cout << cuMemcpyHtoD(device, host.data(), host.size()) << '\n';
  std::cout << cuMemcpyDtoH(host.data(), device + 1, kLargeBytes) << '\n';
  check(cuMemcpyHtoD(device, allocate_pinned(kLargeBytes), kLargeBytes));
  check(cuMemcpy(allocate_buffer(kLargeBytes), device, kLargeBytes));
  check(cuMemcpyHtoD(device, host.data(), 4096));
  print_buffer(device, 8192);
}

void run_lookups() {
  for (const char* name : {"cuStreamSynchronize", "cuEventRecord", "cuMemsetD8Async"}) {
    Dl_info library{};
    dladdr(look_up(name), &library);
    std::cout << std::string_view(library.dli_fname).contains("libcuda") << '\n';
  }
}

}  // namespace

int main(int argument_count, char** argument_values) {
  arguments.assign(argument_values, argument_values + argument_count);
  if (arguments.size() > 3) generator.seed(std::stoul(arguments[3]));
  if (has_option("one_core")) {
    cpu_set_t cores{};
    CPU_SET(sched_getcpu(), &cores);
    if (sched_setaffinity(0, sizeof cores, &cores) != 0) return 8;
  }
  check(cuInit(0));
  start_context();
  const std::map<std::string, void (*)()> scenarios{{"random", run_random_calls},
                                                    {"concurrent_threads", run_concurrent_threads},
                                                    {"launch_loop", run_launch_loop},
                                                    {"large_launches", run_large_launches},
                                                    {"polling", run_polling},
                                                    {"exit", run_exit},
                                                    {"fork", run_fork},
                                                    {"fault", run_fault},
                                                    {"context_reset", run_context_reset},
                                                    {"unseen_call", run_unseen_call},
                                                    {"newer_function", run_newer_function},
                                                    {"allocation_loop", run_allocation_loop},
                                                    {"freed_block_queries", run_freed_block_queries},
                                                    {"full_memory", run_full_memory},
                                                    {"copy_loop", run_copy_loop},
                                                    {"other_copies", run_other_copies},
                                                    {"lookups", run_lookups}};
  scenarios.at(arguments.at(2))();
}
