// Tunes one launch at a time within the process's budget, and stores the results. Not thread-safe.
#pragma once

#include "runtime/state/process.hpp"
#include "runtime/tune/kernel_catalog.hpp"
#include "tuner/budget_scheduler.hpp"
#include "tuner/tune_launch.hpp"

namespace gridfit::runtime {

/// A launch that is about to be tuned.
struct PendingLaunch {
  LaunchConfig config;
  tuner::LaunchRequest request;
  Observation observed;
  std::optional<PlanRequest> declared;
  std::shared_ptr<const Image> image;
};

/// Empty if the launch is malformed, or if the kernel's earlier results serve it.
std::optional<PendingLaunch> select_for_tuning(const LaunchCall& launch, const KernelInstance& kernel,
                                               CUcontext context, std::optional<PlanRequest> declared);

class TuningService {
 public:
  /// `on_hang` runs before the process ends because a replay has hung the GPU.
  explicit TuningService(std::function<void()> on_hang) : on_hang_(std::move(on_hang)) {}

  /// Adds the result to `kernel` and to the tuning file. `contexts` are all that may have work on the GPU.
  void tune(const PendingLaunch& launch, KernelRecord& kernel, const std::set<CUcontext>& contexts);

  tuner::BudgetScheduler& get_scheduler() { return scheduler_; }
  bool has_time() const { return scheduler_.get_remaining() > Seconds{} && !is_cancelled_; }
  /// Ends the current search early, and allows no more. Thread-safe.
  void cancel() { is_cancelled_ = true; }
  bool has_crashed() const { return has_crashed_; }

 private:
  tuner::SearchResult search(const PendingLaunch& launch, const KernelRecord& kernel,
                             const TuningEntry& entry, const std::set<CUcontext>& contexts);
  void handle_crash(const TuningEntry& entry, const std::set<std::string>& variant_ids,
                    const gpu::Crash& crash);

  std::function<void()> on_hang_;
  tuner::BudgetScheduler scheduler_{Seconds(get_process().settings.budget_seconds)};
  std::chrono::milliseconds drain_timeout_ = std::chrono::seconds(20);
  std::atomic<bool> is_cancelled_ = false;
  bool has_crashed_ = false;
};

}  // namespace gridfit::runtime
