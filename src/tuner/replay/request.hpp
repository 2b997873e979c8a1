// What the runtime tells the tuner about a launch.
#pragma once

#include <functional>

#include "gpu/handles.hpp"

namespace gridfit::tuner {

struct MemoryQueries {
  /// Any allocation that the GPU can reach.
  std::function<std::optional<gpu::Allocation>(uint64_t address)> locate;
  /// The allocations that `run` will see.
  FindAllocation find;
  /// The exclusive allocations of the current context.
  std::function<std::vector<AddressRange>()> list_exclusive;
  /// A `__device__` or `__constant__` variable of the kernel's module. Throws if it cannot be found.
  std::function<AddressRange(const std::string& name)> find_variable;
};

struct LaunchRequest {
  CUfunction function = nullptr;
  Shape shape;
  uint64_t shared_bytes = 0;
  std::vector<void*> arguments;
  std::vector<size_t> argument_bytes;
  MemoryQueries memory;
};

/// No allocation is below this address, so a smaller argument is an offset or a size.
constexpr int64_t kLowestAddress = int64_t{1} << 32;

}  // namespace gridfit::tuner
