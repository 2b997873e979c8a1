#pragma once

#include <atomic>

#include "report/skip_reason.hpp"
#include "support/clock.hpp"

namespace gridfit::tuner {

/// What is left of `--budget`. It drops to zero when the program starts to exit.
class TimeBudget {
 public:
  TimeBudget(Seconds remaining, const std::atomic<bool>& is_cancelled)
      : deadline_(add_seconds(Clock::now(), remaining)), is_cancelled_(&is_cancelled) {}

  Deadline get_deadline() const { return *is_cancelled_ ? Clock::now() : deadline_; }
  Seconds get_remaining() const { return get_deadline() - Clock::now(); }
  bool allows(double microseconds) const { return get_remaining().count() > microseconds * 1e-6; }

  void require(double microseconds) const {
    if (!allows(microseconds)) throw_exhausted();
  }
  [[noreturn]] static void throw_exhausted() {
    throw Skip(SkipReason::budget, "is too slow to tune in the time that is left; raise --budget");
  }

 private:
  Deadline deadline_;
  const std::atomic<bool>* is_cancelled_;
};

}  // namespace gridfit::tuner
