#pragma once

#include "advice/assess.hpp"

namespace gridfit::advice {

/// The best block shape with the same thread count, and the factor by which it reduces memory traffic.
struct BlockSuggestion {
  Extent block;
  double gain;
};
BlockSuggestion suggest_block(const KernelInfo& kernel_info, const LaunchQuery& query);

/// Whether the launch has so little work that its shape cannot affect its time.
bool is_trivial_launch(const KernelInfo& kernel_info, const LaunchQuery& query);

/// Whether the finding depends on the launch, and not only on the kernel's code.
bool is_launch_finding(const report::Finding& finding);

/// `assess_launch` without the advice and the verdict.
report::Assessment assess_given_launch(const KernelInfo& kernel_info, const Gpu& gpu,
                                       const LaunchQuery& query);

/// Finds errors and inefficiencies in a legal launch. `assessment` must already hold its metrics.
std::vector<report::Finding> collect_findings(const KernelInfo& kernel_info, const Gpu& gpu,
                                              const LaunchQuery& query, const report::Assessment& assessment);

}  // namespace gridfit::advice
