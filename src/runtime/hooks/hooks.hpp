// The driver functions that the runtime replaces.
//
// A program reaches the driver by linking to it, through dlsym, or through cuGetProcAddress,
// as the CUDA runtime does. Each hook is exported under the driver's symbol, which covers
// the first; interpose.cpp covers the others.
#pragma once

#include <atomic>
#include <optional>
#include <span>

#include "runtime/hooks/call_dispatch.hpp"
#include "runtime/state/api_lock.hpp"
#include "runtime/state/process.hpp"

namespace gridfit::runtime {

/// The function behind a hook: another interposer's, such as a quota library's, or else the driver's.
struct NextFunction {
  const char* symbol;  ///< as the driver exports it: "cuMemAlloc_v2", "cuLaunchKernel_ptsz"
  std::atomic<void*> address = nullptr;
  std::atomic<bool> is_interposer = false;
  std::atomic<CallClass> call_class = CallClass::unclassified;

  /// Null if the driver does not have it.
  void* find_address();
  /// After the program has looked the function up, and got `found` for the driver's `raw` address.
  void set_address(void* found, void* raw);
};

/// Set while a hook calls another interposer, which may call the hook again.
inline thread_local constinit bool is_in_interposer = false;
/// Set in a child that was forked after CUDA started. It cannot use CUDA, and has copies of locked mutexes.
inline constinit bool is_forked_child = false;

inline bool must_bypass_hooks() { return is_in_interposer || is_forked_child; }

template <class... Arguments>
CUresult call_next(NextFunction& next, Arguments... arguments) {
  void* const address = is_in_interposer ? gpu::find_raw_driver_symbol(next.symbol) : next.find_address();
  const auto function = reinterpret_cast<CUresult (*)(Arguments...)>(address);
  if (function == nullptr) return CUDA_ERROR_NOT_SUPPORTED;
  if (!next.is_interposer) return function(arguments...);
  const bool was_in_interposer = std::exchange(is_in_interposer, true);
  const CUresult status = function(arguments...);
  is_in_interposer = was_in_interposer;
  return status;
}

/// Blocks while a launch is being replayed.
template <class... Arguments>
CUresult call_locked(NextFunction& next, Arguments... arguments) {
  std::optional<SharedApiLock> api_lock;
  if (get_process().settings.is_profiling()) api_lock.emplace();
  return call_next(next, arguments...);
}

template <class Body>
CUresult run_hook_body(NextFunction& function, Body body) {
  return get_call_handler() != nullptr ? dispatch_to_handler(function, std::ref(body)) : body();
}

/// Runs the bookkeeping for a call if it has succeeded.
template <class Action>
CUresult on_success(CUresult status, Action action) noexcept {
  if (status == CUDA_SUCCESS) log_exceptions(action);
  return status;
}

/// The linker collects the hooks in one section, so they exist before any constructor has run.
struct alignas(64) Hook : NextFunction {
  int version;  ///< a CUDA version for which cuGetProcAddress returns this symbol
  void (*replacement)();
};

std::span<Hook> get_hooks();

constexpr int kCuda12 = 12000;

/// Converts the stream of a `_ptsz` function to what the other functions take.
inline CUstream to_per_thread(CUstream stream) { return stream != nullptr ? stream : CU_STREAM_PER_THREAD; }

}  // namespace gridfit::runtime

// NOLINTBEGIN(bugprone-macro-parentheses)

/// Defines the hook for a symbol; its body follows, and has the Hook as `hook`. Names are pasted and quoted,
/// never passed on, as cuda.h defines many of them as macros.
#define GRIDFIT_HOOK(symbol, version, parameters, arguments)                                         \
  GRIDFIT_DEFINE_HOOK(#symbol, hook_##symbol, exported_##symbol, body_##symbol, version, parameters, \
                      arguments)

#define GRIDFIT_UNPACK(...) __VA_ARGS__
#define GRIDFIT_DEFINE_HOOK(name, record, exported, body, version, parameters, arguments)       \
  static CUresult body(::gridfit::runtime::Hook& hook, GRIDFIT_UNPACK parameters);              \
  extern "C" __attribute__((visibility("default"))) CUresult exported parameters __asm__(name); \
  __attribute__((used, section("gridfit_hooks"))) static ::gridfit::runtime::Hook record{       \
      {name}, version, reinterpret_cast<void (*)()>(&exported)};                                \
  CUresult exported parameters {                                                                \
    return must_bypass_hooks()                                                                  \
               ? call_next(record, GRIDFIT_UNPACK arguments)                                    \
               : run_hook_body(record, [&] { return body(record, GRIDFIT_UNPACK arguments); }); \
  }                                                                                             \
  static CUresult body(::gridfit::runtime::Hook& hook, GRIDFIT_UNPACK parameters)

// NOLINTEND(bugprone-macro-parentheses)
