#pragma once

#include <deque>

#include "gpu/handles.hpp"

namespace gridfit::runtime {

/// The launches of one kernel at about one size.
struct LaunchStatistics {
  uint64_t launch_count = 0;
  uint64_t sample_count = 0;
  double sampled_us = 0;

  /// Timing costs the program some microseconds, so only the first launches and a few later ones are timed.
  bool needs_sample() const { return launch_count <= 16 || launch_count % 37 == 0; }
  double get_mean_us() const { return sample_count > 0 ? sampled_us / static_cast<double>(sample_count) : 0; }
};

/// Times the program's own launches in one context, and never waits for them.
class LaunchTimer {
 public:
  struct Sample {
    gpu::Event start = gpu::make_event();
    gpu::Event stop = gpu::make_event();
    LaunchStatistics* statistics = nullptr;
  };

  /// The caller records the sample's events around a launch, and passes it to `submit_sample`.
  Sample create_sample(LaunchStatistics& statistics);
  void submit_sample(Sample sample) { pending_.push_back(std::move(sample)); }
  /// Adds the completed samples to their statistics.
  void collect_samples();

 private:
  std::deque<Sample> pending_;
  std::vector<Sample> unused_;
};

}  // namespace gridfit::runtime
