#pragma once

#include <algorithm>
#include <atomic>
#include <chrono>
#include <cstdint>

namespace gridfit::detail {

template <class Action>
double measure_seconds(Action action) {
  const auto start = std::chrono::steady_clock::now();
  action();
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

/// Selects the faster of two implementations of a loop from the timings of real calls, so no call runs twice.
/// Concurrent use can at worst lose a sample.
class adaptive_selector {
 public:
  struct decision {
    int implementation_index;
    bool is_timed;
  };

  /// After selection, one call in `recheck_period` is timed.
  constexpr explicit adaptive_selector(unsigned recheck_period = 64) : recheck_period_(recheck_period) {}

  /// Implementation 1 is tried only if implementation 0 takes between `min_seconds`, a lower bound
  /// for implementation 1, and `max_seconds`.
  decision select_implementation(std::uint64_t count, double min_seconds, double max_seconds = 1e9) {
    size_bucket& bucket = get_bucket(count);
    const unsigned call_index = bucket.calls++;
    const double primary_seconds =
        bucket.implementations[0].get_seconds_per_element() * static_cast<double>(count);
    if (bucket.implementations[0].sample_count < min_sample_count) return {0, true};
    if (primary_seconds < min_seconds || primary_seconds > max_seconds)
      return {0, call_index % recheck_period_ == 0 || bucket.implementations[0].is_latest_outlier()};
    if (bucket.implementations[1].sample_count < min_sample_count) return {1, true};
    const double ratio = bucket.implementations[1].get_seconds_per_element() /
                         bucket.implementations[0].get_seconds_per_element();
    const int best = ratio < 1 ? 1 : 0;
    // Data and load change, so re-time the slower implementation every `recheck_period_ * slowdown` calls.
    const auto period = recheck_period_ * static_cast<unsigned>(std::min(1e4, std::max(ratio, 1 / ratio)));
    if (call_index % period == period - 1) return {1 - best, true};
    return {best, call_index % recheck_period_ == 0 || bucket.implementations[best].is_latest_outlier()};
  }

  /// Runs the synchronous `action`, which must use the selected implementation, and times it if requested.
  template <class Action>
  void run_selected(std::uint64_t count, decision next, Action action) {
    next.is_timed ? add_sample(count, next.implementation_index, measure_seconds(action)) : action();
  }

  void add_sample(std::uint64_t count, int implementation_index, double seconds) {
    sample_history(&implementations)[2] = get_bucket(count).implementations;
    implementations[implementation_index].previous = implementations[implementation_index].latest.exchange(
        std::max(seconds, 1e-9) / static_cast<double>(count));
    ++implementations[implementation_index].sample_count;
    if (implementation_index == 1 && implementations[1].sample_count >= min_sample_count &&
        implementations[1].get_seconds_per_element() > 2 * implementations[0].get_seconds_per_element())
      is_alternative_disabled_ = true;
  }

  /// Whether implementation 1 has ever been more than twice as slow as implementation 0, at any size.
  bool is_alternative_disabled() const { return is_alternative_disabled_; }

 private:
  /// Several samples are needed because the first call includes module loading and allocation.
  static constexpr unsigned min_sample_count = 3;

  /// The last two samples. Their minimum is used, so that one outlier has no effect.
  struct sample_history {
    std::atomic<double> latest, previous;
    std::atomic<unsigned> sample_count;

    double get_seconds_per_element() const { return std::min<double>(latest, previous); }
    bool is_latest_outlier() const { return latest > 2 * previous; }
  };

  struct size_bucket {
    sample_history implementations[2];
    std::atomic<unsigned> calls;
  };

  /// There is one bucket per power of two of `count`.
  size_bucket& get_bucket(std::uint64_t count) { return buckets_[63 - __builtin_clzll(count)]; }

  unsigned recheck_period_;
  std::atomic<bool> is_alternative_disabled_{false};
  size_bucket buckets_[64] = {};
};

}  // namespace gridfit::detail
