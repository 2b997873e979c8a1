#pragma once

#include "compiler/ptx/ast.hpp"

namespace gridfit::compiler {

/// Rewrites `a - b > 0` as `a > b`, for the relations for which that is exact. ptxas does so only if the
/// difference is unrounded, so adding `.rn` would change the machine code. Returns whether any was rewritten.
bool make_comparisons_direct(Module& module);

}  // namespace gridfit::compiler
