#include "runtime/tune/eligibility.hpp"

#include "runtime/state/process.hpp"

namespace gridfit::runtime {

std::optional<Skip> find_skip_reason(const LaunchCall& launch, const KernelInstance& kernel,
                                     bool is_declared) {
  const KernelRecord& record = *kernel.record;
  const KernelSummary& summary = record.analysis.summary;
  if (summary.freedom == TransformLevel::fixed && (!is_declared || !record.analysis.has_ptx))
    return Skip(SkipReason::fixed_kernel, "{}", summary.reason);
  if (launch.pass_through_reason != nullptr || kernel.requires_cluster)
    return Skip(SkipReason::launch_attributes, "{}",
                launch.pass_through_reason != nullptr ? launch.pass_through_reason : kInClusters);
  try {
    if (!find_launch_errors(record.gpu, record.resources, kernel.get_config(launch)).empty())
      return Skip(SkipReason::illegal_launch, "is launched illegally");
  } catch (const Error& error) {
    return Skip(SkipReason::error, "could not be tuned: {}", error.what());
  }
  if (!record.is_selected) return Skip(SkipReason::not_selected, "is not among those named with --kernel");
  if (get_process().is_disabled())
    return Skip(SkipReason::concurrent_work,
                "is in a program that uses a version of {} that this gridfit does not know",
                get_process().get_unknown_function());
  if (get_process().capture_count > 0)
    return Skip(SkipReason::concurrent_work, "ran while another stream was being captured");
  return std::nullopt;
}

}  // namespace gridfit::runtime
