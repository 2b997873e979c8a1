// Static assessment of a launch from the kernel's resources and PTX, shared by `explain` and `check`.
#pragma once

#include "hardware/planner.hpp"
#include "report/report.hpp"
#include "support/error.hpp"
#include "variant/kernel_summary.hpp"

namespace gridfit::advice {

/// The static properties of a kernel.
struct KernelInfo {
  std::string symbol;
  Resources resources;
  KernelSummary analysis;  ///< `fixed`, with a reason, if there is no PTX
  AccessProfile profile;
  /// Called functions whose code is elsewhere. If there are any, `resources` is a lower bound.
  std::vector<std::string> unlinked_callees{};
};

struct LaunchQuery {
  LaunchConfig launch;
  bool has_grid = true;
  std::optional<Extent> size{};  ///< the problem size, which advice requires
};

/// Returns the kernel's report entry, with `sizes` empty.
report::Kernel describe(const KernelInfo& kernel_info, const Gpu& gpu);

report::Assessment assess_launch(const KernelInfo& kernel_info, const Gpu& gpu,
                                 const LaunchQuery& given_query);

/// `size` as the kernel indexes it: its volume, if the kernel reads only x.
Extent get_indexed_size(const KernelInfo& kernel_info, const Extent& size);

/// A legal launch that covers `problem_size`, suits the kernel and raises no finding of its own. Throws
/// Unsupported if the kernel's requirements are unknown or unmet, and Error if there is no such launch.
PlannedLaunch recommend_launch(const KernelInfo& kernel_info, const Gpu& gpu, const Extent& problem_size,
                               const LaunchConfig& launch);

/// Program-level findings: many short kernels, and copy time that exceeds kernel time.
std::vector<report::Finding> assess_program(const report::Report& report);

/// Sets `lost_us` and `is_tunable` of the kernels' findings, and sorts each list of findings by cost.
void estimate_finding_costs(report::Report& report);

}  // namespace gridfit::advice
