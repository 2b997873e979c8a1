#pragma once

#include "hardware/planner.hpp"
#include "helper_client/remote_kernel.hpp"
#include "tuner/search/search_context.hpp"
#include "variant/specialization.hpp"

namespace gridfit::tuner {

/// What TuningEntry::faulted holds for a crash before any variant was tried.
constexpr const char* kSafetyChecksId = "the checks before tuning";

/// Below this, a program waits for the host to issue launches, not for the GPU to run them.
constexpr double kMinKernelUs = 3;

/// Why a launch of this duration has no variant, if nothing refused it.
Skip explain_no_gain(double original_us);

struct TuningJob {
  std::string kernel_name;
  const helper::RemoteKernel& kernel;
  const LaunchRequest& request;
  Observation observed;                 ///< of this launch, or of several that one variant should serve
  std::optional<PlanRequest> declared;  ///< only for a `fixed` kernel
  std::set<std::string> failed_variant_ids;
  bool reorder_sums = false;
  bool only_checks = false;
  TimeBudget budget;
  /// Called with the variants that were on the GPU, before anything is freed.
  std::function<void(const std::set<std::string>& variant_ids, const gpu::Crash&)> on_crash;
};

/// Finds the fastest way to run one launch, and leaves the program's memory and limits as they were. The
/// device must be idle. If it does not tune, the result's size has the reason.
SearchResult tune_launch(const TuningJob& job);

}  // namespace gridfit::tuner
