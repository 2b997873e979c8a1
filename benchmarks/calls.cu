// Wall times of programs that spend their time in launches, pageable copies and allocations. Each line has
// a name, microseconds and a checksum, separated by tabs.
// Usage: calls [first_copy|launches|copies|allocations|unaffected]...
#include <algorithm>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <string>
#include <string_view>
#include <vector>

namespace {

constexpr size_t kMiB = size_t{1} << 20;
constexpr int kBlockSize = 256;

__global__ void smooth(float* out, const float* in, int count, float source) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i > 0 && i < count - 1) out[i] = 0.25f * (in[i - 1] + in[i + 1]) + 0.5f * in[i] + source;
}

__global__ void damp(float* out, const float* in, int count) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < count) out[i] = 0.99f * in[i];
}

void check(cudaError_t status) {
  if (status == cudaSuccess) return;
  std::fprintf(stderr, "CUDA error: %s\n", cudaGetErrorString(status));
  std::exit(1);
}

struct DeviceBuffer {
  explicit DeviceBuffer(size_t byte_count) { check(cudaMalloc(&data, byte_count)); }
  DeviceBuffer(const DeviceBuffer&) = delete;
  DeviceBuffer& operator=(const DeviceBuffer&) = delete;
  ~DeviceBuffer() { check(cudaFree(data)); }

  float* data = nullptr;
};

std::vector<float> create_values(size_t byte_count) {
  std::vector<float> values(byte_count / sizeof(float));
  for (size_t i = 0; i < values.size(); ++i) values[i] = static_cast<float>(i % 1021);
  return values;
}

void copy_bytes(void* destination, const void* source, size_t byte_count, cudaMemcpyKind kind) {
  check(cudaMemcpy(destination, source, byte_count, kind));
}

/// The median of `round_count` rounds, each of which ends when the GPU is idle.
template <class Work>
double measure_us(int round_count, Work work) {
  std::vector<double> times;
  for (int round = 0; round < round_count; ++round) {
    const auto start = std::chrono::steady_clock::now();
    work();
    check(cudaDeviceSynchronize());
    times.push_back(
        std::chrono::duration<double, std::micro>(std::chrono::steady_clock::now() - start).count());
  }
  std::ranges::sort(times);
  return times[times.size() / 2];
}

void print_result(const std::string& name, double microseconds, const std::vector<float>& values) {
  const std::string_view bytes(reinterpret_cast<const char*>(values.data()), values.size() * sizeof(float));
  std::printf("%s\t%.2f\t%016zx\n", name.c_str(), microseconds, std::hash<std::string_view>()(bytes));
}

/// Two kernels in turn, with a scalar that changes in each step.
void time_launches(int count, bool synchronizes) {
  const int step_count = synchronizes ? 1000 : 4800;
  const size_t byte_count = count * sizeof(float);
  std::vector<float> values = create_values(byte_count);
  const DeviceBuffer first(byte_count), second(byte_count);
  for (float* data : {first.data, second.data})
    copy_bytes(data, values.data(), byte_count, cudaMemcpyHostToDevice);
  const int block_count = (count + kBlockSize - 1) / kBlockSize;
  const double microseconds = measure_us(5, [&] {
    for (int step = 0; step < step_count; ++step) {
      smooth<<<block_count, kBlockSize>>>(second.data, first.data, count, 1e-4f * step);
      if (synchronizes) check(cudaDeviceSynchronize());
      damp<<<block_count, kBlockSize>>>(first.data, second.data, count);
      if (synchronizes) check(cudaDeviceSynchronize());
    }
  });
  copy_bytes(values.data(), first.data, byte_count, cudaMemcpyDeviceToHost);
  print_result((synchronizes ? "launch and synchronize, " : "launch, ") + std::to_string(count) + " elements",
               microseconds / (2 * step_count), values);
}

/// The allocation is timed too, as `run` sets up its staging buffers there.
void time_first_copy() {
  constexpr size_t kByteCount = 256 * kMiB;
  std::vector<float> values = create_values(kByteCount);
  float* device = nullptr;
  const double microseconds = measure_us(1, [&] {
    check(cudaMalloc(&device, kByteCount));
    copy_bytes(device, values.data(), kByteCount, cudaMemcpyHostToDevice);
  });
  copy_bytes(values.data(), device, kByteCount, cudaMemcpyDeviceToHost);
  check(cudaFree(device));
  print_result("first allocation and copy of 256 MiB to the GPU", microseconds, values);
}

void time_copies(size_t byte_count, int copy_count) {
  const std::vector<float> values = create_values(byte_count);
  std::vector<float> result(values.size());
  const DeviceBuffer device(byte_count);
  const auto measure_copy_us = [&](void* destination, const void* source, cudaMemcpyKind kind) {
    return measure_us(5,
                      [&] {
                        for (int i = 0; i < copy_count; ++i)
                          copy_bytes(destination, source, byte_count, kind);
                      }) /
           copy_count;
  };
  const double upload_us = measure_copy_us(device.data, values.data(), cudaMemcpyHostToDevice);
  const double download_us = measure_copy_us(result.data(), device.data, cudaMemcpyDeviceToHost);
  const std::string size = byte_count < kMiB ? std::to_string(byte_count >> 10) + " KiB"
                                             : std::to_string(byte_count / kMiB) + " MiB";
  print_result("copy of " + size + " to the GPU", upload_us, result);
  print_result("copy of " + size + " from the GPU", download_us, result);
}

/// A function that allocates, copies in, launches, copies out and frees.
void time_allocations() {
  constexpr int kCount = 300;
  constexpr int kStepCount = 500;
  constexpr size_t kByteCount = kCount * sizeof(float);
  std::vector<float> values = create_values(kByteCount);
  const double microseconds = measure_us(3, [&] {
    for (int step = 0; step < kStepCount; ++step) {
      const DeviceBuffer in(kByteCount), out(kByteCount);
      for (float* data : {in.data, out.data})
        copy_bytes(data, values.data(), kByteCount, cudaMemcpyHostToDevice);
      smooth<<<2, kBlockSize>>>(out.data, in.data, kCount, 1);
      copy_bytes(values.data(), out.data, kByteCount, cudaMemcpyDeviceToHost);
    }
  });
  print_result("step with 2 allocations, 3 copies and a launch", microseconds / kStepCount, values);
}

}  // namespace

int main(int argument_count, char** argument_values) {
  const std::vector<std::string_view> names(argument_values + 1, argument_values + argument_count);
  const auto is_selected = [&](std::string_view name) {
    return names.empty() || std::ranges::find(names, name) != names.end();
  };
  check(cudaFree(nullptr));
  if (is_selected("first_copy")) time_first_copy();
  if (is_selected("launches")) {
    for (const int count : {300, 4096, 65536, 1 << 18, 1 << 20}) time_launches(count, false);
  }
  if (is_selected("copies")) {
    for (const size_t mebibytes : {2, 8, 64, 512}) time_copies(mebibytes * kMiB, 1);
  }
  if (is_selected("allocations")) time_allocations();
  if (is_selected("unaffected")) {
    time_launches(300, true);
    time_copies(4096, 2000);
  }
  check(cudaGetLastError());
}
