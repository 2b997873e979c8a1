#pragma once

#include <cstddef>
#include <memory>

namespace gridfit {

/// memcpy on several threads, for one caller at a time. The workers poll for work between `wake_workers` and
/// `park_workers`, and exit when they have been parked for a while, so they never keep a process alive.
class ParallelCopier {
 public:
  ParallelCopier();

  /// `thread_count` includes the caller. Fewer take part if threads cannot be started.
  void wake_workers(unsigned thread_count);
  void park_workers();
  void copy_bytes(void* destination, const void* source, size_t byte_count);

 private:
  struct State;
  std::shared_ptr<State> state_;  ///< shared with the workers
};

}  // namespace gridfit
