// `gridfit run`: replaces launches with stored variants.
#pragma once

#include "hardware/planner.hpp"
#include "runtime/state/launch_call.hpp"

namespace gridfit::runtime {

/// The launch to make instead, with storage for its arguments.
struct Substitute {
  CUfunction function;
  Shape shape;
  uint64_t shared_bytes;
  void** arguments;
  ArgumentPointers unpacked;
  VariantArguments extended;
};

/// Whether the tuning file has an entry. The first call reads it. False under `tune` and `check`.
bool has_tuning();

/// Loads the variants into the current context. Call it before anything that can give the GPU work.
void preload_variants() noexcept;

/// False if the original must run. Lock-free once the thread has seen the kernel and its buffers.
bool find_substitute(const LaunchCall& launch, Substitute& substitute) noexcept;

/// For `gridfit::launch`: the stored launch that is faster than the planned one, if there is one.
std::optional<LaunchConfig> find_declared(CUfunction function, CUstream stream, const Gpu& gpu,
                                          const PlanRequest& request, const LaunchConfig& planned);

}  // namespace gridfit::runtime
