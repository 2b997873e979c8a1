// Programs for tests/driver. They use the driver API, so they run on both a GPU and the fake driver.
// Usage: driver_scenarios FATBIN SCENARIO [KERNEL [OPTION...]]. Each prints what gridfit must not change.
#include <cuda.h>
#include <dlfcn.h>
#include <pthread.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <csignal>
#include <filesystem>
#include <fstream>
#include <functional>
#include <iostream>
#include <map>
#include <sstream>
#include <thread>
#include <vector>

#include "driver_check.hpp"

namespace {

using namespace std::chrono_literals;

constexpr size_t kPaddingCount = 4096;

std::vector<std::string> arguments;
CUcontext context = nullptr;
CUmodule module = nullptr;
CUfunction kernel = nullptr;
int element_count = 0;

bool has_option(const std::string& name) { return std::ranges::contains(arguments, name); }

/// As the CUDA runtime finds it. The fake driver has `newer_name`, which gridfit does not know.
template <class Function>
Function* look_up(const char* name, const char* newer_name = nullptr) {
  void* driver = dlopen("libcuda.so.1", RTLD_NOW);
  const auto get_proc_address =
      reinterpret_cast<decltype(&cuGetProcAddress)>(dlsym(driver, "cuGetProcAddress_v2"));
  void* address = nullptr;
  if (newer_name != nullptr) get_proc_address(newer_name, &address, CUDA_VERSION, 0, nullptr);
  if (address == nullptr) check(get_proc_address(name, &address, CUDA_VERSION, 0, nullptr));
  return reinterpret_cast<Function*>(address);
}

/// Its values are valid indices.
CUdeviceptr create_buffer(size_t count = element_count + kPaddingCount) {
  CUdeviceptr buffer = 0;
  check(has_option("managed") ? cuMemAllocManaged(&buffer, 4 * count, CU_MEM_ATTACH_GLOBAL)
                              : look_up<decltype(cuMemAlloc)>("cuMemAlloc")(&buffer, 4 * count));
  static unsigned seed = 0;
  std::vector<unsigned> values(count);
  if (!has_option("zeros"))
    std::ranges::generate(values, [] { return (++seed * 2654435761U >> 8) % element_count; });
  check(cuMemcpy(buffer, reinterpret_cast<CUdeviceptr>(values.data()), 4 * count));
  check(cuStreamSynchronize(nullptr));
  return buffer;
}

std::vector<unsigned> download(CUdeviceptr buffer, size_t count) {
  std::vector<unsigned> values(count);
  check(cuMemcpy(reinterpret_cast<CUdeviceptr>(values.data()), buffer, 4 * count));
  return values;
}

void print_hash(CUdeviceptr buffer) {
  check(cuCtxSynchronize());
  uint64_t hash = 0;
  for (const unsigned value : download(buffer, element_count)) hash = hash * 1000003 + value;
  std::cout << hash << '\n';
}

CUresult launch(CUdeviceptr out, CUdeviceptr in, CUstream stream = nullptr, unsigned shared_bytes = 0) {
  std::array<void*, 3> pointers{&out, &in, &element_count};
  return cuLaunchKernel(kernel, (element_count + 31) / 32, 1, 1, 32, 1, 1, shared_bytes, stream,
                        pointers.data(), nullptr);
}

CUstream create_stream() {
  CUstream stream = nullptr;
  check(cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING));
  return stream;
}

/// Two launches: from `a` to `b`, and back.
CUgraph capture_graph(CUdeviceptr a, CUdeviceptr b, CUstream stream, bool is_newer = false) {
  CUgraph graph = nullptr;
  check(look_up<decltype(cuStreamBeginCapture)>(
      "cuStreamBeginCapture", is_newer ? "cuStreamBeginRecording" : nullptr)(stream,
                                                                             CU_STREAM_CAPTURE_MODE_GLOBAL));
  check(launch(b, a, stream));
  check(launch(a, b, stream));
  check(look_up<decltype(cuStreamEndCapture)>("cuStreamEndCapture",
                                              is_newer ? "cuStreamEndRecording" : nullptr)(stream, &graph));
  return graph;
}

CUgraphExec instantiate(CUgraph graph) {
  CUgraphExec exec = nullptr;
  check(cuGraphInstantiateWithFlags(&exec, graph, 0));
  return exec;
}

void run_basic() {
  const CUdeviceptr in = create_buffer();
  const CUdeviceptr out = has_option("in_place") ? in : create_buffer();
  CUdeviceptr gain = 0;
  check(cuModuleGetGlobal(&gain, nullptr, module, "__const_gain"));
  if (has_option("gain")) check(cuMemsetD32(gain, 5, 1));
  check(launch(out, in));
  print_hash(out);
  size_t stack_limit = 0;
  check(cuCtxGetLimit(&stack_limit, CU_LIMIT_STACK_SIZE));
  std::cout << "stack limit " << stack_limit << '\n';
}

