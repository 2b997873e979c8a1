// Contexts, streams, events and the lookup of functions.
#include "fake_driver/device.hpp"

#include <dlfcn.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <ranges>

#include "gpu/driver.hpp"

struct CUevent_st {
  gridfit::fake::Marker marker;
  std::shared_ptr<uint64_t> time = std::make_shared<uint64_t>();
};

namespace gridfit::fake {
namespace {

constexpr double kMillisecondsPerStep = 1e-5;
thread_local CUcontext current_context = nullptr;
pid_t initializing_process = 0;

CUcontext get_only_context() { return reinterpret_cast<CUcontext>(&get_device()); }

Marker get_end(CUstream stream) { return {stream, stream->completed_count + stream->pending.size()}; }

}  // namespace

void require_context() { require(current_context != nullptr, CUDA_ERROR_INVALID_CONTEXT); }

Device& get_device() {
  static auto* const device = new Device;
  return *device;
}

CUresult run_call(const std::function<void()>& body) noexcept try {
  require(initializing_process == getpid(), CUDA_ERROR_NOT_INITIALIZED);
  static std::recursive_mutex mutex;
  const std::scoped_lock lock(mutex);
  body();
  return CUDA_SUCCESS;
} catch (const Failure& failure) {
  return failure.status;
} catch (const std::exception&) {
  return CUDA_ERROR_INVALID_IMAGE;
}

int get_setting(const char* name, int default_value) {
  const char* value = getenv(name);
  return value != nullptr ? std::stoi(value) : default_value;
}

CUstream Device::resolve_stream(CUstream stream) {
  return stream == nullptr || stream == CU_STREAM_LEGACY || stream == CU_STREAM_PER_THREAD ? &streams.front()
                                                                                           : stream;
}

Marker Device::enqueue(CUstream stream, std::function<void()> work) {
  require(fault == CUDA_SUCCESS, fault);
  stream = resolve_stream(stream);
  std::vector<Marker> predecessors;
  for (CUstream_st& other : streams) {
    if ((stream == &streams.front() && other.is_blocking) ||
        (stream->is_blocking && &other == &streams.front()))
      predecessors.push_back(get_end(&other));
  }
  stream->pending.emplace_back([this, predecessors, work = std::move(work)] {
    for (const Marker& predecessor : predecessors) run_until(predecessor);
    if (fault == CUDA_SUCCESS) work();
  });
  static const bool is_eager = get_setting("FAKE_CUDA_EAGER", 0) != 0;
  if (is_eager) run_until(get_end(stream));
  return get_end(stream);
}

void Device::run_until(const Marker& marker) {
  while (!marker.is_reached()) {
    try {
      if (fault == CUDA_SUCCESS) marker.stream->pending.front()();
    } catch (const Error&) {
      fault = CUDA_ERROR_ILLEGAL_ADDRESS;
    }
    marker.stream->pending.pop_front();
    ++marker.stream->completed_count;
  }
}

void Device::synchronize(CUstream stream) {
  run_until(enqueue(stream, [] {}));
  require(fault == CUDA_SUCCESS, fault);
}

void Device::synchronize_all() {
  if (std::ranges::any_of(streams, [](const CUstream_st& stream) { return stream.capture != nullptr; })) {
    fault = CUDA_ERROR_STREAM_CAPTURE_INVALIDATED;
  }
  for (CUstream_st& stream : std::views::reverse(streams)) synchronize(&stream);
}

extern "C" {

CUresult cuInit(unsigned /*flags*/) {
  if (initializing_process == 0) initializing_process = getpid();
  return run_call([] {});
}

CUresult cuGetProcAddress(const char* name, void** address, int /*version*/, cuuint64_t flags,
                          CUdriverProcAddressQueryResult* /*result*/) {
  *address = gpu::find_raw_driver_symbol((name + std::string("_v2")).c_str());
  if (*address == nullptr) *address = gpu::find_raw_driver_symbol(name);
  // On a GPU these have their own addresses, by which gridfit tells them apart.
  if (flags == CU_GET_PROC_ADDRESS_PER_THREAD_DEFAULT_STREAM) *address = nullptr;
  return CUDA_SUCCESS;
}

CUresult cuDriverGetVersion(int* version) {
  *version = get_setting("FAKE_CUDA_VERSION", CUDA_VERSION);
  return CUDA_SUCCESS;
}

CUresult cuGetErrorString(CUresult status, const char** text) {
  *text = status == CUDA_ERROR_ILLEGAL_ADDRESS ? "an illegal memory access was encountered" : nullptr;
  return CUDA_SUCCESS;
}

CUresult cuDeviceGet(CUdevice* device, int /*index*/) {
  return run_call([&] { *device = 0; });
}
CUresult cuDeviceGetCount(int* count) {
  return run_call([&] { *count = 1; });
}
CUresult cuCtxGetDevice(CUdevice* device) { return cuDeviceGet(device, 0); }

CUresult cuDeviceGetName(char* name, int size, CUdevice /*device*/) {
  return run_call([&] { std::strncpy(name, "Simulated GPU", static_cast<size_t>(size)); });
}

CUresult cuDeviceGetAttribute(int* value, CUdevice_attribute attribute, CUdevice /*device*/) {
  const int architecture = get_setting("FAKE_CUDA_ARCHITECTURE", 90);
  const std::map<CUdevice_attribute, int> values{
      {CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, architecture / 10},
      {CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, architecture % 10},
      {CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, 1},
      {CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR, 2048},
      {CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_MULTIPROCESSOR, 228 << 10},
      {CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN, 227 << 10},
      {CU_DEVICE_ATTRIBUTE_RESERVED_SHARED_MEMORY_PER_BLOCK, 1 << 10}};
  return run_call([&] { *value = values.contains(attribute) ? values.at(attribute) : 0; });
}

CUresult cuDevicePrimaryCtxRetain(CUcontext* context, CUdevice /*device*/) {
  return run_call([&] { *context = get_only_context(); });
}
CUresult cuDevicePrimaryCtxReset(CUdevice /*device*/) {
  return run_call([] {
    Device& device = get_device();
    device.synchronize_all();
    for (const auto& [address, allocation] : std::exchange(device.allocations, {}))
      device.interpreter.release(address);
    ++device.context_id;
  });
}
CUresult cuCtxGetCurrent(CUcontext* context) {
  return run_call([&] { *context = current_context; });
}
CUresult cuCtxSetCurrent(CUcontext context) {
  return run_call([&] { current_context = context; });
}
CUresult cuCtxGetId(CUcontext /*context*/, unsigned long long* id) {
  return run_call([&] { *id = get_device().context_id; });
}
CUresult cuCtxSynchronize() {
  return run_call([] { get_device().synchronize_all(); });
}
CUresult cuCtxGetLimit(size_t* value, CUlimit /*limit*/) {
  return run_call([&] { *value = get_device().stack_limit; });
}
CUresult cuCtxSetLimit(CUlimit /*limit*/, size_t value) {
  return run_call([&] { get_device().stack_limit = value; });
}
CUresult cuThreadExchangeStreamCaptureMode(CUstreamCaptureMode* /*mode*/) { return CUDA_SUCCESS; }

CUresult cuStreamCreate(CUstream* stream, unsigned flags) {
  return run_call([&] {
    *stream = &get_device().streams.emplace_back();
    (*stream)->is_blocking = (flags & CU_STREAM_NON_BLOCKING) == 0;
  });
}
CUresult cuStreamGetId(CUstream stream, unsigned long long* id) {
  return run_call([&] { *id = reinterpret_cast<uint64_t>(get_device().resolve_stream(stream)); });
}
CUresult cuLaunchHostFunc(CUstream stream, CUhostFn function, void* argument) {
  return run_call([&] { get_device().enqueue(stream, [=] { function(argument); }); });
}

/// The only table has one function, which waits for the GPU where no hook can see it.
CUresult cuGetExportTable(const void** table, const CUuuid* id) {
  if (id->bytes[0] != 1) return CUDA_ERROR_NOT_FOUND;
  static const std::array functions{&cuCtxSynchronize};
  *table = static_cast<const void*>(functions.data());
  return CUDA_SUCCESS;
}

CUresult cuStreamSynchronize(CUstream stream) {
  return run_call([&] { get_device().synchronize(stream); });
}
CUresult cuStreamQuery(CUstream stream) { return cuStreamSynchronize(stream); }
CUresult cuStreamDestroy(CUstream stream) { return cuStreamSynchronize(stream); }
CUresult cuStreamGetCtx(CUstream /*stream*/, CUcontext* context) {
  return run_call([&] { *context = get_only_context(); });
}

CUresult cuStreamWaitEvent(CUstream stream, CUevent event, unsigned /*flags*/) {
  return run_call(
      [&] { get_device().enqueue(stream, [marker = event->marker] { get_device().run_until(marker); }); });
}

CUresult cuEventCreate(CUevent* event, unsigned /*flags*/) {
  return run_call([&] { *event = new CUevent_st; });
}
CUresult cuEventDestroy(CUevent event) {
  return run_call([&] { delete event; });
}
CUresult cuEventQuery(CUevent event) {
  return run_call([&] { require(event->marker.is_reached(), CUDA_ERROR_NOT_READY); });
}

CUresult cuEventSynchronize(CUevent event) {
  return run_call([&] {
    get_device().run_until(event->marker);
    require(get_device().fault == CUDA_SUCCESS, get_device().fault);
  });
}

CUresult cuEventRecord(CUevent event, CUstream stream) {
  return run_call([&] {
    event->marker =
        get_device().enqueue(stream, [time = event->time] { *time = get_device().interpreter.step_count; });
  });
}

#undef cuEventElapsedTime
CUresult cuEventElapsedTime(float* milliseconds, CUevent start, CUevent stop) {
  return run_call([&] {
    *milliseconds =
        static_cast<float>(static_cast<double>(*stop->time - *start->time) * kMillisecondsPerStep);
  });
}

}  // extern "C"
}  // namespace gridfit::fake
