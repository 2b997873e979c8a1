// The tables at the top of the HTML report.
#pragma once

#include "report/report.hpp"

namespace gridfit::report {

/// The page's Content-Security-Policy allows only the script with this SHA-256 hash. A test recomputes it.
constexpr std::string_view kSummaryScriptHash = "hhmvqYlMkZkTF3UKpMP8hIA3t7CDobc3oDw/cvlyCMQ=";

/// One row for each kernel, with a script that sorts and filters them. Row `i` links to the ID "kernel-i".
std::string render_summary_table(const Report& report);

/// Empty if every kernel gained.
std::string render_untuned_table(const Report& report);

/// "2.50x", or why nothing changed.
std::string format_kernel_result(const Kernel& kernel);

}  // namespace gridfit::report
