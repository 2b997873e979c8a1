#include "runtime/capture/compiler_hooks.hpp"

#include <dlfcn.h>
#include <link.h>

#include <algorithm>
#include <array>

#include "runtime/capture/nvjitlink.hpp"
#include "runtime/capture/nvrtc.hpp"
#include "runtime/state/process.hpp"

namespace gridfit::runtime {
namespace {

/// Functions that call `kHook` with one library's function as `next`. Each is bound on first use.
template <auto kHook, class = decltype(kHook)>
class Thunks;

template <auto kHook, class Result, class Next, class... Arguments>
class Thunks<kHook, Result (*)(Next, Arguments...)> {
 public:
  /// Returns `target` itself once every thunk is bound to another copy of the library.
  static void* bind_target(void* target) {
    const std::array thunks{&call_hook<0>, &call_hook<1>, &call_hook<2>, &call_hook<3>};
    for (size_t i = 0; i < thunks.size(); ++i) {
      void* bound = nullptr;
      if (targets[i].compare_exchange_strong(bound, target) || bound == target)
        return reinterpret_cast<void*>(thunks[i]);
    }
    return target;
  }

 private:
  template <size_t kIndex>
  static Result call_hook(Arguments... arguments) {
    return kHook(reinterpret_cast<Next>(targets[kIndex].load()), arguments...);
  }

  static inline constinit std::array<std::atomic<void*>, 4> targets{};
};

struct CompilerHook {
  std::string_view symbol;
  void* (*bind_target)(void*);
};

constexpr std::array kCompilerHooks{
    CompilerHook{"nvrtcGetCUBIN", Thunks<get_nvrtc_cubin>::bind_target},
    CompilerHook{"nvJitLinkCreate", Thunks<create_link>::bind_target},
    CompilerHook{"nvJitLinkAddData", Thunks<add_link_data>::bind_target},
    CompilerHook{"nvJitLinkAddFile", Thunks<add_link_file>::bind_target},
    CompilerHook{"nvJitLinkGetLinkedCubin", Thunks<get_linked_cubin>::bind_target},
    CompilerHook{"nvJitLinkDestroy", Thunks<destroy_link>::bind_target}};

/// The definition that the loader would have bound `caller` to: a global one, or else one among the caller's
/// dependencies. A caller that was given the address may have neither, so every library is tried last.
void* find_linked_definition(const void* caller, const char* symbol, const char* version, const void* own) {
  if (void* global = dlvsym(RTLD_NEXT, symbol, version)) return global;
  std::vector<std::string> paths;
  if (Dl_info library{}; dladdr(caller, &library) != 0) paths.emplace_back(library.dli_fname);
  dl_iterate_phdr(
      [](dl_phdr_info* library, size_t /*size*/, void* result) {
        static_cast<std::vector<std::string>*>(result)->emplace_back(library->dlpi_name);
        return 0;
      },
      &paths);
  void* address = nullptr;
  for (auto path = paths.begin(); path != paths.end() && (address == nullptr || address == own); ++path) {
    void* const library = dlopen(path->c_str(), RTLD_LAZY | RTLD_NOLOAD);
    if (library == nullptr) continue;
    address = dlvsym(library, symbol, version);
    dlclose(library);
  }
  dlerror();  // the program must not see these lookups' errors
  return address != own ? address : nullptr;
}

nvrtcResult get_linked_nvrtc_cubin(const void* caller, const char* version, nvrtcProgram program,
                                   char* cubin) {
  const void* const own = dlvsym(RTLD_DEFAULT, "nvrtcGetCUBIN", version);
  const auto next = reinterpret_cast<decltype(&nvrtcGetCUBIN)>(
      find_linked_definition(caller, "nvrtcGetCUBIN", version, own));
  return next != nullptr ? get_nvrtc_cubin(next, program, cubin) : NVRTC_ERROR_INTERNAL_ERROR;
}

}  // namespace

bool has_compiler_hook(const char* symbol) {
  return std::ranges::contains(kCompilerHooks, std::string_view(symbol), &CompilerHook::symbol) &&
         get_process().settings.is_profiling();
}

void* find_hooked_compiler_symbol(void* library, const char* symbol) {
  void* const found = gpu::get_next_dlsym()(library, symbol);
  if (found == nullptr) return nullptr;
  return std::ranges::find(kCompilerHooks, std::string_view(symbol), &CompilerHook::symbol)
      ->bind_target(found);
}

// For programs that link to NVRTC. A version with a single @ is not the default one, so neither dlsym nor a
// static linker finds these, and they cannot be mistaken for the library.
#define GRIDFIT_EXPORT_NVRTC_HOOK(major)                                                               \
  extern "C" __attribute__((visibility("default"))) nvrtcResult gridfit_get_cubin_##major(             \
      nvrtcProgram program, char* cubin) {                                                             \
    return get_linked_nvrtc_cubin(__builtin_return_address(0), "libnvrtc.so." #major, program, cubin); \
  }                                                                                                    \
  __asm__(".symver gridfit_get_cubin_" #major ", nvrtcGetCUBIN@libnvrtc.so." #major ", remove");

GRIDFIT_EXPORT_NVRTC_HOOK(12)
GRIDFIT_EXPORT_NVRTC_HOOK(13)

}  // namespace gridfit::runtime
