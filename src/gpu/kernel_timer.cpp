#include "gpu/kernel_timer.hpp"

#include <algorithm>

#include "support/paired_timing.hpp"

namespace gridfit::gpu {
namespace {

constexpr double kCyclesPerMicrosecond = 2000;
/// An upper bound on the host's time to queue a launch or an event.
constexpr double kQueueMicroseconds = 5;

}  // namespace

KernelTimer::KernelTimer(const WorkStream& stream) : stream_(stream) {
  // One empty kernel reads higher than each of two does. The excess is the cost of the events.
  const std::vector<std::function<void()>> empty(9, [this] { pause(0); });
  const double single_us = compute_median(measure(empty, 1, [] {}));
  const double paired_us = compute_median(measure(empty, 2, [] {}));
  event_overhead_us_ = std::max(0.0, 2 * (single_us - paired_us));
}

void KernelTimer::pause(double microseconds) const {
  stream_.launch_helper("pause_for", {}, static_cast<long long>(microseconds * kCyclesPerMicrosecond));
}

std::vector<double> KernelTimer::measure(std::span<const std::function<void()>> launches, unsigned batch_size,
                                         const std::function<void()>& prepare) {
  while (events_.size() < 2 * launches.size()) events_.push_back(make_event());
  for (size_t i = 0; i < launches.size(); ++i) {
    prepare();
    pause(kQueueMicroseconds * (batch_size + 3));
    check(get_driver().cuEventRecord(events_[2 * i].get(), stream_.get_handle()), "record an event");
    for (unsigned repeat = 0; repeat < batch_size; ++repeat) launches[i]();
    check(get_driver().cuEventRecord(events_[2 * i + 1].get(), stream_.get_handle()), "record an event");
    // A full queue would block the host where it could not detect a hang.
    if (i % 16 == 15) stream_.synchronize();
  }
  stream_.synchronize();
  std::vector<double> times;
  for (size_t i = 0; i < launches.size(); ++i) {
    const double total_us = get_elapsed_us(events_[2 * i], events_[2 * i + 1]);
    times.push_back(std::max(total_us - event_overhead_us_, total_us / 4) / batch_size);
  }
  return times;
}

}  // namespace gridfit::gpu
