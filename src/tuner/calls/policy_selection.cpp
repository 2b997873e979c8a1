#include "tuner/calls/policy_selection.hpp"

#include <algorithm>
#include <ranges>

#include "report/table.hpp"
#include "support/format.hpp"

namespace gridfit::tuner {
namespace {

using report::CallKind;
using report::CallProfile;
using report::CallTotal;
using report::CallTrial;

constexpr double kMinCallSpeedup = 1.25;
constexpr double kMinSavedUs = 500;
/// An empty kernel that is timed alone reads several microseconds.
constexpr double kMaxShortKernelUs = 20;

// With fewer calls than these, a measurement is not worth its time.
constexpr uint64_t kMinBatchableLaunches = 512;
constexpr uint64_t kMinStagedBytes = uint64_t{32} << 20;
constexpr uint64_t kMinReusableAllocations = 32;

/// `is_stored` is set for a clear win, and `saved_us` is not yet net of the set-up.
CallTrial make_call_trial(CallKind kind, std::string description, const CallTotal& calls,
                          const CallMeasurement& measurement, size_t contender) {
  const TimingEstimate& tuned = measurement.estimates.at(contender);
  const bool is_win = tuned.speedup - tuned.uncertainty > kMinCallSpeedup;
  return {kind,
          std::move(description),
          calls.call_count,
          measurement.estimates[0].microseconds,
          tuned.microseconds,
          tuned.uncertainty,
          is_win ? calls.total_us * (1 - 1 / tuned.speedup) : 0,
          is_win};
}

double sum_saved_us(std::span<const CallTrial> trials) {
  return std::ranges::fold_left(trials | std::views::transform(&CallTrial::saved_us), 0.0, std::plus{});
}

/// Adds the trials of one optimization. False, with none of them stored, unless they repay the set-up twice.
bool add_call_trials(CallProfile& profile, std::vector<CallTrial> trials, double setup_us) {
  const auto process_count = static_cast<double>(profile.process_count);
  const double saved_us = sum_saved_us(trials);
  const bool is_worthwhile = saved_us > process_count * (2 * setup_us + kMinSavedUs);
  for (CallTrial& trial : trials) {
    trial.is_stored = trial.is_stored && is_worthwhile;
    trial.saved_us *= trial.is_stored ? 1 - process_count * setup_us / saved_us : 0;
    profile.trials.push_back(std::move(trial));
  }
  return is_worthwhile;
}

void select_batching(CallProfile& profile, uint64_t short_launch_count, CallMeter& meter,
                     CallPolicy& policy) {
  const uint64_t launch_count = std::min(profile.batchable_launches.call_count, short_launch_count);
  if (launch_count < kMinBatchableLaunches || profile.core_count < 2) return;
  const CallMeasurement measurement = meter.measure_launches();
  // The program's own launch times include waiting for room in the driver's queue.
  const CallTotal launches{launch_count, 0,
                           static_cast<double>(launch_count) * measurement.estimates.at(0).microseconds};
  if (add_call_trials(profile,
                      {make_call_trial(CallKind::launches, "batched launches", launches, measurement, 1)},
                      measurement.setup_us))
    policy.max_launch_delay_us = kMaxLaunchDelayUs;
}

struct StagingPlan {
  std::vector<CallTrial> trials;
  std::array<uint64_t, 2> min_bytes{};  ///< of downloads and of uploads
  unsigned thread_count = 0;
};

/// The groups go from the largest size down. One that loses rules out the smaller ones in its direction.
StagingPlan plan_staging(const CallProfile& profile, std::span<const CallMeasurement> measurements,
                         size_t contender, unsigned thread_count) {
  StagingPlan plan{.thread_count = thread_count};
  std::array<bool, 2> has_lost{};
  for (const auto& [group, measurement] : std::views::zip(profile.pageable_copies, measurements)) {
    CallTrial& trial = plan.trials.emplace_back(make_call_trial(
        CallKind::copies,
        format_text("staged copies of {} {} the GPU, on {} threads", report::format_bytes(group.min_bytes),
                    group.is_upload ? "to" : "from", thread_count),
        group.copies, measurement, contender));
    const size_t direction = group.is_upload ? 1 : 0;
    has_lost[direction] = has_lost[direction] || !trial.is_stored;
    if (has_lost[direction]) {
      trial.is_stored = false;
      trial.saved_us = 0;
    } else {
      plan.min_bytes[direction] = group.min_bytes;
    }
  }
  return plan;
}

void select_staging(CallProfile& profile, CallMeter& meter, CallPolicy& policy) {
  CallTotal all_copies;
  for (const report::CopyGroup& group : profile.pageable_copies) all_copies.add(group.copies);
  if (all_copies.byte_count < kMinStagedBytes || profile.core_count < 2) return;
  std::vector<unsigned> thread_counts;
  for (unsigned count = 2; count <= 16 && count / 2 < profile.core_count; count *= 2)
    thread_counts.push_back(std::min(count, profile.core_count));
  std::ranges::sort(profile.pageable_copies, std::greater{}, &report::CopyGroup::min_bytes);
  std::vector<CallMeasurement> measurements;
  for (const report::CopyGroup& group : profile.pageable_copies)
    measurements.push_back(meter.measure_copies(group.is_upload, group.min_bytes, thread_counts));

  StagingPlan best = plan_staging(profile, measurements, 1, thread_counts[0]);
  for (size_t i = 1; i < thread_counts.size(); ++i) {
    // More threads take cores from the program, so they must gain more than noise.
    StagingPlan plan = plan_staging(profile, measurements, i + 1, thread_counts[i]);
    if (sum_saved_us(plan.trials) > 1.02 * sum_saved_us(best.trials)) best = std::move(plan);
  }
  if (!add_call_trials(profile, best.trials, measurements[0].setup_us)) return;
  policy.min_download_bytes = best.min_bytes[0];
  policy.min_upload_bytes = best.min_bytes[1];
  policy.copy_thread_count = best.thread_count;
}

void select_keeping(CallProfile& profile, CallMeter& meter, CallPolicy& policy) {
  const CallTotal& allocations = profile.reusable_allocations;
  if (allocations.call_count < kMinReusableAllocations) return;
  const uint64_t mean_bytes = allocations.byte_count / allocations.call_count;
  if (mean_bytes > kMaxKeptBytes) return;
  CallMeasurement measurement = meter.measure_allocations(mean_bytes);
  // The driver is much faster when other blocks keep the pages mapped, so the program's own time counts too.
  TimingEstimate& original = measurement.estimates.at(0);
  const double scale = std::min(
      1.0, allocations.total_us / static_cast<double>(allocations.call_count) / original.microseconds);
  original.microseconds *= scale;
  measurement.estimates.at(1).speedup *= scale;
  measurement.estimates[1].uncertainty *= scale;
  const std::string description = format_text("kept allocations of {}", report::format_bytes(mean_bytes));
  if (add_call_trials(profile,
                      {make_call_trial(CallKind::allocations, description, allocations, measurement, 1)},
                      measurement.setup_us))
    policy.max_kept_bytes = kMaxKeptBytes;
}

}  // namespace

uint64_t count_short_launches(const report::Report& report) {
  uint64_t launch_count = 0;
  for (const report::Kernel& kernel : report.kernels) {
    for (const report::Size& size : kernel.sizes)
      launch_count += size.tuned_us <= kMaxShortKernelUs ? size.launches : 0;
  }
  return launch_count;
}

CallPolicy select_call_policy(CallProfile& profile, uint64_t short_launch_count, CallMeter& meter) {
  CallPolicy policy{profile.program, profile.gpu};
  select_keeping(profile, meter, policy);
  select_staging(profile, meter, policy);
  select_batching(profile, short_launch_count, meter, policy);
  return policy;
}

}  // namespace gridfit::tuner
