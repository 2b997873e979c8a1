#include "runtime/tune/launch_timer.hpp"

namespace gridfit::runtime {

LaunchTimer::Sample LaunchTimer::create_sample(LaunchStatistics& statistics) {
  collect_samples();
  if (unused_.empty()) unused_.emplace_back();
  Sample sample = std::move(unused_.back());
  unused_.pop_back();
  sample.statistics = &statistics;
  return sample;
}

void LaunchTimer::collect_samples() {
  while (!pending_.empty() && gpu::get_driver().cuEventQuery(pending_.front().stop.get()) == CUDA_SUCCESS) {
    Sample& sample = unused_.emplace_back(std::move(pending_.front()));
    pending_.pop_front();
    sample.statistics->sampled_us += gpu::get_elapsed_us(sample.start, sample.stop);
    ++sample.statistics->sample_count;
  }
}

}  // namespace gridfit::runtime
