// Finds the shared memory that a kernel indexes, by evaluating its integer code for sample threads of several
// block shapes. Arguments, block indices and loaded values are unknown. This is input for advice only.
#pragma once

#include "compiler/ptx/ast.hpp"
#include "variant/kernel_summary.hpp"

namespace gridfit::compiler {

/// Sets `uses_dynamic_shared` and `shared_usage`. `profile.axes` must be set. Throws Unsupported.
void find_shared_usage(const Module& module, std::string_view kernel, AccessProfile& profile);

}  // namespace gridfit::compiler
