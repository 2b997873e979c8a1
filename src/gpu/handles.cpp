#include "gpu/handles.hpp"

#include <mutex>

namespace gridfit::gpu {

Stream make_stream() {
  CUstream stream = nullptr;
  check(get_driver().cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING), "create a stream");
  return {stream, get_driver().cuStreamDestroy};
}

Event make_event(unsigned flags) {
  CUevent event = nullptr;
  check(get_driver().cuEventCreate(&event, flags), "create an event");
  return {event, get_driver().cuEventDestroy};
}

Module load_module(const void* image) {
  CUmodule module = nullptr;
  check(get_driver().cuModuleLoadData(&module, image), "load machine code");
  return {module, get_driver().cuModuleUnload};
}

CUfunction find_function(const Module& module, const char* name) {
  CUfunction function = nullptr;
  check(get_driver().cuModuleGetFunction(&function, module.get(), name), "find a kernel");
  return function;
}

int get_attribute(CUfunction function, CUfunction_attribute which) {
  int value = 0;
  check(get_driver().cuFuncGetAttribute(&value, which, function), "query a kernel");
  return value;
}

double get_elapsed_us(const Event& start, const Event& stop) {
  float milliseconds = 0;
  check(get_driver().elapsed_time(&milliseconds, start.get(), stop.get()), "read a timing");
  return 1e3 * milliseconds;
}

CUresult launch(CUfunction function, const Shape& shape, uint64_t shared_bytes, CUstream stream,
                void** arguments) {
  const auto narrow = [](uint64_t value) { return static_cast<unsigned>(value); };
  return get_driver().cuLaunchKernel(
      function, narrow(shape.grid[0]), narrow(shape.grid[1]), narrow(shape.grid[2]), narrow(shape.block[0]),
      narrow(shape.block[1]), narrow(shape.block[2]), narrow(shared_bytes), stream, arguments, nullptr);
}

CUcontext get_current_context() {
  CUcontext context = nullptr;
  return get_driver().cuCtxGetCurrent(&context) == CUDA_SUCCESS ? context : nullptr;
}

unsigned long long get_context_id(CUcontext context) {
  unsigned long long id = 0;
  check(get_driver().cuCtxGetId(context, &id), "identify the context");
  return id;
}

ContextScope::ContextScope(CUcontext context) : is_changed_(context != previous_) {
  if (is_changed_) get_driver().cuCtxSetCurrent(context);
}

ContextScope::~ContextScope() {
  if (is_changed_) get_driver().cuCtxSetCurrent(previous_);
}

Memory::Memory(uint64_t bytes, Residence residence) {
  const std::string action = format_text("allocate {} MiB", ceil_div(bytes, 1 << 20));
  if (residence == Residence::host) {
    void* start = nullptr;
    check(get_driver().cuMemHostAlloc(&start, bytes, CU_MEMHOSTALLOC_DEVICEMAP), action);
    start_ = {start, get_driver().cuMemFreeHost};
    return;
  }
  CUdeviceptr start = 0;
  check(get_driver().cuMemAlloc(&start, bytes), action);
  start_ = {reinterpret_cast<void*>(start), [start](void*) { get_driver().cuMemFree(start); }};
}

Gpu describe_gpu(CUdevice device) {
  const auto read = [&](CUdevice_attribute which) {
    int value = 0;
    check(get_driver().cuDeviceGetAttribute(&value, which, device), "query the GPU");
    return static_cast<unsigned>(value);
  };
  std::array<char, 256> name{};
  check(get_driver().cuDeviceGetName(name.data(), name.size() - 1, device), "query the GPU");
  return {name.data(),
          10 * read(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR) +
              read(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR),
          read(CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT),
          read(CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR),
          read(CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_MULTIPROCESSOR),
          read(CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN),
          read(CU_DEVICE_ATTRIBUTE_RESERVED_SHARED_MEMORY_PER_BLOCK)};
}

Gpu get_current_gpu() {
  CUdevice device = 0;
  check(get_driver().cuCtxGetDevice(&device), "find the current GPU");
  return describe_gpu(device);
}

uint64_t get_dynamic_shared_limit(CUfunction function) {
  return static_cast<uint64_t>(get_attribute(function, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES));
}

void allow_shared_memory(CUfunction function, uint64_t bytes) {
  if (bytes == 0) return;
  static std::mutex mutex;
  const std::lock_guard lock(mutex);
  constexpr CUfunction_attribute kLimit = CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES;
  if (bytes > get_dynamic_shared_limit(function))
    check(get_driver().cuFuncSetAttribute(function, kLimit, static_cast<int>(bytes)),
          "opt in to shared memory");
}

Resources get_resources(CUfunction function) {
  const auto read = [&](CUfunction_attribute which) {
    return static_cast<uint64_t>(get_attribute(function, which));
  };
  return {.registers = read(CU_FUNC_ATTRIBUTE_NUM_REGS),
          .static_shared = read(CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES),
          .stack_bytes = read(CU_FUNC_ATTRIBUTE_LOCAL_SIZE_BYTES),
          .launch_bound = read(CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK),
          .required_cluster = {read(CU_FUNC_ATTRIBUTE_REQUIRED_CLUSTER_WIDTH),
                               read(CU_FUNC_ATTRIBUTE_REQUIRED_CLUSTER_HEIGHT),
                               read(CU_FUNC_ATTRIBUTE_REQUIRED_CLUSTER_DEPTH)}};
}

uint64_t get_stack_limit() {
  size_t bytes = 0;
  check(get_driver().cuCtxGetLimit(&bytes, CU_LIMIT_STACK_SIZE), "query the stack limit");
  return bytes;
}

std::string compile_with_driver(const std::string& ptx) {
  constexpr std::string_view kAction = "compile PTX with the driver";
  CUlinkState state = nullptr;
  check(get_driver().cuLinkCreate(0, nullptr, nullptr, &state), kAction);
  const Owned<CUlinkState> owner(state, get_driver().cuLinkDestroy);
  check(get_driver().cuLinkAddData(state, CU_JIT_INPUT_PTX, const_cast<char*>(ptx.c_str()), ptx.size() + 1,
                                   "kernel", 0, nullptr, nullptr),
        kAction);
  void* cubin = nullptr;
  size_t size = 0;
  check(get_driver().cuLinkComplete(state, &cubin, &size), kAction);
  return {static_cast<const char*>(cubin), size};
}

}  // namespace gridfit::gpu
