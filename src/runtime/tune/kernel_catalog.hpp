// The kernels that a profiled process has launched, and what is known about them. Not thread-safe.
#pragma once

#include <list>

#include "helper_client/remote_kernel.hpp"
#include "report/report.hpp"
#include "runtime/state/launch_call.hpp"
#include "runtime/tune/earlier_results.hpp"
#include "runtime/tune/launch_timer.hpp"
#include "tuner/retune_policy.hpp"

namespace gridfit::runtime {

struct SizeRecord {
  LaunchConfig launch;
  report::Size report{};
  LaunchStatistics statistics{};
  CUresult status = CUDA_SUCCESS;  ///< of these launches
  bool is_assessed = false;
  bool is_deferred = false;  ///< by the BudgetScheduler

  /// The most that tuning could have saved on the launches so far.
  double estimate_gain_us() const;
};

struct KernelRecord {
  TuningKey key;
  Gpu gpu;
  Resources resources;
  bool is_selected = true;  ///< by --kernel
  helper::RemoteKernel analysis{};
  KernelHistory history{};
  tuner::RetunePolicy retune_policy{};
  std::list<SizeRecord> sizes{};

  /// The record for launches with this status, this block and a similar thread count. It is added if need be.
  SizeRecord& get_size(const LaunchConfig& launch, CUresult status = CUDA_SUCCESS);
};

/// A kernel as it is loaded in one context.
struct KernelInstance {
  LoadedKernel loaded;
  CUfunction function = nullptr;
  std::vector<Parameter> parameters;
  bool requires_cluster = false;
  KernelRecord* record = nullptr;  ///< null if the kernel could not be identified

  /// The launch with the limits that the driver applies to it.
  LaunchConfig get_config(const LaunchCall& launch) const;
};

class KernelCatalog {
 public:
  /// Analyzes the kernel if its code is new. The handle's context must be current.
  KernelInstance add_kernel(CUfunction handle);
  size_t get_kernel_count() const { return kernels_.size(); }
  std::vector<double> list_deferred_gains() const;
  /// Adds a sentence about the process to the report, unless it has it already.
  void add_note(const std::string& note);
  report::Report build_report();

 private:
  std::map<TuningKey, KernelRecord> kernels_;
  std::vector<std::string> notes_;
  EarlierResults earlier_results_;
};

}  // namespace gridfit::runtime
