#pragma once

#include "hardware/gpus.hpp"
#include "hardware/launch_shape.hpp"
#include "support/json.hpp"

namespace gridfit {

GRIDFIT_JSON_FIELDS(Shape, grid, block)
GRIDFIT_JSON_FIELDS(Gpu, name, architecture, sms, threads_per_sm, shared_per_sm, shared_opt_in,
                    shared_reserved)

}  // namespace gridfit
