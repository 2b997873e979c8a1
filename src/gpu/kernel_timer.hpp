#pragma once

#include <span>

#include "gpu/work_stream.hpp"

namespace gridfit::gpu {

class KernelTimer {
 public:
  explicit KernelTimer(const WorkStream& stream);

  /// Microseconds for one call of each function, from `batch_size` consecutive calls. `prepare` runs,
  /// untimed, before each batch.
  std::vector<double> measure(std::span<const std::function<void()>> launches, unsigned batch_size,
                              const std::function<void()>& prepare);

 private:
  void pause(double microseconds) const;

  const WorkStream& stream_;
  std::vector<Event> events_;
  double event_overhead_us_ = 0;
};

}  // namespace gridfit::gpu
