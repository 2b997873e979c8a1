#pragma once

#include <cuda.h>

#include <functional>

namespace gridfit::calls {

/// The program's own call. Pass a lambda through std::ref, which allocates nothing.
using DriverCall = std::function<CUresult()>;

}  // namespace gridfit::calls
