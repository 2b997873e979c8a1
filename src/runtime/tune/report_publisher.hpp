#pragma once

#include <functional>

#include "report/report.hpp"
#include "support/clock.hpp"

namespace gridfit::runtime {

/// Sends this process's report to the helper process, repeatedly, as the program
/// may never run its exit handlers.
class ReportPublisher {
 public:
  /// Calls `build_report` on a background thread, and waits for it.
  void publish(const std::function<report::Report()>& build_report) noexcept;
  /// Publishing whenever this is true takes at most 1% of the time.
  bool is_due() const { return Clock::now() > next_time_; }

 private:
  Clock::time_point next_time_{};
  bool has_failed_ = false;
};

}  // namespace gridfit::runtime
