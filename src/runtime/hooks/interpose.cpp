// Returns the hooks where a program looks up functions at run time.
#include <dlfcn.h>

#include <algorithm>

#include "runtime/capture/compiler_hooks.hpp"
#include "runtime/hooks/function_classes.hpp"
#include "runtime/hooks/hooks.hpp"
#include "runtime/hooks/linked_symbols.hpp"
#include "runtime/hooks/untyped_hooks.hpp"

// The linker defines these.
extern "C" gridfit::runtime::Hook __start_gridfit_hooks, __stop_gridfit_hooks;

namespace gridfit::runtime {
namespace {

bool is_per_thread_symbol(std::string_view symbol) {
  return symbol.ends_with("_ptsz") || symbol.ends_with("_ptds");
}

/// The driver's own answer, whatever other interposers return.
void* get_raw_proc_address(const char* name, int version, cuuint64_t flags) {
  static const auto get_proc_address =
      reinterpret_cast<decltype(&cuGetProcAddress)>(gpu::find_raw_driver_symbol("cuGetProcAddress_v2"));
  void* address = nullptr;
  if (get_proc_address != nullptr) get_proc_address(name, &address, version, flags, nullptr);
  return address;
}

/// Matching by address, not by name, means that a version with another signature never gets a typed hook.
std::map<void*, Hook*> map_hooks_by_address() {
  std::map<void*, Hook*> hooks;
  for (Hook& hook : get_hooks()) {
    const std::string name(get_base_name(hook.symbol));
    const cuuint64_t flags = is_per_thread_symbol(hook.symbol) ? CU_GET_PROC_ADDRESS_PER_THREAD_DEFAULT_STREAM
                                                               : CU_GET_PROC_ADDRESS_LEGACY_STREAM;
    if (void* address = get_raw_proc_address(name.c_str(), hook.version, flags))
      hooks.emplace(address, &hook);
  }
  return hooks;
}

void* wrap_function(Hook* hook, const char* symbol, void* found, void* raw, bool is_per_thread) {
  if (hook == nullptr) return wrap_untyped_function(symbol, found, raw, is_per_thread);
  if (found != reinterpret_cast<void*>(hook->replacement)) hook->set_address(found, raw);
  return reinterpret_cast<void*>(hook->replacement);
}

CUresult wrap_proc_address(CUresult status, const char* name, void** address, int version, cuuint64_t flags) {
  return on_success(status, [&] {
    static const std::map<void*, Hook*> hooks = map_hooks_by_address();
    void* const raw = get_raw_proc_address(name, version, flags);
    if (raw == nullptr || *address == nullptr) return;
    const auto hook = hooks.find(raw);
    *address = wrap_function(hook != hooks.end() ? hook->second : nullptr, name, *address, raw,
                             flags == CU_GET_PROC_ADDRESS_PER_THREAD_DEFAULT_STREAM);
  });
}

void* find_wrapped_symbol(void* library, const char* symbol) {
  if (is_in_interposer) return gpu::get_system_dlsym()(library, symbol);
  void* const raw = gpu::find_raw_driver_symbol(symbol);
  const bool is_driver_function = raw != nullptr && gpu::get_system_dlsym()(library, symbol) == raw;
  is_in_interposer = true;
  void* found = gpu::get_next_dlsym()(library, symbol);  // last, so that dlerror describes it
  is_in_interposer = false;
  if (found == nullptr || !is_driver_function || is_forked_child) return found;
  const auto hook = std::ranges::find(get_hooks(), std::string_view(symbol), &Hook::symbol);
  log_exceptions([&] {
    found = wrap_function(hook != get_hooks().end() ? &*hook : nullptr, symbol, found, raw,
                          is_per_thread_symbol(symbol));
  });
  return found;
}

/// The result of these lookups depends on the caller, so it cannot be wrapped.
void report_global_lookup(void* library, const char* symbol) noexcept {
  if (is_in_interposer) return;
  log_exceptions([&] {
    if (get_call_handler() != nullptr && (library == RTLD_NEXT || !is_exported_symbol(symbol)))
      report_unhooked_function(symbol);
  });
}

}  // namespace

std::span<Hook> get_hooks() { return {&__start_gridfit_hooks, &__stop_gridfit_hooks}; }

void* NextFunction::find_address() {
  if (address == nullptr) {
    // The program links to this symbol, so the next function is the one that it would have been bound to.
    void* found = gpu::get_system_dlsym()(RTLD_NEXT, symbol);
    if (found == nullptr) found = gpu::find_driver_symbol(symbol);
    set_address(found, gpu::find_raw_driver_symbol(symbol));
  }
  return address;
}

void NextFunction::set_address(void* found, void* raw) {
  if (found != raw) is_interposer = true;
  if (found != raw || address == nullptr) address = found;
}

GRIDFIT_HOOK(cuGetProcAddress, 11030, (const char* name, void** address, int version, cuuint64_t flags),
             (name, address, version, flags)) {
  return wrap_proc_address(call_next(hook, name, address, version, flags), name, address, version, flags);
}

GRIDFIT_HOOK(cuGetProcAddress_v2, kCuda12,
             (const char* name, void** address, int version, cuuint64_t flags,
              CUdriverProcAddressQueryResult* result),
             (name, address, version, flags, result)) {
  return wrap_proc_address(call_next(hook, name, address, version, flags, result), name, address, version,
                           flags);
}

/// Returns the function that `dlsym` jumps to.
extern "C" __attribute__((used)) GRIDFIT_BEFORE_SANITIZERS gpu::Dlsym gridfit_choose_dlsym(void* library,
                                                                                           const char* name) {
  if (name == nullptr) return gpu::get_next_dlsym();
  const bool is_driver_name = name[0] == 'c' && name[1] == 'u' && name[2] >= 'A' && name[2] <= 'Z';
  if (is_driver_name && (library == RTLD_NEXT || library == RTLD_DEFAULT))
    report_global_lookup(library, name);
  if (library == RTLD_NEXT) return gpu::get_next_dlsym();
  if (library != RTLD_DEFAULT && name[0] == 'c' && name[1] == 'u') return find_wrapped_symbol;
  // RTLD_DEFAULT has the same result here as in the caller only if the symbol is in the global scope.
  const bool is_compiler_function = name[0] == 'n' && name[1] == 'v' && has_compiler_hook(name) &&
                                    gpu::get_system_dlsym()(library, name) != nullptr;
  return is_compiler_function ? find_hooked_compiler_symbol : gpu::get_next_dlsym();
}

}  // namespace gridfit::runtime

// dlsym resolves RTLD_NEXT and RTLD_DEFAULT from its return address. So it must be reached by a jump, which
// only assembly can promise.
#if defined(__x86_64__)
__asm__(R"(
  .pushsection .text
  .globl dlsym
  .type dlsym, @function
dlsym:
  .cfi_startproc
  endbr64
  push %rdi
  push %rsi
  push %rax
  .cfi_adjust_cfa_offset 24
  call gridfit_choose_dlsym
  pop %rsi
  pop %rsi
  pop %rdi
  .cfi_adjust_cfa_offset -24
  jmp *%rax
  .cfi_endproc
  .size dlsym, . - dlsym
  .popsection
)");
#else
#error "gridfit's runtime supports x86-64 Linux"
#endif
