#pragma once

#include <functional>

#include "sweep/spec/specification.hpp"

namespace gridfit::sweep {

/// The life of a worker process: it answers the requests of `run_sweep`. Only the worker that
/// has the GPU needs the specification.
[[noreturn]] void work(const std::function<Specification()>& specify);

}  // namespace gridfit::sweep
