// Another dlsym interposer, as a GPU quota library is. It logs each allocation that it sees.
#include <dlfcn.h>

#include <cstdint>
#include <cstdio>
#include <string_view>

namespace {

using GetProcAddress = int (*)(const char*, void**, int, uint64_t, int*);
using Allocate = int (*)(uint64_t*, size_t);

GetProcAddress next_get_proc_address = nullptr;
Allocate next_allocate = nullptr;

int log_allocation(uint64_t* address, size_t bytes) {
  std::fputs("interposer: cuMemAlloc\n", stderr);
  return next_allocate(address, bytes);
}

int wrap_get_proc_address(const char* name, void** address, int version, uint64_t flags, int* result) {
  const int status = next_get_proc_address(name, address, version, flags, result);
  if (std::string_view(name) == "cuMemAlloc") {
    next_allocate = reinterpret_cast<Allocate>(*address);
    *address = reinterpret_cast<void*>(log_allocation);
  }
  return status;
}

}  // namespace

extern "C" __attribute__((visibility("default"))) void* dlsym(void* library, const char* name) noexcept {
  const auto system_dlsym = reinterpret_cast<decltype(&dlsym)>(dlvsym(RTLD_NEXT, "dlsym", "GLIBC_2.2.5"));
  void* found = system_dlsym(library, name);
  if (found == nullptr || std::string_view(name) != "cuGetProcAddress_v2") return found;
  next_get_proc_address = reinterpret_cast<GetProcAddress>(found);
  return reinterpret_cast<void*>(wrap_get_proc_address);
}
