// scenarios NAME [SIZE]: small programs that use CUDA in different ways.
// Each prints checksums of its results.
#include <cuda.h>

#include <atomic>
#include <cstdio>
#include <cstring>
#include <functional>
#include <map>
#include <string>
#include <thread>
#include <vector>

#define CHECK(call)                                                \
  if (const int status = (call); status != 0) {                    \
    fprintf(stderr, "line %d: CUDA error %d\n", __LINE__, status); \
    exit(3);                                                       \
  }

using Byte = unsigned char;

// These are launched in blocks of one warp, so that any GPU has a large gain to find.
constexpr int kBlock = 32;
int size = 1 << 22;

__device__ int position() { return blockIdx.x * blockDim.x + threadIdx.x; }

__global__ void advance(Byte* data, const Byte* input, int n, int shift) {
  int i = position();
  if (i < n) data[i] = data[i] * 3 + input[i + shift];
}

__global__ void products(const float* in, float* out, int n) {
  int i = position();
  if (i < n) out[i] = in[i] * in[n - 1 - i] - in[i / 2] * in[i / 3];
}

__constant__ Byte keys[4];
__device__ unsigned marks[4];

__global__ void variables(Byte* data, int n) {
  int i = position();
  if (i < n) data[i] += keys[i % 4];
  if (i % 100003 == 0) atomicAdd(marks + i % 4, 1);
}

__global__ void indirect(Byte** rows, int width) { rows[blockIdx.y][position() % width] += 1 + blockIdx.y; }

__global__ void one_based(Byte* data, int n) {
  int i = position() + 1;
  if (i <= n) data[i] += 5;
}

__global__ void strided(Byte* data, int n) {
  for (int i = position(); i < n; i += gridDim.x * blockDim.x) data[i] += 9;
}

__global__ void float_sum(const Byte* data, float* total, int n) {
  float sum = 0;
  for (int i = position(); i < n; i += gridDim.x * blockDim.x) sum += data[i] & 1;
  atomicAdd(total, sum);
}

__global__ void shift_left(Byte* data, int n) {
  int i = position();
  if (i < n - 1) data[i] = data[i + 1];
}

__global__ void last_wins(int* winners, int n) {
  int i = position();
  if (i < n) winners[i % 64] = i;
}

__global__ void unread_axis(Byte* data) { data[position()] = 7; }

__global__ void wait_for(volatile int* flag) {
  while (*flag == 0) continue;
}

__global__ void raise_flag(int* flag, Byte* data) {
  data[position()] = 1;
  if (position() == 0) *flag = 1;
}

int blocks(int n) { return (n + kBlock - 1) / kBlock; }

template <class Item = Byte>
Item* fill(void* memory, size_t bytes) {
  std::vector<Item> items(bytes / sizeof(Item));
  for (size_t i = 0; i < items.size(); ++i)
    items[i] = static_cast<Item>((i * 2654435761u >> 13 & 1023) / 7.f);
  CHECK(cudaMemcpy(memory, items.data(), bytes, cudaMemcpyDefault));
  CHECK(cudaStreamSynchronize(nullptr));
  return static_cast<Item*>(memory);
}

template <class Item = Byte>
Item* array(size_t count) {
  void* memory = nullptr;
  CHECK(cudaMalloc(&memory, count * sizeof(Item)));
  return fill<Item>(memory, count * sizeof(Item));
}

void show(const void* memory, size_t bytes) {
  CHECK(cudaGetLastError());
  CHECK(cudaDeviceSynchronize());
  std::string host(bytes, '\0');
  CHECK(cudaMemcpy(host.data(), memory, bytes, cudaMemcpyDefault));
  printf("%016zx\n", std::hash<std::string>{}(host));
}

void step(Byte* data, const Byte* input, cudaStream_t stream = nullptr, int shift = 0) {
  advance<<<blocks(size), kBlock, 0, stream>>>(data, input, size, shift);
}

void steps_on(Byte* data) {
  const Byte* input = array(size);
  for (int i = 0; i < 3; ++i) step(data, input);
  show(data, size);
}

template <class Allocate>
void steps_in(Allocate allocate) {
  void* memory = nullptr;
  CHECK(allocate(&memory));
  steps_on(fill(memory, size));
}

