#pragma once

#include "report/report.hpp"
#include "tuner/calls/call_meter.hpp"
#include "tuning_file/call_policy.hpp"

namespace gridfit::tuner {

/// The launches whose kernels are short enough for the cost of launching to matter.
uint64_t count_short_launches(const report::Report& report);

/// Measures each optimization that enough of the program's calls could use, and adds the trials to `profile`.
/// The policy has those that win by a clear margin and repay their set-up.
CallPolicy select_call_policy(report::CallProfile& profile, uint64_t short_launch_count, CallMeter& meter);

}  // namespace gridfit::tuner
