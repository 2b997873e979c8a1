// Allocations, and the calls that let others write to them.
#include "runtime/hooks/hooks.hpp"
#include "runtime/run/variant_table.hpp"
#include "runtime/tune/session.hpp"

namespace gridfit::runtime {
namespace {

CUresult record_allocation(CUresult status, const CUdeviceptr* address, size_t bytes,
                           bool is_exclusive = true) {
  return on_success(status, [&] {
    if (bytes > 0) get_process().allocations.add({*address, bytes}, is_exclusive);
    preload_variants();
  });
}

/// In a capture, the address belongs to the graph, which may lend the same memory to others.
CUresult record_stream_allocation(CUstream stream, CUresult status, const CUdeviceptr* address,
                                  size_t bytes) {
  return status != CUDA_SUCCESS || get_process().is_capturing(stream)
             ? status
             : record_allocation(status, address, bytes);
}

template <class Free>
CUresult free_allocation(CUdeviceptr address, Free free) {
  std::optional<SharedApiLock> api_lock;
  if (get_process().settings.is_profiling()) api_lock.emplace();
  get_process().allocations.remove(address);
  return free();
}

CUresult free_on_stream(Hook& hook, CUdeviceptr address, CUstream stream) {
  if (CallHandler* handler = find_active_call_handler()) handler->forget_block(address);
  return free_allocation(address, [&] { return call_next(hook, address, stream); });
}

CUresult record_export(CUresult status, CUdeviceptr address) {
  return on_success(status, [&] { get_process().allocations.mark_shared(address); });
}

}  // namespace

GRIDFIT_HOOK(cuMemAlloc_v2, kCuda12, (CUdeviceptr * address, size_t bytes), (address, bytes)) {
  const auto start = Clock::now();
  const auto forward = [&] { return call_locked(hook, address, bytes); };
  CallHandler* handler = find_active_call_handler();
  const CUresult status =
      handler != nullptr ? handler->handle_allocation(address, bytes, std::ref(forward)) : forward();
  on_success(status, [&] {
    // This also starts the session, so that a program that only copies is reported.
    if (get_process().settings.is_profiling())
      get_session().get_allocation_profiler().record_allocation(bytes, to_microseconds(Clock::now() - start));
  });
  return record_allocation(status, address, bytes);
}

GRIDFIT_HOOK(cuMemAllocPitch_v2, kCuda12,
             (CUdeviceptr * address, size_t* pitch, size_t width, size_t height, unsigned element),
             (address, pitch, width, height, element)) {
  const CUresult status = call_locked(hook, address, pitch, width, height, element);
  return record_allocation(status, address, status == CUDA_SUCCESS ? *pitch * height : 0);
}

GRIDFIT_HOOK(cuMemAllocManaged, kCuda12, (CUdeviceptr * address, size_t bytes, unsigned flags),
             (address, bytes, flags)) {
  return record_allocation(call_locked(hook, address, bytes, flags), address, bytes, false);
}

GRIDFIT_HOOK(cuMemAllocAsync, kCuda12, (CUdeviceptr * address, size_t bytes, CUstream stream),
             (address, bytes, stream)) {
  return record_stream_allocation(stream, call_locked(hook, address, bytes, stream), address, bytes);
}

GRIDFIT_HOOK(cuMemAllocAsync_ptsz, kCuda12, (CUdeviceptr * address, size_t bytes, CUstream stream),
             (address, bytes, stream)) {
  return record_stream_allocation(to_per_thread(stream), call_locked(hook, address, bytes, stream), address,
                                  bytes);
}

// A pool may be of host or managed memory, or be open to other processes.

GRIDFIT_HOOK(cuMemAllocFromPoolAsync, kCuda12,
             (CUdeviceptr * address, size_t bytes, CUmemoryPool pool, CUstream stream),
             (address, bytes, pool, stream)) {
  const CUresult status =
      record_stream_allocation(stream, call_locked(hook, address, bytes, pool, stream), address, bytes);
  return record_export(status, status == CUDA_SUCCESS ? *address : 0);
}

GRIDFIT_HOOK(cuMemAllocFromPoolAsync_ptsz, kCuda12,
             (CUdeviceptr * address, size_t bytes, CUmemoryPool pool, CUstream stream),
             (address, bytes, pool, stream)) {
  const CUresult status = record_stream_allocation(
      to_per_thread(stream), call_locked(hook, address, bytes, pool, stream), address, bytes);
  return record_export(status, status == CUDA_SUCCESS ? *address : 0);
}

GRIDFIT_HOOK(cuMemFree_v2, kCuda12, (CUdeviceptr address), (address)) {
  log_exceptions([&] {
    const std::optional<AddressRange> range =
        get_process().settings.only_checks ? get_process().allocations.find(address) : std::nullopt;
    if (range) get_session().get_allocation_profiler().record_free(range->size);
  });
  const auto forward = [&] { return call_next(hook, address); };
  CallHandler* handler = find_active_call_handler();
  return free_allocation(address, [&] {
    return handler != nullptr ? handler->handle_free(address, std::ref(forward)) : forward();
  });
}

GRIDFIT_HOOK(cuMemFreeAsync, kCuda12, (CUdeviceptr address, CUstream stream), (address, stream)) {
  return free_on_stream(hook, address, stream);
}

GRIDFIT_HOOK(cuMemFreeAsync_ptsz, kCuda12, (CUdeviceptr address, CUstream stream), (address, stream)) {
  return free_on_stream(hook, address, stream);
}

GRIDFIT_HOOK(cuIpcGetMemHandle, kCuda12, (CUipcMemHandle * handle, CUdeviceptr address), (handle, address)) {
  return record_export(call_locked(hook, handle, address), address);
}

GRIDFIT_HOOK(cuMemPoolExportPointer, kCuda12, (CUmemPoolPtrExportData * data, CUdeviceptr address),
             (data, address)) {
  return record_export(call_locked(hook, data, address), address);
}

// These two are how memory is registered for a network card to write to.

GRIDFIT_HOOK(cuPointerSetAttribute, kCuda12,
             (const void* value, CUpointer_attribute which, CUdeviceptr address), (value, which, address)) {
  return record_export(call_locked(hook, value, which, address), address);
}

GRIDFIT_HOOK(cuMemGetHandleForAddressRange, kCuda12,
             (void* handle, CUdeviceptr address, size_t bytes, CUmemRangeHandleType type,
              unsigned long long flags),
             (handle, address, bytes, type, flags)) {
  return record_export(call_locked(hook, handle, address, bytes, type, flags), address);
}

}  // namespace gridfit::runtime
