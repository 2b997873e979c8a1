// Memory. Device addresses are host addresses, and consecutive allocations are adjacent, as
// they often are on a GPU.
#include <sys/mman.h>

#include <algorithm>
#include <cstring>

#include "fake_driver/device.hpp"

namespace gridfit::fake {
namespace {

constexpr uint64_t kArenaBytes = uint64_t{16} << 30;
/// The interpreter's own allocations are at multiples of 2^36.
constexpr uint64_t kArenaAddress = 0x2001'0000'0000;
constexpr uint64_t kAllocationAlignment = 512;

char* to_pointer(uint64_t address) { return reinterpret_cast<char*>(address); }

uint64_t get_total_bytes() {
  return static_cast<uint64_t>(get_setting("FAKE_CUDA_MEMORY_MIB", 16 << 10)) << 20;
}

uint64_t get_free_bytes() {
  uint64_t free_bytes = get_total_bytes();
  for (const auto& [address, allocation] : get_device().allocations)
    free_bytes -= allocation.type == CU_MEMORYTYPE_DEVICE ? allocation.size : 0;
  return free_bytes;
}

CUresult allocate_memory(CUdeviceptr* address, size_t bytes, CUmemorytype type) {
  return run_call([&] {
    // Under ThreadSanitizer the address is taken, and mmap chooses another.
    static const auto arena =
        reinterpret_cast<uint64_t>(mmap(to_pointer(kArenaAddress), kArenaBytes, PROT_READ | PROT_WRITE,
                                        MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0));
    static uint64_t next = arena;
    require(bytes > 0);
    require(next + bytes <= arena + kArenaBytes, CUDA_ERROR_OUT_OF_MEMORY);
    require(type != CU_MEMORYTYPE_DEVICE || bytes <= get_free_bytes(), CUDA_ERROR_OUT_OF_MEMORY);
    *address = std::exchange(next, next + ceil_div(bytes, kAllocationAlignment) * kAllocationAlignment);
    std::memset(to_pointer(*address), 0xCD, bytes);
    get_device().allocations[*address] = {bytes, type};
    get_device().interpreter.map(*address, {to_pointer(*address), bytes});
  });
}

const std::pair<const uint64_t, Allocation>& find_allocation(uint64_t address) {
  const auto found = get_device().allocations.lower_bound(address);
  require(found != get_device().allocations.end() && address - found->first < found->second.size);
  return *found;
}

/// A module's variables are not at host addresses.
char* translate_address(uint64_t address) {
  try {
    return get_device().interpreter.access(address, 1);
  } catch (const Error&) {
    return to_pointer(address);
  }
}

CUresult check_device_range(uint64_t address, size_t bytes) {
  return run_call([&] {
    const auto& [begin, allocation] = find_allocation(address);
    require(bytes <= begin + allocation.size - address);
  });
}

}  // namespace

extern "C" {

CUresult cuMemAlloc(CUdeviceptr* address, size_t bytes) {
  return allocate_memory(address, bytes, CU_MEMORYTYPE_DEVICE);
}
CUresult cuMemAllocManaged(CUdeviceptr* address, size_t bytes, unsigned /*flags*/) {
  return allocate_memory(address, bytes, CU_MEMORYTYPE_DEVICE);
}
CUresult cuMemHostAlloc(void** address, size_t bytes, unsigned /*flags*/) {
  return allocate_memory(reinterpret_cast<CUdeviceptr*>(address), bytes, CU_MEMORYTYPE_HOST);
}

CUresult cuMemFree(CUdeviceptr address) {
  return run_call([&] {
    get_device().synchronize_all();
    if (address == 0) return;
    require(get_device().allocations.erase(address) == 1);
    get_device().interpreter.release(address);
  });
}

CUresult cuMemFreeHost(void* address) { return cuMemFree(reinterpret_cast<CUdeviceptr>(address)); }

CUresult cuMemcpyAsync(CUdeviceptr destination, CUdeviceptr source, size_t bytes, CUstream stream) {
  return run_call([&] {
    get_device().enqueue(
        stream, [=] { std::memmove(translate_address(destination), translate_address(source), bytes); });
  });
}

CUresult cuMemcpy(CUdeviceptr destination, CUdeviceptr source, size_t bytes) {
  const CUresult status = cuMemcpyAsync(destination, source, bytes, nullptr);
  return status != CUDA_SUCCESS ? status : cuStreamSynchronize(nullptr);
}

CUresult cuMemcpyHtoD(CUdeviceptr destination, const void* source, size_t bytes) {
  const CUresult status = check_device_range(destination, bytes);
  return status != CUDA_SUCCESS ? status
                                : cuMemcpy(destination, reinterpret_cast<CUdeviceptr>(source), bytes);
}

CUresult cuMemcpyDtoH(void* destination, CUdeviceptr source, size_t bytes) {
  const CUresult status = check_device_range(source, bytes);
  return status != CUDA_SUCCESS ? status
                                : cuMemcpy(reinterpret_cast<CUdeviceptr>(destination), source, bytes);
}

CUresult cuMemGetInfo(size_t* free_bytes, size_t* total_bytes) {
  return run_call([&] {
    *free_bytes = get_free_bytes();
    *total_bytes = get_total_bytes();
  });
}

CUresult cuMemsetD8Async(CUdeviceptr address, unsigned char value, size_t bytes, CUstream stream) {
  return run_call(
      [&] { get_device().enqueue(stream, [=] { std::memset(translate_address(address), value, bytes); }); });
}

CUresult cuMemsetD32(CUdeviceptr address, unsigned value, size_t count) {
  return run_call(
      [&] { std::fill_n(reinterpret_cast<unsigned*>(translate_address(address)), count, value); });
}

/// Stands for a function that is newer than gridfit.
CUresult cuMemStoreWords(CUdeviceptr address, unsigned value, size_t count) {
  return cuMemsetD32(address, value, count);
}

CUresult cuMemGetAddressRange(CUdeviceptr* begin, size_t* size, CUdeviceptr address) {
  return run_call([&] {
    *begin = find_allocation(address).first;
    *size = find_allocation(address).second.size;
  });
}

CUresult cuPointerGetAttribute(void* value, CUpointer_attribute attribute, CUdeviceptr address) {
  return run_call([&] {
    const auto& [begin, allocation] = find_allocation(address);
    if (attribute == CU_POINTER_ATTRIBUTE_MEMORY_TYPE) {
      *static_cast<unsigned*>(value) = allocation.type;
    } else {
      *static_cast<uint64_t*>(value) = attribute == CU_POINTER_ATTRIBUTE_RANGE_SIZE ? allocation.size : begin;
    }
  });
}

/// Only the memory type is set, which is 0 for pageable memory.
CUresult cuPointerGetAttributes(unsigned count, CUpointer_attribute* attributes, void** values,
                                CUdeviceptr address) {
  for (unsigned i = 0; i < count; ++i) {
    if (attributes[i] == CU_POINTER_ATTRIBUTE_MEMORY_TYPE &&
        cuPointerGetAttribute(values[i], attributes[i], address) != CUDA_SUCCESS)
      *static_cast<unsigned*>(values[i]) = 0;
  }
  return CUDA_SUCCESS;
}

}  // extern "C"
}  // namespace gridfit::fake
