// `gridfit run`: applies the program's stored CallPolicy.
#pragma once

#include "runtime/state/call_handler.hpp"

namespace gridfit::runtime {

/// Null if no policy is stored for this program.
CallHandler* create_call_optimizer();

}  // namespace gridfit::runtime
