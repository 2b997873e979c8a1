// Labelled lines that describe a kernel, shared by the text and HTML reports.
#pragma once

#include "report/report.hpp"

namespace gridfit::report {

struct ReportLine {
  enum class Severity { plain, warning, error };
  std::string label;
  std::string text;
  Severity severity = Severity::plain;
};

std::string format_gpu(const Gpu& gpu);
/// How a tuned result was verified, such as "1 MiB bit for bit". Empty if `size` has no `tuned_shape`.
std::string format_verification(const Size& size);
std::vector<ReportLine> get_kernel_lines(const Kernel& kernel);
std::vector<ReportLine> get_launch_lines(const Size& size);

}  // namespace gridfit::report
