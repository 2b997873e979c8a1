#pragma once

#include <cstddef>
#include <functional>

namespace gridfit {

/// The cores that this process may use.
unsigned get_core_count();

/// Calls `work(i)` for every i below `count` on all cores, and `done(i)` on the calling thread as each one
/// finishes. The first exception from either stops new work and is rethrown.
void parallel_for(size_t count, const std::function<void(size_t)>& work,
                  const std::function<void(size_t)>& done = {});

}  // namespace gridfit
