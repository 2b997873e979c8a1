#pragma once

#include <map>
#include <mutex>

#include "runtime/state/call_handler.hpp"
#include "tuning_file/call_policy.hpp"

namespace gridfit::runtime {

/// A CopyStager for each context. Thread-safe.
class ContextStagers {
 public:
  /// Creates the current context's stager if a block of `byte_count` could need it. Pinning memory may wait
  /// for the GPU, so this is called only from cuMemAlloc, which may too.
  void prepare_context(size_t byte_count, const CallPolicy& policy) noexcept;

  /// False if the driver must make the copy, as it must while another thread's copy is being staged.
  bool stage_copy(const CopyCall& copy, const CallPolicy& policy) noexcept;

 private:
  std::mutex mutex_;
  /// By context ID, and empty after a failure. None is destroyed, as its context frees what it holds.
  std::map<unsigned long long, std::optional<calls::CopyStager>> stagers_;
};

}  // namespace gridfit::runtime
