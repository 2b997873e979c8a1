// `tune` and `check`: profiles the program's launches, and tunes those that matter just before they run.
#pragma once

#include "runtime/state/kernel_registry.hpp"
#include "runtime/tune/allocation_profiler.hpp"
#include "runtime/tune/report_publisher.hpp"
#include "runtime/tune/tuning_service.hpp"

namespace gridfit::runtime {

/// Thread-safe.
class Session {
 public:
  using DriverCall = std::function<CUresult()>;

  /// Tunes the launch if that is worthwhile. Then times `forward`, which is the program's own call.
  CUresult handle_launch(const LaunchCall& launch, const DriverCall& forward);
  /// Times a copy between the host and the GPU.
  CUresult handle_copy(CUstream stream, uint64_t byte_count, const DriverCall& forward);

  /// `launch_predecessors` runs only if the node is tuned. Returns where the node's launches count, or null.
  LaunchStatistics* tune_graph_node(const LaunchCall& launch,
                                    const std::function<void()>& launch_predecessors);
  void count_launches(const std::vector<LaunchStatistics*>& statistics);
  void add_note(const std::string& note) noexcept;
  AllocationProfiler& get_allocation_profiler() { return allocation_profiler_; }

  /// Destroys the session's objects in every context, as one of them is about to be destroyed.
  void release_contexts();

 private:
  Session();
  friend Session& get_session();

  std::unique_lock<std::recursive_mutex> acquire_lock();
  void run_on_worker(CUcontext context, const std::function<void()>& work);
  const KernelInstance& find_kernel(CUfunction handle, CUcontext context);
  SizeRecord& tune_if_needed(const LaunchCall& launch, const KernelInstance& kernel, CUcontext context,
                             const std::function<void()>& before_tuning);
  /// Why the budget is not spent on this size now.
  std::optional<Skip> check_budget(SizeRecord& size, CUcontext context, bool can_defer);
  /// Counts the call in `statistics` if it succeeds.
  CUresult time_call(LaunchStatistics& statistics, CUcontext context, CUstream stream,
                     const DriverCall& forward);
  void publish_report();
  void handle_exit();

  std::recursive_mutex mutex_;
  std::atomic<bool> is_worker_running_ = false;
  KernelRegistry<KernelInstance> registry_;
  KernelCatalog catalog_;
  TuningService tuning_;
  ReportPublisher publisher_;
  std::map<CUcontext, LaunchTimer> timers_;
  AllocationProfiler allocation_profiler_;
  LaunchStatistics copies_;
  uint64_t copied_bytes_ = 0;
};

Session& get_session();

}  // namespace gridfit::runtime
