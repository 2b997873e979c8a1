// ptxas may fuse an unrounded `mul` and `add` into one `fma`, and would choose differently in a variant. So
// each choice is first written into the PTX, and the result must assemble to the original's machine code.
#pragma once

#include <functional>

#include "compiler/contraction/machine_choices.hpp"

namespace gridfit::compiler {

/// What the solver asks about the machine code of a module. These are called from several threads.
struct MachineCodeQueries {
  /// Whether it is the machine code that the program runs.
  std::function<bool(const Module&)> matches_original;
  /// May return nothing, in which case the solver searches.
  std::function<MachineOperationMap(const Module&)> read_operations{};
  /// Whether its scaled products are exactly those of the module, which has them unexpanded.
  std::function<bool(const Module&)> has_exact_scaled_products{};
};

/// The module with every floating-point operation explicit. Throws Unsupported if none is found.
Module solve_contraction(const Module& module, const MachineCodeQueries& queries);

}  // namespace gridfit::compiler
