// Hooks that do not need a function's signature, so they also cover functions that are newer than gridfit.
#pragma once

#include <string_view>

namespace gridfit::runtime {

/// What to give a program that has looked up a driver function with no typed hook. `found` is the result of
/// the lookup, and `raw` is the driver's own address.
void* wrap_untyped_function(std::string_view symbol, void* found, void* raw, bool is_per_thread);

/// Disables gridfit if a loaded library links to a driver function that needs a hook, and has none.
void check_linked_functions();

}  // namespace gridfit::runtime
