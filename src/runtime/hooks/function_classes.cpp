#include "runtime/hooks/function_classes.hpp"

#include <fnmatch.h>

#include <algorithm>
#include <array>
#include <string>

#include "support/text.hpp"

namespace gridfit::runtime {
namespace {

// clang-format off
constexpr std::array kPassThroughPatterns{
    "*Get*", "*Query", "*Synchronize", "*Create*", "*Enumerate*", "*WaitEvent", "*RecordEvent",
    "cuCheckpoint*", "cuCoredump*", "cuDevice*", "cuDev*Resource*", "cuEvent*", "cuFunc*", "cuKernel*", "cuLink*",
    "cuLogs*", "cuOccupancy*", "cuParamSet*", "cuProfiler*", "cuSurfRef*", "cuTensorMap*", "cuTexRef*", "*UserObject*",
    "cuCtxAttach", "cuCtx*Current", "cuCtxEnablePeerAccess", "cuCtxFromGreenCtx", "cuCtxResetPersistingL2Cache",
    "cuCtxSet*Config", "cuCtxSetFlags", "cuGreenCtxDestroy",
    "cuGraphAdd*", "cuGraph*NodeSet*", "cuGraphClone", "cuGraphDebugDotPrint", "cuGraphDestroy*",
    "cuGraphKernelNodeCopyAttributes", "cuGraphNodeFindInClone", "cuGraphRemoveDependencies",
    "cuStream*Attribute*", "cuStreamDestroy", "cuStreamIsCapturing", "cuStreamUpdateCaptureDependencies",
    "cuThreadExchangeStreamCaptureMode",
    // These add memory or handles, and change no existing allocation.
    "cuMemAddress*", "cuMemAllocHost", "cuMemHostAlloc", "cuMemHostRegister", "cuMemMap", "cuMemRelease",
    "cuMemRetainAllocationHandle", "cuMem*ShareableHandle", "cuMemPoolImportPointer", "cuMemPoolSetAttribute",
    "cuMemPoolTrimTo", "cuMemSetMemPool", "cuImportExternal*", "cuDestroyExternalSemaphore", "cuIpcOpen*",
    "cuMulticastAddDevice", "cuLogicalEndpointAddDevice", "cuLogicalEndpointId*", "cuLogicalEndpoint??port",
    "cuGLInit", "cuGLRegister*", "cuGLMap*", "cuGraphics*Register*", "cuGraphicsMapResources", "*MapFlags",
    "cuEGLStream*Connect*", "cuEGLStreamConsumerAcquireFrame"};

/// The first match counts. A function that orders work must never match an inert pattern, so those are narrow.
constexpr std::pair<CallClass, std::string_view> kCallPatterns[]{
    {CallClass::inert,
     "cuGetProcAddress cuGetError* cuDriverGetVersion cuCtx*Current cuCtxGetDevice cuCtxGetId cuCtxGetApiVersion "
     "cuCtxGetFlags cuCtxGetLimit cuCtxGet*Config cuCtxGetStreamPriorityRange cuDeviceGet cuDeviceGetCount "
     "cuDeviceGetAttribute cuDeviceGetName cuDeviceGetUuid cuDeviceGet*BusId cuDeviceTotalMem cuDeviceCanAccessPeer "
     "cuDeviceComputeCapability cuDevicePrimaryCtxGetState cuModuleGetLoadingMode cuStreamIsCapturing "
     "cuStreamGetCaptureInfo cuStreamGetCtx cuStreamGetDevice cuStreamGetFlags cuStreamGetId cuStreamGetPriority "
     "cuThreadExchangeStreamCaptureMode"},
    {CallClass::code_query, "cuFuncGet* cuKernelGet* cuOccupancy* cuLibraryGetKernel cuModuleGetFunction"},
    {CallClass::launch, "cuLaunchKernel cuLaunchKernelEx cuLaunchCooperativeKernel"},
    {CallClass::wait, "cuCtxSynchronize cuStreamSynchronize cuEventSynchronize cuStreamQuery cuEventQuery"},
    {CallClass::block_allocation, "cuMemAlloc cuMemFree"},
    {CallClass::graph_launch, "cuGraphLaunch"},
    {CallClass::copy, "cuMemcpy* cuMemset*"},
    {CallClass::allocation, "cuMemAlloc* cuMemFree* cuMemHostAlloc cuMemHostRegister cuMemHostUnregister"},
    {CallClass::stream_work,
     "cuEventRecord* cuEventCreate cuEventDestroy cuEventElapsedTime cuStreamWait* cuStreamWriteValue* "
     "cuStreamAddCallback cuLaunchHostFunc cuMemPrefetchAsync cuMemGetInfo"},
    {CallClass::exposes_block, "cuPointer* cuIpc* cuMemGetHandleForAddressRange cuCtxEnablePeerAccess"},
    {CallClass::changes_launches,
     "cuStreamSetAttribute cuStreamCopyAttributes cuTexRefSet* cuSurfRefSet* cuProfilerStart"}};
// clang-format on

}  // namespace

FunctionClass classify_function(std::string_view symbol) {
  const std::string name(get_base_name(symbol));
  if (name.starts_with("cuStreamBegin")) return FunctionClass::begins_capture;
  if (name.starts_with("cuStreamEnd")) return FunctionClass::ends_capture;
  if ((name.starts_with("cuGraphExec") && !name.contains("Get")) || name == "cuGraphNodeSetEnabled")
    return FunctionClass::changes_graph;
  const bool passes_through = std::ranges::any_of(
      kPassThroughPatterns, [&](const char* pattern) { return fnmatch(pattern, name.c_str(), 0) == 0; });
  return passes_through ? FunctionClass::pass_through : FunctionClass::blocking;
}

CallClass classify_call(std::string_view symbol) {
  const std::string name(get_base_name(symbol));
  for (const auto& [call_class, patterns] : kCallPatterns) {
    for (const std::string_view pattern : split(patterns, ' ')) {
      if (fnmatch(std::string(pattern).c_str(), name.c_str(), 0) == 0) return call_class;
    }
  }
  return CallClass::other;
}

}  // namespace gridfit::runtime
