#pragma once

#include <map>

#include "gpu/kernel_timer.hpp"
#include "gpu/snapshot.hpp"
#include "tuner/replay/launcher.hpp"
#include "variant/kernel_summary.hpp"

namespace gridfit::tuner {

/// A launch of the program's that can be run repeatedly from the same memory. The destructor restores the
/// program's memory. Nothing else may use the GPU meanwhile, and a function of memory_discovery.hpp must save
/// the launch's outputs before anything runs.
class Replay {
 public:
  Replay(const KernelSummary& summary, const LaunchRequest& request, const gpu::WorkStream& stream);

  /// Makes an allocation restorable: in place if it is exclusive, and otherwise as a private copy, which the
  /// caller must point the arguments at. Throws Skip if the GPU has no room.
  gpu::Snapshot::Buffer& save_allocation(const gpu::Allocation& allocation);
  /// The buffer that stands for the allocation that starts at `address`, or null if it is not saved.
  gpu::Snapshot::Buffer* find_saved(uint64_t address) const;
  /// Like MemoryQueries::locate, but it knows the kernel's variables too.
  std::optional<gpu::Allocation> locate(uint64_t address) const;

  /// Runs the original, and keeps its output.
  void record_reference();
  gpu::Difference compare_with_reference(const Launchable& launchable);
  /// Microseconds for each. `expected_us` is roughly the original's time.
  std::vector<double> measure(const std::vector<Launchable>& launchables, double expected_us);

  const KernelSummary& summary;
  const LaunchRequest& request;
  const gpu::WorkStream& stream;
  const std::vector<gpu::Allocation> variables;  ///< as in KernelSummary
  const Launcher launcher;
  LaunchArguments arguments;  ///< the request's, with pointers moved to private copies

 private:
  std::vector<gpu::Memory> private_copies_;
  std::map<uint64_t, gpu::Snapshot::Buffer*> saved_;
  gpu::KernelTimer timer_;

 public:
  gpu::Snapshot snapshot;  ///< last, so that it is restored before the private copies are freed
};

}  // namespace gridfit::tuner
