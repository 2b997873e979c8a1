#pragma once

#include "compiler/frontend/dominator_tree.hpp"
#include "compiler/frontend/structured_kernel.hpp"

namespace gridfit::compiler {

/// Nests a graph's blocks along its dominator tree. No code is duplicated: a block that several edges reach
/// runs under a flag that they set, which is added to `cfg` as a register. `code` has each block's steps.
std::vector<Step> structurize(Cfg& cfg, const DominatorTree& dominators, std::vector<std::vector<Step>> code);

/// A guarded instruction becomes a branch around itself.
Step make_step(const Instruction& instruction, Operation operation);

}  // namespace gridfit::compiler
