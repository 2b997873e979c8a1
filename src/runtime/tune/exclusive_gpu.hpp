#pragma once

#include "runtime/state/api_lock.hpp"
#include "runtime/state/process.hpp"

namespace gridfit::runtime {

/// While this exists, the program has no work on the GPU and its other threads cannot add any.
class ExclusiveGpu {
 public:
  /// Throws Skip if the program's calls or its work in `contexts` outlast `timeout`, as a kernel that waits
  /// for a later launch would. Throws DriverError if that work has failed.
  ExclusiveGpu(const std::set<CUcontext>& contexts, std::chrono::milliseconds timeout);

 private:
  ExclusiveApiLock api_lock_;
};

}  // namespace gridfit::runtime
