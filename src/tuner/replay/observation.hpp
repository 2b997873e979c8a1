#pragma once

#include "tuner/replay/request.hpp"
#include "variant/kernel_summary.hpp"
#include "variant/specialization.hpp"

namespace gridfit::tuner {

/// The facts about a launch that a variant could assume. `distinct` and `padded` are upper bounds: they
/// go by the pointers' values, and AnchorSelector must confirm them.
Observation observe_launch(const KernelSummary& summary, const LaunchRequest& request);

}  // namespace gridfit::tuner
