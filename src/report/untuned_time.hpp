// The kernel time that `tune` left unchanged, totalled by cause.
#pragma once

#include "report/report.hpp"

namespace gridfit::report {

struct UntunedTime {
  SkipReason skip_reason = SkipReason::none;
  std::string cause;   ///< finer than `skip_reason`
  std::string advice;  ///< empty if nothing would help, or if the time is negligible
  uint64_t kernel_count = 0;
  double total_us = 0;
};

/// Why `size`, which has no tuned result, has none. The totals are those of `size` alone.
UntunedTime explain_untuned_size(const Kernel& kernel, const Size& size);

/// The costliest first.
std::vector<UntunedTime> total_untuned_time(const Report& report);

}  // namespace gridfit::report
