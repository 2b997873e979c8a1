// Estimates the time that each finding of a measured program costs.
#include <algorithm>

#include "advice/findings.hpp"

namespace gridfit::advice {

void estimate_finding_costs(report::Report& report) {
  for (report::Kernel& kernel : report.kernels) {
    for (report::Size& size : kernel.sizes) {
      if (!size.assessment) continue;
      std::vector<report::Finding>& findings = size.assessment->findings;
      const bool can_tune =
          kernel.freedom != "fixed" && std::ranges::none_of(findings, &report::Finding::is_error);
      for (report::Finding& finding : findings) {
        finding.lost_us = finding.lost_fraction * size.total_us;
        // Merged blocks keep their warps, so only their shared memory is laid out anew.
        finding.is_tunable = can_tune && (kernel.freedom == "merge" ? finding.kind == "bank conflicts"
                                                                    : report::is_about_launch_shape(finding));
      }
      std::ranges::stable_sort(findings, std::greater{}, &report::Finding::get_priority);
    }
  }
  std::ranges::stable_sort(report.findings, std::greater{}, &report::Finding::get_priority);
}

}  // namespace gridfit::advice
