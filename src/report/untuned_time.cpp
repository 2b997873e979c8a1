#include "report/untuned_time.hpp"

#include <algorithm>
#include <set>

#include "report/missing_ptx.hpp"

namespace gridfit::report {
namespace {

/// Of all kernel time. Below it, following advice is not worth the user's time.
constexpr double kMinAdvisedShare = 0.01;

using CauseAndAdvice = std::pair<std::string, std::string>;

CauseAndAdvice describe_fixed_kernel(const Kernel& kernel) {
  switch (classify_missing_ptx(kernel)) {
    case MissingPtx::in_library: return {"library kernel with no PTX", ""};
    case MissingPtx::by_build_options: {
      const size_t separator = kernel.fixed_because.find(": ");
      return {"no PTX", separator == std::string::npos ? "" : kernel.fixed_because.substr(separator + 2)};
    }
    case MissingPtx::no: break;
  }
  return {"code that cannot be rewritten", ""};
}

CauseAndAdvice describe_skip_reason(const Kernel& kernel, SkipReason reason) {
  switch (reason) {
    case SkipReason::fixed_kernel: return describe_fixed_kernel(kernel);
    case SkipReason::launch_attributes: return {"cooperative, cluster or other special launch", ""};
    case SkipReason::illegal_launch: return {"illegal launch", "`gridfit check` says why"};
    case SkipReason::not_selected: return {"not selected", "tune without --kernel"};
    case SkipReason::budget: return {"out of tuning time", "tune again, or raise --budget"};
    case SkipReason::concurrent_work:
      return {"other GPU work did not end", "launch it once while the GPU is idle"};
    case SkipReason::data_race: return {"data race", "fix the race"};
    case SkipReason::float_sum: return {"floating-point sum", "--reorder-sums, if the last bits may change"};
    case SkipReason::too_large: return {"too large", ""};
    case SkipReason::too_short: return {"as short as a launch", "fuse kernels, or capture them in a graph"};
    case SkipReason::unsaved_memory:
      return {"memory cannot be saved", "write only to memory from cudaMalloc"};
    case SkipReason::out_of_memory:
      return {"out of GPU memory", "free some GPU memory, or tune on less data"};
    case SkipReason::crash: return {"crashed in a replay", ""};
    case SkipReason::rounding: return {"rounding cannot be reproduced", ""};
    case SkipReason::unverified: return {"variants cannot be verified", ""};
    case SkipReason::no_gain: return {"no faster launch found", ""};
    case SkipReason::error: return {"error", ""};
    case SkipReason::none: break;
  }
  return {"not tried at this size", ""};
}

}  // namespace

UntunedTime explain_untuned_size(const Kernel& kernel, const Size& size) {
  auto [cause, advice] = describe_skip_reason(kernel, size.skip_reason);
  return {size.skip_reason, std::move(cause), std::move(advice), 1, size.total_us};
}

std::vector<UntunedTime> total_untuned_time(const Report& report) {
  std::vector<UntunedTime> totals;
  for (const Kernel& kernel : report.kernels) {
    std::set<std::string> counted_causes;
    for (const Size& size : kernel.sizes) {
      if (size.tuned_shape) continue;
      const UntunedTime own = explain_untuned_size(kernel, size);
      const bool is_new_kernel = counted_causes.insert(own.cause).second;
      if (const auto total = std::ranges::find(totals, own.cause, &UntunedTime::cause);
          total != totals.end()) {
        total->kernel_count += is_new_kernel ? 1 : 0;
        total->total_us += own.total_us;
      } else {
        totals.push_back(own);
      }
    }
  }
  for (UntunedTime& total : totals) {
    const bool is_error =
        total.skip_reason == SkipReason::illegal_launch || total.skip_reason == SkipReason::data_race;
    if (!is_error && total.total_us < kMinAdvisedShare * report.kernel_us()) total.advice.clear();
  }
  std::ranges::stable_sort(totals, std::greater{}, &UntunedTime::total_us);
  return totals;
}

}  // namespace gridfit::report
