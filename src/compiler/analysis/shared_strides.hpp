#pragma once

#include "compiler/frontend/structured_kernel.hpp"
#include "hardware/traffic.hpp"

namespace gridfit::compiler {

/// The shared accesses whose address changes by a constant from each thread to the next. Others are omitted.
std::vector<AccessPattern> find_shared_strides(const StructuredKernel& kernel);

}  // namespace gridfit::compiler
