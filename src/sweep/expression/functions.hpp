// The built-in functions of Python-style expressions.
#pragma once

#include "sweep/expression/value.hpp"

namespace gridfit::sweep {

using Function = Value (*)(const List& arguments);

/// `name` may have the prefix `math.`, `np.` or `numpy.`. Throws if it is not a built-in function.
Function find_function(std::string_view name);

}  // namespace gridfit::sweep
