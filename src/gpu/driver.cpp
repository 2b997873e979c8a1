#include "gpu/driver.hpp"

#include <dlfcn.h>
#include <link.h>

#include <atomic>
#include <filesystem>

namespace gridfit::gpu {
namespace {

constexpr const char* kLibrary = "libcuda.so.1";

template <class Function>
void load_function(Function& function, const char* name) {
  function = reinterpret_cast<Function>(find_driver_symbol(name));
  if (function == nullptr)
    fail("the NVIDIA driver is too old: it lacks {}, and gridfit needs CUDA 12.5 or later", name);
}

Driver open_driver() {
  if (dlopen(kLibrary, RTLD_NOW) == nullptr)
    fail("no GPU: the NVIDIA driver ({}) is not installed", kLibrary);
  Driver driver;
// The second macro lets cuda.h turn a name into its current version, such as cuMemAlloc_v2.
#define GRIDFIT_LOAD_VERSION(name) load_function(driver.name, #name);
#define GRIDFIT_LOAD(name) GRIDFIT_LOAD_VERSION(name)
  GRIDFIT_DRIVER_FUNCTIONS(GRIDFIT_LOAD)
  load_function(driver.elapsed_time, "cuEventElapsedTime");
  return driver;
}

std::string describe_status(CUresult status) {
  const char* text = nullptr;
  get_driver().cuGetErrorString(status, &text);
  return text != nullptr ? text : format_text("CUDA error {}", static_cast<int>(status));
}

}  // namespace

GRIDFIT_BEFORE_SANITIZERS Dlsym get_system_dlsym() {
  static void* known = nullptr;  // with no guard, which a sanitizer would intercept
  void* found = __atomic_load_n(&known, __ATOMIC_RELAXED);
  if (found == nullptr) {
    found = dlvsym(RTLD_NEXT, "dlsym", "GLIBC_2.2.5");
    __atomic_store_n(&known, found, __ATOMIC_RELAXED);
  }
  return reinterpret_cast<Dlsym>(found);
}

GRIDFIT_BEFORE_SANITIZERS Dlsym get_next_dlsym() {
  static void* known = nullptr;
  void* found = __atomic_load_n(&known, __ATOMIC_RELAXED);
  if (found == nullptr) {
    found = get_system_dlsym()(RTLD_NEXT, "dlsym");
    __atomic_store_n(&known, found, __ATOMIC_RELAXED);
  }
  return reinterpret_cast<Dlsym>(found);
}

void* find_driver_symbol(const char* name) {
  void* library = dlopen(kLibrary, RTLD_NOW);
  return library != nullptr ? get_next_dlsym()(library, name) : nullptr;
}

void* find_raw_driver_symbol(const char* name) {
  void* library = dlopen(kLibrary, RTLD_NOW | RTLD_NOLOAD);
  return library != nullptr ? get_system_dlsym()(library, name) : nullptr;
}

uint64_t get_library_load_count() {
  uint64_t load_count = 0;
  dl_iterate_phdr(
      [](dl_phdr_info* first, size_t, void* count) {
        *static_cast<uint64_t*>(count) = first->dlpi_adds;
        return 1;
      },
      &load_count);
  return load_count;
}

bool is_driver_loaded() {
  static std::atomic<bool> is_loaded = false;
  static std::atomic<uint64_t> checked_load_count = 0;
  if (is_loaded) return true;
  // dlopen searches the disk, so it is called only after another library has been loaded.
  const uint64_t load_count = get_library_load_count();
  if (checked_load_count != load_count && find_raw_driver_symbol("cuInit") != nullptr) is_loaded = true;
  checked_load_count = load_count;
  return is_loaded;
}

const Driver& get_driver() {
  static const Driver opened = open_driver();
  return opened;
}

bool has_usable_driver() noexcept try {
  get_driver();
  return true;
} catch (const std::exception&) {
  return false;
}

int get_driver_version() {
  int version = 0;
  check(get_driver().cuDriverGetVersion(&version), "query the driver's version");
  return version;
}

std::string get_driver_release() {
  Dl_info library{};
  dladdr(find_raw_driver_symbol("cuInit"), &library);
  return format_text("{} {}", get_driver_version(),
                     std::filesystem::canonical(library.dli_fname).filename().string());
}

DriverError::DriverError(CUresult status, std::string_view action)
    : Error(format_text("cannot {}: {}", action, describe_status(status))), status_(status) {}

}  // namespace gridfit::gpu
