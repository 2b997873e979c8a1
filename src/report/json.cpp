#include <algorithm>

#include "report/gpu_json.hpp"

#include "report/call_time.hpp"
#include "report/untuned_time.hpp"

namespace gridfit {

GRIDFIT_JSON_FIELDS(Resources, registers, static_shared, stack_bytes, barriers, launch_bound, required_block,
                    required_cluster)

// clang-format off
NLOHMANN_JSON_SERIALIZE_ENUM(SkipReason, {
    {SkipReason::none, "none"}, {SkipReason::fixed_kernel, "fixed_kernel"},
    {SkipReason::launch_attributes, "launch_attributes"}, {SkipReason::illegal_launch, "illegal_launch"},
    {SkipReason::not_selected, "not_selected"}, {SkipReason::budget, "budget"},
    {SkipReason::concurrent_work, "concurrent_work"}, {SkipReason::data_race, "data_race"},
    {SkipReason::float_sum, "float_sum"}, {SkipReason::too_large, "too_large"},
    {SkipReason::too_short, "too_short"}, {SkipReason::unsaved_memory, "unsaved_memory"},
    {SkipReason::out_of_memory, "out_of_memory"}, {SkipReason::crash, "crash"},
    {SkipReason::rounding, "rounding"}, {SkipReason::unverified, "unverified"},
    {SkipReason::no_gain, "no_gain"}, {SkipReason::error, "error"},
})
// clang-format on

namespace report {

GRIDFIT_JSON_FIELDS(Finding, kind, message, is_error, lost_fraction, lost_us, is_tunable)
GRIDFIT_JSON_FIELDS(RankedFinding, kernel, finding)
GRIDFIT_JSON_FIELDS(Recommendation, shape, reason, shared_bytes)
GRIDFIT_JSON_FIELDS(Assessment, problems, nearest_legal, max_block, blocks_per_sm, occupancy, limiter,
                    next_step, waves, idle_sms, idle_lanes, padding, coalescing, findings, advice, verdict,
                    no_advice_reason, has_runtime_stride)
GRIDFIT_JSON_FIELDS(Timing, block, microseconds)
GRIDFIT_JSON_FIELDS(LaunchConfigResult, shape, speedup)
GRIDFIT_JSON_FIELDS(Size, shape, has_grid, shared_bytes, launches, total_us, original_us, tuned_us,
                    uncertainty, tuned_shape, plan, launch_line, reason, bytes_compared, reorders_sums,
                    trials, tuning_seconds, original_blocks, tuned_blocks, assessment, skip_reason,
                    test_cases, internal_errors, is_stored)
GRIDFIT_JSON_FIELDS(Kernel, name, symbol, source_line, freedom, fixed_because, gpu, resources, spill_bytes,
                    contiguous_axes, sizes)
GRIDFIT_JSON_FIELDS(UntunedTime, skip_reason, cause, advice, kernel_count, total_us)
NLOHMANN_JSON_SERIALIZE_ENUM(CallKind, {{CallKind::launches, "launches"},
                                        {CallKind::copies, "copies"},
                                        {CallKind::allocations, "allocations"}})
GRIDFIT_JSON_FIELDS(TimeSplit, total_us, kernel_us, launch_us, copy_us, allocation_us)
GRIDFIT_JSON_FIELDS(CallTotal, call_count, byte_count, total_us)
GRIDFIT_JSON_FIELDS(CopyGroup, is_upload, min_bytes, copies)
GRIDFIT_JSON_FIELDS(CallTrial, kind, description, call_count, original_us, tuned_us, uncertainty, saved_us,
                    is_stored)
GRIDFIT_JSON_FIELDS(CallProfile, program, gpu, process_count, core_count, time, batchable_launches,
                    pageable_copies, reusable_allocations, restrictions, trials)
GRIDFIT_JSON_FIELDS(Report, command, findings, notes, copied_bytes, copy_us, repeated_allocations,
                    repeated_allocation_us, kernels)

namespace {

/// What scripts want most, repeated where they look first.
Json summary(const Kernel& kernel, const std::string& command) {
  const Size& costliest = *std::ranges::max_element(kernel.sizes, {}, &Size::total_us);
  Json json{{"registers", kernel.resources.registers}};
  if (command != "explain") {
    const bool gains = costliest.tuned_shape.has_value();
    json.update({{"launches", kernel.count_launches()},
                 {"original_us", costliest.original_us},
                 {"tuned_us", costliest.tuned_us},
                 {"reason",
                  costliest.reason.empty() && gains ? "is faster as " + costliest.plan : costliest.reason}});
  } else if (costliest.assessment) {
    json["legal"] = costliest.assessment->problems.empty();
    json.update(*costliest.assessment);
  }
  return json;
}

}  // namespace

std::string to_json(const Report& unprepared) {
  const Report report = prepare_for_output(unprepared);
  Json json = report;
  for (size_t i = 0; i < report.kernels.size(); ++i) {
    json["kernels"][i].update(summary(report.kernels[i], report.command));
    json["kernels"][i]["short_name"] = report.kernels[i].short_name;
  }
  if (report.command == "check") json["ranked_findings"] = report.rank_findings();
  if (report.command == "tune") {
    json.update({{"speedup", report.speedup()},
                 {"untuned", total_untuned_time(report)},
                 {"time", {{"before", sum_call_time(report)}, {"after", estimate_tuned_call_time(report)}}}});
  }
  if (report.command == "tune" || !report.calls.empty()) json["calls"] = report.calls;
  if (report.command == "explain" && report.kernels.size() == 1)
    json.update(summary(report.kernels[0], report.command));
  if (report.command != "tune") json["legal"] = report.count_problems() == 0;
  return dump(json);
}

Report from_json(std::string_view text) {
  const Json json = Json::parse(text);
  auto report = json.get<Report>();
  report.calls = json.value("calls", std::vector<CallProfile>{});
  return report;
}

}  // namespace report
}  // namespace gridfit
