#pragma once

#include <chrono>

namespace gridfit {

using Clock = std::chrono::steady_clock;
using Seconds = std::chrono::duration<double>;

using Deadline = Clock::time_point;
constexpr Deadline kNoDeadline = Deadline::max();

inline double to_microseconds(Clock::duration duration) { return 1e6 * Seconds(duration).count(); }

inline Deadline add_seconds(Clock::time_point start, Seconds duration) {
  return start + std::chrono::duration_cast<Clock::duration>(duration);
}

}  // namespace gridfit
