#pragma once

#include <functional>
#include <future>

namespace gridfit {

/// Starts `work` on a detached thread that the user's program cannot notice: it has a large stack of its own,
/// takes no signals, and has no floating-point traps enabled. The future holds any exception.
std::future<void> start_background_thread(std::function<void()> work);

}  // namespace gridfit
