#include "tuner/calls/call_meter.hpp"

#include "calls/block_cache.hpp"
#include "calls/copy_stager.hpp"
#include "calls/launch_batcher.hpp"
#include "gpu/work_stream.hpp"

namespace gridfit::tuner {
namespace {

constexpr size_t kCallRoundCount = 9;

void enter_gpu(const std::string& name) {
  int device_count = 0;
  gpu::check(gpu::get_driver().cuInit(0), "start CUDA");
  gpu::check(gpu::get_driver().cuDeviceGetCount(&device_count), "count the GPUs");
  for (int index = 0; index < device_count; ++index) {
    CUdevice device = 0;
    gpu::check(gpu::get_driver().cuDeviceGet(&device, index), "find a GPU");
    if (gpu::describe_gpu(device).name != name) continue;
    CUcontext context = nullptr;
    gpu::check(gpu::get_driver().cuDevicePrimaryCtxRetain(&context, device), "create a context");
    gpu::check(gpu::get_driver().cuCtxSetCurrent(context), "enter the context");
    return;
  }
  fail("none of the {} visible GPUs is a {}", device_count, name);
}

double measure_wall_us(const std::function<void()>& work) {
  const auto start = Clock::now();
  work();
  gpu::check(gpu::get_driver().cuCtxSynchronize(), "finish a measurement");
  return to_microseconds(Clock::now() - start);
}

/// `run_contender` makes `call_count` calls. Each contender is warmed up first.
std::vector<TimingEstimate> measure_contenders(size_t contender_count, size_t call_count,
                                               const std::function<void(size_t)>& run_contender) {
  for (size_t contender = 0; contender < contender_count; ++contender) run_contender(contender);
  measure_wall_us([] {});
  return measure_interleaved(contender_count, kCallRoundCount, [&](const std::vector<size_t>& order) {
    std::vector<double> times;
    for (const size_t contender : order)
      times.push_back(measure_wall_us([&] { run_contender(contender); }) / static_cast<double>(call_count));
    return times;
  });
}

}  // namespace

CallMeasurement GpuCallMeter::measure_launches() {
  constexpr size_t kLaunchCount =
      16 * calls::LaunchQueue::kCapacity + calls::LaunchBatcher::kMinRunLength + 1;
  enter_gpu(gpu_name_);
  const gpu::WorkStream helpers;
  auto kernel = std::make_shared<const calls::KernelLayout>(helpers.find_helper("pause_for"),
                                                            std::vector{sizeof(int64_t)});
  calls::LaunchBatcher batcher([&](CUfunction, CUcontext) { return kernel; });
  // Each launch has a new argument, and a negative one makes the kernel return at once.
  int64_t cycle_count = 0;
  void* argument = &cycle_count;
  const calls::BatchableLaunch launch{gpu::get_current_context(), nullptr, kernel->function,
                                      {{2, 1, 1}, {256, 1, 1}},   0,       &argument};
  const calls::DriverCall forward = [&] {
    return gpu::launch(kernel->function, launch.shape, 0, nullptr, &argument);
  };
  const auto run_contender = [&](size_t contender) {
    for (size_t i = 0; i < kLaunchCount; ++i) {
      --cycle_count;
      gpu::check(contender == 0
                     ? forward()
                     : batcher.launch(launch, std::chrono::microseconds(kMaxLaunchDelayUs), forward),
                 "launch a helper kernel");
    }
    gpu::check(batcher.run_call(false, [] { return CUDA_SUCCESS; }), "submit a batch");
  };
  measure_wall_us([&] { run_contender(0); });
  const double first_us = measure_wall_us([&] { run_contender(1); });
  CallMeasurement measurement{measure_contenders(2, kLaunchCount, run_contender)};
  measurement.setup_us = std::max(0.0, first_us - measurement.estimates[1].microseconds * kLaunchCount);
  return measurement;
}

CallMeasurement GpuCallMeter::measure_copies(bool is_upload, size_t byte_count,
                                             std::span<const unsigned> thread_counts) {
  enter_gpu(gpu_name_);
  const gpu::Memory device(byte_count);
  std::vector<char> host(byte_count, 1);
  std::optional<calls::CopyStager> stager;
  const double setup_us = measure_wall_us([&] { stager.emplace(); });
  CUdeviceptr destination = device.get_address();
  auto source = reinterpret_cast<CUdeviceptr>(host.data());
  if (!is_upload) std::swap(destination, source);
  const auto run_contender = [&](size_t contender) {
    if (contender == 0)
      return gpu::check(gpu::get_driver().cuMemcpy(destination, source, byte_count), "copy memory");
    stager->copy({device.get_address(), host.data(), byte_count, is_upload}, nullptr,
                 thread_counts[contender - 1]);
  };
  return {measure_contenders(thread_counts.size() + 1, 1, run_contender), setup_us};
}

CallMeasurement GpuCallMeter::measure_allocations(size_t byte_count) {
  constexpr size_t kAllocationCount = 64;
  enter_gpu(gpu_name_);
  calls::BlockCache cache;
  CUdeviceptr address = 0;
  const calls::DriverCall allocate = [&] { return gpu::get_driver().cuMemAlloc(&address, byte_count); };
  const calls::DriverCall free = [&] { return gpu::get_driver().cuMemFree(address); };
  const auto run_contender = [&](size_t contender) {
    cache.begin_call(false);
    for (size_t i = 0; i < kAllocationCount; ++i) {
      gpu::check(contender == 0 ? allocate() : cache.allocate(&address, byte_count, allocate),
                 "allocate memory");
      gpu::check(contender == 0 ? free() : cache.free(address, kMaxKeptBytes, free), "free memory");
    }
    // A block that stayed would keep its pages mapped, and make the driver's allocations cheaper.
    cache.begin_call(true);
  };
  return {measure_contenders(2, kAllocationCount, run_contender)};
}

}  // namespace gridfit::tuner
