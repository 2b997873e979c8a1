// Passes what the options of `gridfit::launch` allow to the tuner, which sees only the driver call.
#pragma once

#include "hardware/planner.hpp"

namespace gridfit::runtime {

/// For the calling thread's next launch.
void declare_launch(const Shape& shape, const PlanRequest& request);

/// Empty unless `gridfit::launch` is making this launch.
std::optional<PlanRequest> take_declaration(const Shape& shape);

}  // namespace gridfit::runtime
