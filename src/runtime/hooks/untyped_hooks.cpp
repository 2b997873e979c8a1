#include "runtime/hooks/untyped_hooks.hpp"

#include <algorithm>
#include <bit>

#include "runtime/hooks/function_classes.hpp"
#include "runtime/hooks/hooks.hpp"
#include "runtime/hooks/linked_symbols.hpp"
#include "runtime/tune/segmented_graph_replay.hpp"

namespace gridfit::runtime {

/// The assembly below defines these, with only `symbol` set.
struct UntypedHook : NextFunction {
  std::atomic<bool> is_classified;
  std::atomic<bool> is_per_thread;
  std::atomic<bool> is_unknown_version;  ///< of a function that has a typed hook
  std::atomic<bool> is_table_lookup;
  std::atomic<FunctionClass> function_class;
};
static_assert(sizeof(UntypedHook) <= 32);

/// A hook that is assigned when the program looks up a function.
struct alignas(32) PooledHook {
  UntypedHook hook;
};
constexpr size_t kPooledHookCount = 2048;
constexpr size_t kStubBytes = 32;

extern "C" __attribute__((visibility("hidden"))) PooledHook gridfit_pooled_hooks[kPooledHookCount];
extern "C" __attribute__((visibility("hidden"))) char gridfit_pooled_stubs[kPooledHookCount][kStubBytes];

namespace {

using Word = uintptr_t;
/// More than any driver function takes on the stack.
using StackArguments = std::array<Word, 16>;

bool has_typed_hook(std::string_view symbol) {
  return std::ranges::any_of(
      get_hooks(), [&](const Hook& hook) { return get_base_name(hook.symbol) == get_base_name(symbol); });
}

/// Graph changes are safe in any version, as they replace a variant together with its arguments.
bool is_unknown_version(std::string_view symbol) {
  return classify_function(symbol) != FunctionClass::changes_graph && has_typed_hook(symbol);
}

void classify_hook(UntypedHook& hook) {
  const std::string_view symbol = hook.symbol;
  if (symbol.ends_with("_ptsz")) hook.is_per_thread = true;
  hook.is_unknown_version = is_unknown_version(symbol);
  hook.is_table_lookup = get_base_name(symbol) == "cuGetExportTable";
  hook.function_class = classify_function(symbol);
  hook.is_classified = true;
}

bool is_reported_capture(CUstream stream) {
  CUstreamCaptureStatus status = CU_STREAM_CAPTURE_STATUS_NONE;
  return gpu::get_driver().cuStreamIsCapturing(stream, &status) == CUDA_SUCCESS &&
         status != CU_STREAM_CAPTURE_STATUS_NONE;
}

/// The count increases first, so that no tuning starts once the capture may have begun.
CUresult begin_capture(CUstream stream, const std::function<CUresult()>& forward) {
  ++get_process().capture_count;
  const CUresult status = forward();
  if (status != CUDA_SUCCESS) --get_process().capture_count;
  return on_success(status,
                    [&] { get_process().opaque_capture_count += is_reported_capture(stream) ? 0 : 1; });
}

CUresult end_capture(CUstream stream, const std::function<CUresult()>& forward) {
  Process& process = get_process();
  const bool was_reported = process.capture_count > 0 && is_reported_capture(stream);
  const CUresult status = forward();
  const bool ends_opaque_capture =
      !was_reported && status == CUDA_SUCCESS && process.opaque_capture_count > 0;
  if (ends_opaque_capture) --process.opaque_capture_count;
  if (ends_opaque_capture || (was_reported && !is_reported_capture(stream))) --process.capture_count;
  return status;
}

CUresult dispatch_call(UntypedHook& hook, Word first_argument, Word second_argument,
                       const std::function<CUresult()>& forward) {
  if (!hook.is_classified) classify_hook(hook);
  if (hook.is_unknown_version) {
    get_process().disable_for(get_base_name(hook.symbol));
    log_exceptions([&] { report_unhooked_function(hook.symbol); });
  }
  if (hook.is_table_lookup)
    log_exceptions([&] { report_export_table(reinterpret_cast<const CUuuid*>(second_argument)); });
  auto* stream = reinterpret_cast<CUstream>(first_argument);
  if (hook.is_per_thread) stream = to_per_thread(stream);
  if (hook.function_class == FunctionClass::begins_capture) return begin_capture(stream, forward);
  if (hook.function_class == FunctionClass::ends_capture) return end_capture(stream, forward);
  if (hook.function_class == FunctionClass::changes_graph && get_process().settings.is_profiling())
    record_graph_event(reinterpret_cast<CUgraphExec>(first_argument), GraphEvent::state_changed);
  return forward();
}

}  // namespace

/// Every stub jumps here. The parameters cover the argument registers and the top of the caller's stack, and
/// the stub puts its hook's address in the last floating-point register.
extern "C" __attribute__((used, visibility("hidden"), no_sanitize("address", "thread"))) CUresult
gridfit_call_untyped_hook(Word a, Word b, Word c, Word d, Word e, Word f, double x, double y, double z,
                          double w, double /*xmm4*/, double /*xmm5*/, double /*xmm6*/, double hook_address,
                          StackArguments stack) {
  UntypedHook& hook = *std::bit_cast<UntypedHook*>(hook_address);
  if (must_bypass_hooks()) return call_next(hook, a, b, c, d, e, f, x, y, z, w, stack);
  const auto forward = [=, &hook] {
    return hook.function_class == FunctionClass::pass_through
               ? call_next(hook, a, b, c, d, e, f, x, y, z, w, stack)
               : call_locked(hook, a, b, c, d, e, f, x, y, z, w, stack);
  };
  return run_hook_body(hook, [&] { return dispatch_call(hook, a, b, std::ref(forward)); });
}

void* wrap_untyped_function(std::string_view symbol, void* found, void* raw, bool is_per_thread) {
  const FunctionClass function_class = classify_function(symbol);
  const bool is_replay_hazard =
      function_class == FunctionClass::blocking || function_class == FunctionClass::changes_graph;
  const bool needs_hook = is_replay_hazard ? get_process().settings.is_profiling()
                                           : function_class != FunctionClass::pass_through;
  const bool is_handled = get_call_handler() != nullptr && classify_call(symbol) != CallClass::inert;
  if (!needs_hook && !is_handled && !is_unknown_version(symbol)) return found;

  static std::mutex mutex;
  static std::map<std::tuple<std::string, void*, bool>, size_t> indices;
  const std::scoped_lock lock(mutex);
  const auto [entry, is_new] =
      indices.try_emplace({std::string(symbol), found, is_per_thread}, indices.size());
  if (entry->second >= kPooledHookCount) {
    get_process().disable_for(symbol);
    report_unhooked_function(symbol);
    return found;
  }
  if (UntypedHook& hook = gridfit_pooled_hooks[entry->second].hook; is_new) {
    hook.symbol = std::get<0>(entry->first).c_str();
    hook.is_per_thread = is_per_thread;
    hook.set_address(found, raw);
  }
  return gridfit_pooled_stubs[entry->second];
}

void check_linked_functions() {
  for (const std::string& symbol : list_new_unhooked_imports()) {
    const FunctionClass function_class = classify_function(symbol);
    const bool needs_hook = get_process().settings.is_profiling()
                                ? function_class != FunctionClass::pass_through
                                : function_class == FunctionClass::begins_capture;
    if (needs_hook || is_unknown_version(symbol)) get_process().disable_for(symbol);
    report_unhooked_function(symbol);
  }
}

}  // namespace gridfit::runtime

