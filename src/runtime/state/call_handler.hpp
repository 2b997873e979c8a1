#pragma once

#include "calls/copy_stager.hpp"
#include "calls/driver_call.hpp"
#include "runtime/state/call_class.hpp"
#include "runtime/state/launch_call.hpp"

namespace gridfit::runtime {

using calls::DriverCall;

constexpr size_t kMinStagedCopyBytes = size_t{2} << 20;

enum class CopyDirection { by_address, upload, download };

struct CopyCall {
  uint64_t destination = 0;
  uint64_t source = 0;
  size_t byte_count = 0;
  CUstream stream = nullptr;  ///< as the calls without `_ptsz` take it
  CopyDirection direction = CopyDirection::by_address;
  bool is_blocking = false;
};

enum class Restriction { no_batching, no_keeping, neither };

/// Sees every driver call that is not inert: `tune` records them, and `run` batches launches, stages copies
/// and keeps allocations. In each function, `forward` is the program's own call. Thread-safe.
class CallHandler {
 public:
  virtual ~CallHandler() = default;

  /// Encloses the whole hook, and so the functions below.
  virtual CUresult handle_call(CallClass call_class, const DriverCall& forward) = 0;
  virtual CUresult handle_launch(const LaunchCall& launch, const DriverCall& forward) = 0;
  virtual CUresult handle_copy(const CopyCall& copy, const DriverCall& forward) = 0;
  virtual CUresult handle_allocation(CUdeviceptr* address, size_t byte_count, const DriverCall& forward) = 0;
  virtual CUresult handle_free(CUdeviceptr address, const DriverCall& forward) = 0;

  /// A function other than cuMemFree frees this block.
  virtual void forget_block(CUdeviceptr address) = 0;
  /// A context has been destroyed.
  virtual void forget_context() = 0;
  /// For the rest of the process. `cause` completes "because ...".
  virtual void restrict_calls(Restriction restriction, std::string_view cause) = 0;
};

/// "Launches are not batched, because ..."
std::string describe_restriction(Restriction restriction, std::string_view cause);

/// The context of a launch that may be batched, or null.
CUcontext find_batching_context(const LaunchCall& launch);

/// Empty unless the copy is between mapped pageable memory and one allocation of the current context, and no
/// stream is being captured. All other copies are left to the driver, which also reports their errors.
std::optional<calls::PageableCopy> find_pageable_copy(const CopyCall& copy);

/// The file name of this process's executable, which a CallPolicy is tied to.
std::string get_program_name();

}  // namespace gridfit::runtime