/// The end of the input is the start of another allocation, if the driver puts any two side by side.
void run_past_the_end() {
  std::vector<CUdeviceptr> buffers(6);
  std::ranges::generate(buffers, [] { return create_buffer(element_count); });
  const uint64_t bytes = uint64_t{4} * element_count;
  const auto adjacent = std::ranges::find_if(
      buffers, [&](CUdeviceptr buffer) { return std::ranges::contains(buffers, buffer + bytes); });
  const CUdeviceptr in = adjacent != buffers.end() ? *adjacent : buffers[0];
  const CUdeviceptr out = has_option("in_place") ? in : create_buffer();
  check(cuMemsetD32(in, 1, element_count));
  check(launch(out, in + bytes));
  print_hash(out);
}

void run_graph_on_two_streams() {
  const std::array buffers{create_buffer(), create_buffer()};
  const std::array streams{create_stream(), create_stream()};
  CUgraphExec exec = instantiate(capture_graph(buffers[0], buffers[1], streams[0]));
  for (CUstream stream : streams) check(cuGraphLaunch(exec, stream));
  print_hash(buffers[0]);
}

void run_graph_updates() {
  const std::array buffers{create_buffer(), create_buffer(), create_buffer()};
  CUstream stream = create_stream();
  CUgraph graph = capture_graph(buffers[0], buffers[1], stream);
  CUgraphExec exec = instantiate(graph);
  std::array<CUgraphNode, 2> nodes{};
  size_t node_count = nodes.size();
  check(cuGraphGetNodes(graph, nodes.data(), &node_count));
  const auto update_and_launch = [&](CUdeviceptr a, CUdeviceptr b) {
    CUgraphExecUpdateResultInfo result{};
    check(cuGraphExecUpdate(exec, capture_graph(a, b, stream), &result));
    check(cuGraphLaunch(exec, stream));
    std::ranges::for_each(buffers, print_hash);
  };
  if (has_option("disabled_node")) check(cuGraphNodeSetEnabled(exec, nodes[0], 0));
  update_and_launch(buffers[0], buffers[1]);
  update_and_launch(buffers[2], buffers[2]);
  update_and_launch(buffers[0] + 4, buffers[2]);
  CUDA_KERNEL_NODE_PARAMS parameters{};
  check(cuGraphKernelNodeGetParams(nodes[0], &parameters));
  std::cout << (parameters.func == kernel) << ' ' << parameters.blockDimX << '\n';
  check(cuGraphExecKernelNodeSetParams(exec, nodes[0], &parameters));
  check(cuGraphLaunch(exec, stream));
  std::ranges::for_each(buffers, print_hash);
}

void run_newer_capture() {
  const std::array buffers{create_buffer(), create_buffer()};
  CUstream stream = create_stream();
  check(cuGraphLaunch(instantiate(capture_graph(buffers[0], buffers[1], stream, true)), stream));
  print_hash(buffers[0]);
}

/// A launch must not wait for work on another stream.
void run_beside_pending_work() {
  const std::array buffers{create_buffer(), create_buffer(),
                           create_buffer(static_cast<size_t>(element_count) * 64)};
  CUstream busy = create_stream();
  CUevent done = nullptr;
  check(cuEventCreate(&done, 0));
  for (int i = 0; i < 500; ++i)
    check(cuMemsetD8Async(buffers[2], 1, static_cast<size_t>(element_count) * 256, busy));
  check(cuEventRecord(done, busy));
  check(launch(buffers[0], buffers[1], create_stream()));
  std::cout << "pending " << (cuEventQuery(done) == CUDA_ERROR_NOT_READY) << '\n';
  print_hash(buffers[0]);
}

