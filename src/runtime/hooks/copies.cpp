// Copies between the host and the GPU, which `tune` and `check` time, and `run` stages.
#include "runtime/hooks/hooks.hpp"
#include "runtime/tune/session.hpp"

namespace gridfit::runtime {
namespace {

using Address = uintptr_t;

/// With `cudaMemcpyDefault`, only the addresses show the direction.
bool is_host_transfer(Address to, Address from) {
  return get_process().allocations.find(to).has_value() != get_process().allocations.find(from).has_value();
}

/// `stream` is the program's argument, whose meaning depends on the hook.
CUresult handle_copy(Hook& hook, const CopyCall& copy, CUstream stream) {
  const Address to = copy.destination;
  const Address from = copy.source;
  const size_t bytes = copy.byte_count;
  const auto forward = [&] { return call_locked(hook, to, from, bytes, stream); };
  if (CallHandler* handler = find_active_call_handler()) return handler->handle_copy(copy, std::ref(forward));
  if (!get_process().settings.only_checks || !is_host_transfer(to, from)) return forward();
  return get_session().handle_copy(copy.stream, bytes,
                                   [&] { return call_next(hook, to, from, bytes, stream); });
}

}  // namespace

// The blocking calls have no stream parameter, and ignore that argument.
#define DEFINE_COPY(name, record, exported, body, resolved_stream, direction, is_blocking)              \
  GRIDFIT_DEFINE_HOOK(name, record, exported, body, kCuda12,                                            \
                      (Address to, Address from, size_t bytes, CUstream stream),                        \
                      (to, from, bytes, stream)) {                                                      \
    return handle_copy(hook, {to, from, bytes, resolved_stream, CopyDirection::direction, is_blocking}, \
                       stream);                                                                         \
  }
#define COPIES(symbol, suffix, legacy_stream, per_thread_stream, direction, is_blocking)                \
  DEFINE_COPY(#symbol, hook_##symbol, exported_##symbol, body_##symbol, legacy_stream, direction,       \
              is_blocking)                                                                              \
  DEFINE_COPY(#symbol #suffix, hook_##symbol##suffix, exported_##symbol##suffix, body_##symbol##suffix, \
              per_thread_stream, direction, is_blocking)

COPIES(cuMemcpy, _ptds, nullptr, CU_STREAM_PER_THREAD, by_address, true)
COPIES(cuMemcpyHtoD_v2, _ptds, nullptr, CU_STREAM_PER_THREAD, upload, true)
COPIES(cuMemcpyDtoH_v2, _ptds, nullptr, CU_STREAM_PER_THREAD, download, true)
COPIES(cuMemcpyAsync, _ptsz, stream, to_per_thread(stream), by_address, false)
COPIES(cuMemcpyHtoDAsync_v2, _ptsz, stream, to_per_thread(stream), upload, false)
COPIES(cuMemcpyDtoHAsync_v2, _ptsz, stream, to_per_thread(stream), download, false)

}  // namespace gridfit::runtime