// A stub cannot be written in C++, because it must leave the arguments where they are.
__asm__(R"(
  .macro gridfit_stub hook
    endbr64
    lea \hook(%rip), %r11
    movq %r11, %xmm7
    jmp gridfit_call_untyped_hook
  .endm

  .macro gridfit_export_symbol symbol
    .pushsection .rodata
    .Lname_\symbol: .asciz "\symbol"
    .popsection
    .pushsection .data
    .balign 32
    .Lhook_\symbol: .quad .Lname_\symbol, 0, 0, 0
    .popsection
    .globl \symbol
    .type \symbol, @function
    \symbol: gridfit_stub .Lhook_\symbol
  .endm

  .macro gridfit_export_twin symbol, suffix
    gridfit_export_symbol \symbol\suffix
  .endm

  # `suffix` names each function's twin for the per-thread default stream.
  .macro gridfit_export suffix, symbols:vararg
    .irp symbol, \symbols
      gridfit_export_symbol \symbol
      .ifnc \suffix, none
        gridfit_export_twin \symbol, \suffix
      .endif
    .endr
  .endm

  .local gridfit_pooled_hooks
  .comm gridfit_pooled_hooks, 2048 * 32, 32
  .pushsection .text
  .balign 32
gridfit_pooled_stubs:
  .set .Lindex, 0
  .rept 2048
    gridfit_stub gridfit_pooled_hooks+32*.Lindex
    .balign 32
    .set .Lindex, .Lindex + 1
  .endr

  # For programs that link to the driver.
  gridfit_export _ptds, cuMemcpyPeer, cuMemcpyDtoD_v2, cuMemcpyDtoA_v2, cuMemcpyAtoD_v2, cuMemcpyAtoA_v2
  gridfit_export _ptds, cuMemcpyAtoH_v2, cuMemcpyHtoA_v2, cuMemcpy2D_v2, cuMemcpy2DUnaligned_v2
  gridfit_export _ptds, cuMemcpy3D_v2, cuMemcpy3DPeer, cuMemsetD8_v2, cuMemsetD16_v2, cuMemsetD32_v2
  gridfit_export _ptds, cuMemsetD2D8_v2, cuMemsetD2D16_v2, cuMemsetD2D32_v2
  gridfit_export _ptsz, cuMemcpyPeerAsync, cuMemcpyDtoDAsync_v2, cuMemcpyAtoHAsync_v2, cuMemcpyHtoAAsync_v2
  gridfit_export _ptsz, cuMemcpy2DAsync_v2, cuMemcpy3DAsync_v2, cuMemcpy3DPeerAsync, cuMemcpyBatchAsync
  gridfit_export _ptsz, cuMemcpyBatchAsync_v2, cuMemcpy3DBatchAsync, cuMemcpy3DBatchAsync_v2
  gridfit_export _ptsz, cuMemcpyWithAttributesAsync, cuMemcpy3DWithAttributesAsync, cuFabricCpyBatchAsync
  gridfit_export _ptsz, cuMemBatchDecompressAsync, cuMemsetD8Async, cuMemsetD16Async, cuMemsetD32Async
  gridfit_export _ptsz, cuMemsetD2D8Async, cuMemsetD2D16Async, cuMemsetD2D32Async, cuMemPrefetchAsync
  gridfit_export _ptsz, cuMemPrefetchAsync_v2, cuMemPrefetchBatchAsync, cuMemDiscardBatchAsync
  gridfit_export _ptsz, cuMemDiscardAndPrefetchBatchAsync, cuMemMapArrayAsync, cuStreamWriteValue32_v2
  gridfit_export _ptsz, cuStreamWriteValue64_v2, cuStreamWaitValue32_v2, cuStreamWaitValue64_v2
  gridfit_export _ptsz, cuStreamBatchMemOp_v2, cuStreamAddCallback, cuStreamAttachMemAsync
  gridfit_export _ptsz, cuLaunchHostFunc, cuLaunchHostFunc_v2, cuSignalExternalSemaphoresAsync
  gridfit_export _ptsz, cuWaitExternalSemaphoresAsync, cuGraphUpload, cuGraphicsUnmapResources
  gridfit_export _ptsz, cuStreamBeginCapture, cuStreamBeginCapture_v2
  gridfit_export _ptsz, cuStreamBeginCaptureToGraph, cuStreamBeginRecaptureToGraph
  gridfit_export _ptsz, cuStreamBeginCaptureToCig, cuStreamEndCapture, cuStreamEndCaptureToCig
  gridfit_export none, cuMemFreeHost, cuMemHostUnregister, cuMemUnmap, cuMemSetAccess, cuMemAdvise
  gridfit_export none, cuMemAdvise_v2, cuMemPoolDestroy, cuMemPoolSetAccess, cuIpcCloseMemHandle
  gridfit_export none, cuArrayDestroy, cuMipmappedArrayDestroy, cuTexObjectDestroy, cuSurfObjectDestroy
  gridfit_export none, cuDestroyExternalMemory, cuFlushGPUDirectRDMAWrites, cuCtxSetLimit, cuCtxDetach
  gridfit_export none, cuCtxDisablePeerAccess, cuMulticastBindAddr, cuMulticastBindAddr_v2
  gridfit_export none, cuMulticastBindMem, cuMulticastBindMem_v2, cuMulticastUnbind
  gridfit_export none, cuLogicalEndpointBindAddr, cuLogicalEndpointBindMem, cuLogicalEndpointUnbind
  gridfit_export none, cuLogicalEndpointDestroy, cuLaunch, cuLaunchGrid, cuLaunchGridAsync
  gridfit_export none, cuLaunchCooperativeKernelMultiDevice, cuGraphicsUnregisterResource
  gridfit_export none, cuGLUnmapBufferObject, cuGLUnmapBufferObjectAsync, cuGLUnregisterBufferObject
  gridfit_export none, cuEGLStreamConsumerDisconnect
  gridfit_export none, cuEGLStreamConsumerReleaseFrame, cuEGLStreamProducerDisconnect
  gridfit_export none, cuEGLStreamProducerPresentFrame, cuEGLStreamProducerReturnFrame, cuGraphExecUpdate
  gridfit_export none, cuGraphExecKernelNodeSetParams, cuGraphExecMemcpyNodeSetParams
  gridfit_export none, cuGraphExecMemsetNodeSetParams, cuGraphExecHostNodeSetParams
  gridfit_export none, cuGraphExecChildGraphNodeSetParams, cuGraphExecBatchMemOpNodeSetParams
  gridfit_export none, cuGraphExecEventRecordNodeSetEvent, cuGraphExecEventWaitNodeSetEvent
  gridfit_export none, cuGraphExecExternalSemaphoresSignalNodeSetParams
  gridfit_export none, cuGraphExecExternalSemaphoresWaitNodeSetParams, cuGraphNodeSetEnabled

  # These matter only to queued launches and kept blocks: all that wait for or mark work, and the commonest others.
  gridfit_export _ptsz, cuStreamSynchronize, cuStreamQuery, cuStreamWaitEvent, cuEventRecord
  gridfit_export _ptsz, cuEventRecordWithFlags, cuStreamSetAttribute, cuStreamCopyAttributes
  gridfit_export none, cuCtxSynchronize, cuCtxSynchronize_v2, cuCtxRecordEvent, cuCtxWaitEvent
  gridfit_export none, cuGreenCtxRecordEvent, cuGreenCtxWaitEvent, cuEventSynchronize, cuEventQuery
  gridfit_export none, cuEventCreate, cuEventDestroy_v2, cuEventElapsedTime, cuEventElapsedTime_v2
  gridfit_export none, cuStreamCreate, cuStreamCreateWithPriority, cuStreamDestroy_v2, cuGetExportTable
  gridfit_export none, cuCtxCreate_v2, cuCtxCreate_v3, cuCtxCreate_v4, cuDevicePrimaryCtxRetain
  gridfit_export none, cuMemGetInfo_v2, cuMemGetAddressRange_v2, cuPointerGetAttribute, cuPointerGetAttributes
  gridfit_export none, cuMemAllocHost_v2, cuMemHostAlloc, cuMemHostRegister_v2, cuMemHostGetDevicePointer_v2
  gridfit_export none, cuModuleGetFunction, cuModuleGetGlobal_v2, cuFuncGetAttribute
  .popsection
)");