void run_shared_limit() {
  const std::array buffers{create_buffer(), create_buffer()};
  for (const int limit : {60'000, 1000}) {
    check(cuFuncSetAttribute(kernel, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, limit));
    std::cout << launch(buffers[0], buffers[1], nullptr, 60'000) << '\n';
  }
}

void run_allocation_loop() {
  const CUdeviceptr out = create_buffer();
  for (int step = 0; step < 25; ++step) {
    const CUdeviceptr in = create_buffer();
    check(launch(out, in));
    if (!has_option("keep")) check(cuMemFree(in));
  }
  print_hash(out);
}

/// The costliest kernel comes last.
void run_many_kernels() {
  const std::array buffers{create_buffer(), create_buffer()};
  for (int step = 0; step < 4; ++step) {
    for (const char* name : {"advance", "advance", "add_next_row", "copy_guarded", "subtract_floats",
                             "gather", "apply_gain", "count_in_local_array"}) {
      check(cuModuleGetFunction(&kernel, module, name));
      check(launch(buffers[0], buffers[1]));
    }
    print_hash(buffers[0]);
  }
}

void run_with_sigchld_handler() {
  signal(SIGCHLD, [](int) { _exit(5); });
  run_basic();
  std::cout << "children " << (waitpid(-1, nullptr, WNOHANG) != -1) << '\n';
}

void run_on_small_stack() {
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  pthread_attr_setstacksize(&attributes, 64 << 10);
  pthread_t thread{};
  const auto run_thread = [](void*) -> void* {
    check(cuCtxSetCurrent(context));
    run_basic();
    return nullptr;
  };
  if (pthread_create(&thread, &attributes, run_thread, nullptr) != 0) _exit(8);
  pthread_join(thread, nullptr);
}

/// Calls `action` on another thread every few milliseconds, until a launch has returned.
void repeat_during_launch(CUdeviceptr out, const std::function<void()>& action) {
  const CUdeviceptr in = create_buffer();
  const std::jthread thread([&](const std::stop_token& stop) {
    check(cuCtxSetCurrent(context));
    for (; !stop.stop_requested(); std::this_thread::sleep_for(5ms)) action();
  });
  check(launch(out, in));
}

/// Restoring the output buffer after a replay would erase these stores.
void run_concurrent_stores() {
  const CUdeviceptr out = create_buffer();
  const CUdeviceptr padding = out + uint64_t{4} * element_count;
  auto* const store_words = look_up<decltype(cuMemsetD32)>("cuMemsetD32", "cuMemStoreWords");
  size_t store_count = 0;
  repeat_during_launch(out, [&] {
    if (store_count < kPaddingCount) check(store_words(padding + 4 * store_count++, ~0U, 1));
  });
  print_hash(out);
  if (store_count > 0) std::cerr << store_count << " stores\n";
  const std::vector<unsigned> stored = download(padding, std::max<size_t>(store_count, 1));
  std::cout << "lost " << store_count - std::ranges::count(stored, ~0U) << '\n';
}

void run_concurrent_forks() {
  const CUdeviceptr out = create_buffer();
  repeat_during_launch(out, [&] {
    const pid_t child = fork();
    if (child == 0) {
      alarm(10);
      cuMemsetD32(out, 0, 1);
      _exit(0);
    }
    int status = 0;
    if (waitpid(child, &status, 0) != child || status != 0) _exit(7);
    std::this_thread::sleep_for(100ms);
  });
  print_hash(out);
}

/// The test's ptxas creates the file "searching".
void run_until_search(const std::function<void()>& interrupt) {
  std::thread([interrupt] {
    while (!std::filesystem::exists("searching")) std::this_thread::sleep_for(1ms);
    interrupt();
  }).detach();
  // The launch may fail, as the driver shuts down when the other thread exits.
  launch(create_buffer(), create_buffer());
  pause();
}

void exit_normally(int /*signal*/ = 0) { exit(3); }

void kill_all() {
  kill(getppid(), SIGKILL);
  kill(getpid(), SIGKILL);
}

}  // namespace

int main(int argument_count, char** argument_values) {
  arguments.assign(argument_values, argument_values + argument_count);
  check(cuInit(0));
  check(cuDevicePrimaryCtxRetain(&context, 0));
  check(cuCtxSetCurrent(context));
  int sm_count = 0;
  check(cuDeviceGetAttribute(&sm_count, CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, 0));
  element_count = (sm_count == 1 ? 1 << 10 : 1 << 22) + (has_option("odd_size") ? 37 : 0);
  std::ostringstream image;
  image << std::ifstream(arguments.at(1)).rdbuf();
  check(cuModuleLoadData(&module, image.str().c_str()));
  check(cuModuleGetFunction(&kernel, module, arguments.size() > 3 ? arguments[3].c_str() : "advance"));
  if (has_option("exit_handler")) signal(SIGINT, exit_normally);

  const std::map<std::string, std::function<void()>> scenarios{
      {"basic", run_basic},
      {"past_the_end", run_past_the_end},
      {"graph_on_two_streams", run_graph_on_two_streams},
      {"graph_updates", run_graph_updates},
      {"newer_capture", run_newer_capture},
      {"pending_work", run_beside_pending_work},
      {"shared_limit", run_shared_limit},
      {"allocation_loop", run_allocation_loop},
      {"many_kernels", run_many_kernels},
      {"sigchld", run_with_sigchld_handler},
      {"small_stack", run_on_small_stack},
      {"concurrent_stores", run_concurrent_stores},
      {"concurrent_forks", run_concurrent_forks},
      {"exit", [] { run_until_search([] { exit_normally(); }); }},
      {"sigint", [] { run_until_search([] { kill(getpid(), SIGINT); }); }},
      {"sigkill", [] { run_until_search(kill_all); }}};
  scenarios.at(arguments.at(2))();
}
