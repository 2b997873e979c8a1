#include "report/call_time.hpp"

#include <algorithm>

#include "report/table.hpp"
#include "support/format.hpp"

namespace gridfit::report {
namespace {

double& get_time_part(TimeSplit& time, CallKind kind) {
  return kind == CallKind::launches ? time.launch_us
                                    : (kind == CallKind::copies ? time.copy_us : time.allocation_us);
}

std::string format_trials(const Report& report) {
  Table table({"measured", ">calls", ">before", ">after", "result"});
  bool has_trials = false;
  std::string restrictions;
  for (const CallProfile& profile : report.calls) {
    for (const CallTrial& trial : profile.trials) {
      has_trials = true;
      table.add_row({trial.description, std::to_string(trial.call_count), format_time(trial.original_us),
                     format_time(trial.tuned_us), trial.is_stored ? "stored" : "no clear gain"});
    }
    for (const std::string& restriction : profile.restrictions)
      restrictions += format_text("  {}\n", make_printable(restriction, 400));
  }
  return (has_trials ? "\n" + table.text() : "") + restrictions;
}

}  // namespace

TimeSplit sum_call_time(const Report& report) {
  TimeSplit time;
  for (const CallProfile& profile : report.calls) time.add(profile.time);
  return time;
}

TimeSplit estimate_tuned_call_time(const Report& report) {
  TimeSplit time = sum_call_time(report);
  const auto subtract_saving = [&](double& part_us, double saved_us) {
    saved_us = std::min(saved_us, part_us);
    part_us -= saved_us;
    time.total_us -= saved_us;
  };
  // A faster kernel helps only as far as the host waits for it.
  subtract_saving(time.kernel_us, report.kernel_us() - report.kernel_us() / report.speedup());
  for (const CallProfile& profile : report.calls) {
    for (const CallTrial& trial : profile.trials)
      subtract_saving(get_time_part(time, trial.kind), trial.saved_us);
  }
  return time;
}

std::string format_call_time(const Report& report) {
  const TimeSplit before = sum_call_time(report);
  if (before.total_us <= 0) return "";
  const TimeSplit after = estimate_tuned_call_time(report);
  Table table({"first CUDA call to last", ">before", ">after (estimate)"});
  const auto add_row = [&](const char* name, double before_us, double after_us) {
    table.add_row({name, format_time(std::max(before_us, 0.0)), format_time(std::max(after_us, 0.0))});
  };
  add_row("waiting for kernels", before.kernel_us, after.kernel_us);
  add_row("launches", before.launch_us, after.launch_us);
  add_row("copies", before.copy_us, after.copy_us);
  add_row("allocations", before.allocation_us, after.allocation_us);
  add_row("start-up, other calls and host code", before.get_other_us(), after.get_other_us());
  add_row("total", before.total_us, after.total_us);
  return "\n" + table.text() + format_trials(report);
}

}  // namespace gridfit::report
