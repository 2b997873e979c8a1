#pragma once

#include "report/report.hpp"

namespace gridfit::report {

/// Of all the program's processes, as `tune` saw it.
TimeSplit sum_call_time(const Report& report);
/// The same under `run`, from the measured gains of what is stored.
TimeSplit estimate_tuned_call_time(const Report& report);

/// Both as a table, and the trials under it. Empty if no call was timed.
std::string format_call_time(const Report& report);

}  // namespace gridfit::report