cudaStream_t new_stream() {
  cudaStream_t stream = nullptr;
  CHECK(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
  return stream;
}

/// Two mappings side by side.
int map_virtual(void** memory) {
  const auto entry = [](auto* type, const char* name) {
    void* function = nullptr;
    CHECK(cudaGetDriverEntryPointByVersion(name, &function, 12000, cudaEnableDefault));
    return reinterpret_cast<decltype(type)>(function);
  };
#define DRIVER(name) entry(static_cast<decltype(&name)>(nullptr), #name)
  const size_t half = (size / 2 + (2 << 20) - 1) / (2 << 20) * (2 << 20);
  const CUmemAllocationProp properties{
      CU_MEM_ALLOCATION_TYPE_PINNED, CU_MEM_HANDLE_TYPE_NONE, {CU_MEM_LOCATION_TYPE_DEVICE, 0}};
  const CUmemAccessDesc access{properties.location, CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
  CUdeviceptr start = 0;
  CHECK(cudaFree(nullptr));
  CHECK(DRIVER(cuMemAddressReserve)(&start, 4 * half, 0, 0, 0));
  for (const size_t offset : {size_t{0}, half}) {
    CUmemGenericAllocationHandle handle = 0;
    CHECK(DRIVER(cuMemCreate)(&handle, half, &properties, 0));
    CHECK(DRIVER(cuMemMap)(start + offset, half, 0, handle, 0));
  }
  *memory = reinterpret_cast<void*>(start);
  return DRIVER(cuMemSetAccess)(start, 2 * half, &access, 1);
}

/// The host counts in the same allocation that the kernel writes. Restoring it would lose counts.
void shared_with_host() {
  Byte* memory = nullptr;
  CHECK(cudaMallocHost(&memory, size + 64));
  auto* counter = reinterpret_cast<volatile long*>(fill(memory, size) + size);
  *counter = 0;
  std::atomic<bool> done = false;
  long counted = 0;
  std::thread host([&] {
    for (; !done; ++counted) *counter = *counter + 1;
  });
  steps_on(memory);
  done = true;
  host.join();
  printf("%s\n", *counter == counted ? "no count lost" : "counts lost");
}

/// Every thread works on its own part of one allocation.
void threads() {
  Byte* data = array(4 * size);
  const Byte* input = array(size);
  std::vector<std::thread> workers;
  for (int part = 0; part < 4; ++part) {
    workers.emplace_back([=] {
      const cudaStream_t stream = new_stream();
      for (int i = 0; i < 50; ++i) {
        CHECK(cudaMemsetAsync(data + part * size + i * 64, i, 64, stream));
        step(data + part * size, input, stream);
      }
    });
  }
  for (std::thread& worker : workers) worker.join();
  show(data, 4 * size);
}

void graph() {
  Byte *data = array(size), *other = array(size), *input = array(size + 1);
  const cudaStream_t stream = new_stream();
  const auto capture = [&](Byte* target) {
    cudaGraph_t captured = nullptr;
    CHECK(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
    strided<<<1, 1, 0, stream>>>(input, 3);
    CHECK(cudaMemsetAsync(input + 100, 1, 100, stream));
    step(target, input, stream);
    step(target, input, stream);
    CHECK(cudaStreamEndCapture(stream, &captured));
    return captured;
  };
  const cudaGraph_t first = capture(data);
  cudaGraphExec_t exec = nullptr;
  CHECK(cudaGraphInstantiate(&exec, first));
  for (int i = 0; i < 2; ++i) CHECK(cudaGraphLaunch(exec, stream));

  cudaGraphNode_t nodes[4];
  size_t count = 4;
  CHECK(cudaGraphGetNodes(first, nodes, &count));
  cudaKernelNodeParams parameters{};
  CHECK(cudaGraphKernelNodeGetParams(nodes[3], &parameters));
  printf("%d %u\n", parameters.func == advance, parameters.gridDim.x);
  int fewer = size - 77, shift = 1;
  void* arguments[] = {&data, &input, &fewer, &shift};
  parameters.kernelParams = arguments;
  CHECK(cudaGraphExecKernelNodeSetParams(exec, nodes[3], &parameters));
  CHECK(cudaGraphLaunch(exec, stream));

  cudaGraphExecUpdateResultInfo result{};
  CHECK(cudaGraphExecUpdate(exec, capture(other), &result));
  CHECK(cudaGraphLaunch(exec, stream));
  show(data, size);
  show(other, size);
}

void many_sizes() {
  const int largest = size;
  Byte *data = array(largest), *input = array(largest + 16);
  for (size = largest / 16; size <= largest; size *= 16) step(data, input);
  size = largest;
  for (int shift = 0; shift < 12; ++shift) step(data, input, nullptr, shift);
  step(data, data);
  --size;
  step(data + 1, input);
  show(data, largest);
}

void stored_pointers() {
  constexpr int kRows = 8;
  Byte* rows[kRows];
  for (Byte*& row : rows) row = array(size / kRows);
  Byte** table = reinterpret_cast<Byte**>(array(sizeof rows));
  CHECK(cudaMemcpy(table, rows, sizeof rows, cudaMemcpyDefault));
  indirect<<<dim3(size / kRows / kBlock, kRows), kBlock>>>(table, size / kRows);
  for (Byte* row : rows) show(row, size / kRows);
}

void module_variables() {
  Byte* data = array(size);
  for (const unsigned key : {0x01020304u, 0x50607080u}) {
    CHECK(cudaMemcpyToSymbol(keys, &key, sizeof key));
    variables<<<blocks(size), kBlock>>>(data, size);
  }
  void* address = nullptr;
  CHECK(cudaGetSymbolAddress(&address, marks));
  show(data, size);
  show(address, sizeof marks);
}

/// The data is all zeros, so comparing outputs could not show the first race.
void races() {
  Byte* data = array(size);
  CHECK(cudaMemset(data, 0, size));
  shift_left<<<blocks(size), kBlock>>>(data, size);
  last_wins<<<blocks(size), kBlock>>>(array<int>(64), size);
  unread_axis<<<size / kBlock, dim3(kBlock, 2)>>>(data);
  show(data, size);
}

void special_launches() {
  Byte *data = array(size), *input = array(size);
  int n = 64 * kBlock, shift = 0;
  void* arguments[] = {&data, &input, &n, &shift};
  CHECK(cudaLaunchCooperativeKernel(advance, 64, kBlock, arguments));
  strided<<<1, 2048>>>(data, size);
  printf("%s\n", cudaGetErrorName(cudaGetLastError()));
  show(data, size);
}

void waits_for_later_launch() {
  Byte* data = array(size);
  int* flag = array<int>(1);
  const cudaStream_t first = new_stream(), second = new_stream();
  cudaFuncAttributes loaded;
  CHECK(cudaFuncGetAttributes(&loaded, raise_flag));
  wait_for<<<1, 1, 0, first>>>(flag);
  raise_flag<<<size / kBlock, kBlock, 0, second>>>(flag, data);
  show(data, size);
}

void short_of_memory() {
  size_t free = 0, total = 0;
  Byte* data = nullptr;
  CHECK(cudaMemGetInfo(&free, &total));
  CHECK(cudaMalloc(&data, free / 5 * 2));
  steps_on(fill(data, size));
}

const std::map<std::string, std::function<void()>> scenarios{
    {"basic", [] { steps_on(array(size)); }},
    {"products",
     [] {
       float* out = array<float>(size);
       products<<<blocks(size), kBlock>>>(array<float>(size), out, size);
       show(out, 4 * size);
     }},
    {"managed", [] { steps_in([](void** memory) { return cudaMallocManaged(memory, size); }); }},
    {"pooled", [] { steps_in([](void** memory) { return cudaMallocAsync(memory, size, nullptr); }); }},
    {"pitched",
     [] {
       steps_in([](void** memory) {
         size_t pitch;
         return cudaMallocPitch(memory, &pitch, 1000, size / 1000 + 1);
       });
     }},
    {"virtual", [] { steps_in(map_virtual); }},
    {"pinned", shared_with_host},
    {"threads", threads},
    {"graph", graph},
    {"sizes", many_sizes},
    {"indirect", stored_pointers},
    {"variables", module_variables},
    {"one_based",
     [] {
       Byte *before = array(4096), *data = array(size);
       one_based<<<blocks(size), kBlock>>>(data - 1, size);
       show(before, 4096);
       show(data, size);
     }},
    {"stride",
     [] {
       Byte* data = array(size);
       strided<<<4, kBlock>>>(data, size);
       show(data, size);
     }},
    {"sum",
     [] {
       float* total = array<float>(1);
       float_sum<<<4, kBlock>>>(array(size), total, size);
       show(total, 4);
     }},
    {"races", races},
    {"special", special_launches},
    {"waits", waits_for_later_launch},
    {"short_of_memory", short_of_memory},
    {"reset",
     [] {
       for (int i = 0; i < 2; ++i) {
         steps_on(array(size));
         CHECK(cudaDeviceReset());
       }
     }},
    {"no_launch", [] { show(array(size), size); }},
};

extern "C" int run_scenario(int argc, char** argv) {
  if (argc > 2) size = atoi(argv[2]);
  scenarios.at(argv[1])();
  return 0;
}

#ifndef AS_LIBRARY
int main(int argc, char** argv) { return run_scenario(argc, argv); }
#endif
