// Code and contexts: what is loaded, and when it goes away.
#include <pthread.h>

#include <algorithm>

#include "runtime/hooks/hooks.hpp"
#include "runtime/hooks/untyped_hooks.hpp"
#include "runtime/run/variant_table.hpp"
#include "runtime/tune/session.hpp"
#include "support/subprocess.hpp"

namespace gridfit::runtime {
namespace {

/// Under `run`, results for a larger image that the program frees do not survive a rebuild.
constexpr size_t kMaxCopiedImageBytes = size_t{16} << 20;

bool changes_code(const CUjit_option* options, unsigned count) {
  return std::any_of(options, options + count, [](CUjit_option option) {
    const bool is_log = option >= CU_JIT_WALL_TIME && option <= CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES;
    return !is_log && option != CU_JIT_LOG_VERBOSE && option != CU_JIT_TARGET_FROM_CUCONTEXT;
  });
}

/// `image` is null where the code that runs is not the image's alone.
void register_image(const void* handle, const void* image, bool is_preserved = false) {
  const bool is_profiling = get_process().settings.is_profiling();
  const bool is_needed = image != nullptr && (is_profiling || has_tuning());
  if (is_needed) check_linked_functions();
  get_process().modules.add(
      handle,
      is_needed ? std::make_shared<Image>(image, is_preserved, is_profiling ? SIZE_MAX : kMaxCopiedImageBytes)
                : nullptr);
}

void register_image_file(const void* handle, const char* path) {
  register_image(handle, read_file(path).c_str());
}

template <class Handle>
CUresult unload_image(Hook& hook, Handle handle) {
  get_process().modules.remove(handle);
  const CUresult status = call_locked(hook, handle);
  ++get_process().generation;
  return status;
}

template <class Argument, class IsDestroyed>
CUresult destroy_context(Hook& hook, Argument argument, IsDestroyed is_destroyed) {
  if (get_process().settings.is_profiling()) log_exceptions([] { get_session().release_contexts(); });
  return on_success(call_locked(hook, argument), [&] {
    if (!is_destroyed()) return;
    if (CallHandler* handler = find_active_call_handler()) handler->forget_context();
    get_process().allocations.remove_freed();
    ++get_process().destroyed_context_count;
    ++get_process().generation;
  });
}

/// A required cluster size decides which launches are legal, so the kernel must be identified again.
CUresult handle_attribute_change(CUresult status, CUfunction_attribute attribute) {
  const bool is_cluster_size = attribute >= CU_FUNC_ATTRIBUTE_REQUIRED_CLUSTER_WIDTH &&
                               attribute <= CU_FUNC_ATTRIBUTE_REQUIRED_CLUSTER_DEPTH;
  if (is_cluster_size) ++get_process().generation;
  return status;
}

CUresult release_primary_context(Hook& hook, CUdevice device) {
  return destroy_context(hook, device, [&] {
    unsigned flags = 0;
    int is_active = 0;
    return gpu::get_driver().cuDevicePrimaryCtxGetState(device, &flags, &is_active) != CUDA_SUCCESS ||
           is_active == 0;
  });
}

}  // namespace

GRIDFIT_HOOK(cuInit, kCuda12, (unsigned flags), (flags)) {
  const CUresult status = call_next(hook, flags);
  if (status == CUDA_SUCCESS && !get_process().are_hooks_used.exchange(true))
    pthread_atfork(nullptr, nullptr, [] { is_forked_child = true; });
  static std::once_flag is_reported;
  // A program that only links the runtime may be testing for a GPU, and reports that itself.
  if (status != CUDA_SUCCESS && !get_environment_variable("GRIDFIT_TUNING").empty())
    log_exceptions([&] {
      std::call_once(is_reported, [&] {
        log_message(format_text("no GPU: {}", gpu::DriverError(status, "start CUDA").what()));
      });
    });
  return status;
}

GRIDFIT_HOOK(cuModuleLoad, kCuda12, (CUmodule * module, const char* path), (module, path)) {
  return on_success(call_locked(hook, module, path), [&] { register_image_file(*module, path); });
}

GRIDFIT_HOOK(cuModuleLoadData, kCuda12, (CUmodule * module, const void* image), (module, image)) {
  return on_success(call_locked(hook, module, image), [&] { register_image(*module, image); });
}

GRIDFIT_HOOK(cuModuleLoadFatBinary, kCuda12, (CUmodule * module, const void* image), (module, image)) {
  return on_success(call_locked(hook, module, image), [&] { register_image(*module, image); });
}

GRIDFIT_HOOK(cuModuleLoadDataEx, kCuda12,
             (CUmodule * module, const void* image, unsigned count, CUjit_option* options, void** values),
             (module, image, count, options, values)) {
  return on_success(call_locked(hook, module, image, count, options, values),
                    [&] { register_image(*module, changes_code(options, count) ? nullptr : image); });
}

#define LIBRARY_OPTIONS                                                                              \
  CUjit_option *jit, void **jit_values, unsigned jit_count, CUlibraryOption *options, void **values, \
      unsigned count
#define LIBRARY_ARGUMENTS jit, jit_values, jit_count, options, values, count

GRIDFIT_HOOK(cuLibraryLoadData, kCuda12, (CUlibrary * library, const void* image, LIBRARY_OPTIONS),
             (library, image, LIBRARY_ARGUMENTS)) {
  return on_success(call_locked(hook, library, image, LIBRARY_ARGUMENTS), [&] {
    // cuBLAS gives this option with no array of values.
    const CUlibraryOption* preserved = std::find(options, options + count, CU_LIBRARY_BINARY_IS_PRESERVED);
    const bool is_preserved =
        preserved != options + count && (values == nullptr || values[preserved - options] != nullptr);
    register_image(*library, changes_code(jit, jit_count) ? nullptr : image, is_preserved);
  });
}

GRIDFIT_HOOK(cuLibraryLoadFromFile, kCuda12, (CUlibrary * library, const char* path, LIBRARY_OPTIONS),
             (library, path, LIBRARY_ARGUMENTS)) {
  return on_success(call_locked(hook, library, path, LIBRARY_ARGUMENTS), [&] {
    if (!changes_code(jit, jit_count)) register_image_file(*library, path);
  });
}

GRIDFIT_HOOK(cuLibraryGetModule, kCuda12, (CUmodule * module, CUlibrary library), (module, library)) {
  return on_success(call_next(hook, module, library),
                    [&] { get_process().modules.add_view(*module, library); });
}

GRIDFIT_HOOK(cuLibraryGetKernel, kCuda12, (CUkernel * kernel, CUlibrary library, const char* name),
             (kernel, library, name)) {
  return on_success(call_next(hook, kernel, library, name),
                    [&] { get_process().modules.add_kernel(name, *kernel, library); });
}

GRIDFIT_HOOK(cuFuncSetAttribute, kCuda12, (CUfunction function, CUfunction_attribute attribute, int value),
             (function, attribute, value)) {
  return handle_attribute_change(call_locked(hook, function, attribute, value), attribute);
}

GRIDFIT_HOOK(cuKernelSetAttribute, kCuda12,
             (CUfunction_attribute attribute, int value, CUkernel kernel, CUdevice device),
             (attribute, value, kernel, device)) {
  return handle_attribute_change(call_locked(hook, attribute, value, kernel, device), attribute);
}

GRIDFIT_HOOK(cuModuleUnload, kCuda12, (CUmodule module), (module)) { return unload_image(hook, module); }

GRIDFIT_HOOK(cuLibraryUnload, kCuda12, (CUlibrary library), (library)) { return unload_image(hook, library); }

GRIDFIT_HOOK(cuCtxDestroy_v2, kCuda12, (CUcontext context), (context)) {
  return destroy_context(hook, context, [] { return true; });
}

GRIDFIT_HOOK(cuDevicePrimaryCtxReset_v2, kCuda12, (CUdevice device), (device)) {
  return destroy_context(hook, device, [] { return true; });
}

GRIDFIT_HOOK(cuDevicePrimaryCtxReset, 7000, (CUdevice device), (device)) {
  return destroy_context(hook, device, [] { return true; });
}

GRIDFIT_HOOK(cuDevicePrimaryCtxRelease_v2, kCuda12, (CUdevice device), (device)) {
  return release_primary_context(hook, device);
}

GRIDFIT_HOOK(cuDevicePrimaryCtxRelease, 7000, (CUdevice device), (device)) {
  return release_primary_context(hook, device);
}

GRIDFIT_HOOK(cuGreenCtxCreate, 12040,
             (CUgreenCtx * context, CUdevResourceDesc resources, CUdevice device, unsigned flags),
             (context, resources, device, flags)) {
  get_process().has_green_contexts = true;
  return call_locked(hook, context, resources, device, flags);
}

}  // namespace gridfit::runtime
