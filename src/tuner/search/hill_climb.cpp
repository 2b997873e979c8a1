#include "tuner/search/hill_climb.hpp"

#include <algorithm>
#include <cmath>
#include <limits>
#include <map>
#include <set>

namespace gridfit::tuner {
namespace {

/// A config that is this much slower than the best on its screening blocks is tried on no others.
constexpr double kScreeningSlowdown = 1.5;
/// A round must gain this much for there to be another from the same candidates.
constexpr double kMinRoundGain = 1.015;
/// No round starts after this fraction of the time, which reserves the rest for the wider tiers.
constexpr double kClimbingTimeFraction = 0.5;
constexpr size_t kRoundSize = 24;

class HillClimber {
 public:
  HillClimber(const SearchSpace& space, CandidateEvaluator& evaluator)
      : space_(space), evaluator_(evaluator) {}

  std::vector<Candidate> run() {
    try_configs(space_.list_launch_lines());
    refine_block_shape(get_fastest_candidates(false, Tier::general, 1));
    try_configs(space_.list_seeds());
    for (int stalls = 0; stalls < 2 && evaluator_.get_time_fraction() < kClimbingTimeFraction;) {
      const double before = get_best_time(true, Tier::exact);
      refine_block_shape(get_fastest_candidates(true, Tier::exact, 3));
      try_configs(list_untried_neighbors());
      if (get_best_time(true, Tier::exact) * kMinRoundGain >= before) ++stalls;
    }
    refine_block_shape(get_fastest_candidates(true, Tier::exact, 3));

    std::vector<VariantConfig> best;
    // A delinearization suits only the sizes that it was made for.
    for (const Candidate& candidate : get_fastest_candidates(true, Tier::exact, tried_.size())) {
      if (best.size() < 3 && !candidate.config.mapping.is_delinearized()) best.push_back(candidate.config);
    }
    std::vector<VariantConfig> wider = space_.list_fallbacks(best, Tier::aligned);
    std::ranges::copy(space_.list_fallbacks(best, Tier::general), std::back_inserter(wider));
    try_configs(wider);

    std::vector<Candidate> finalists = get_fastest_candidates(false, Tier::general, 1);
    for (const Tier tier : {Tier::exact, Tier::aligned, Tier::general}) {
      refine_block_shape(get_fastest_candidates(true, tier, 1));
      std::ranges::copy(get_fastest_candidates(true, tier, tier == Tier::exact ? 4 : 1),
                        std::back_inserter(finalists));
    }
    return finalists;
  }

 private:
  /// The fastest candidates of a kind, one for each config.
  std::vector<Candidate> get_fastest_candidates(bool is_rewritten, Tier tier, size_t max_count) const {
    std::multimap<double, Candidate> by_time;
    for (const auto& [candidate, time] : times_) {
      if (candidate.config.is_rewritten == is_rewritten && candidate.config.tier == tier)
        by_time.emplace(time, candidate);
    }
    std::vector<Candidate> found;
    for (const auto& [time, candidate] : by_time) {
      if (found.size() < max_count && !std::ranges::contains(found, candidate.config, &Candidate::config))
        found.push_back(candidate);
    }
    return found;
  }

  double get_best_time(bool is_rewritten, Tier tier) const {
    const std::vector<Candidate> best = get_fastest_candidates(is_rewritten, tier, 1);
    return best.empty() ? std::numeric_limits<double>::infinity() : times_.at(best[0]);
  }

  /// Returns the least time among these blocks.
  double try_blocks(const VariantConfig& config, std::span<const Extent> blocks) {
    std::vector<Candidate> candidates;
    for (const Extent& block : blocks) {
      const Candidate candidate{config, block};
      if (!times_.contains(candidate) && evaluator_.can_launch(candidate)) candidates.push_back(candidate);
    }
    const std::vector<double> times = evaluator_.measure(candidates);
    for (size_t i = 0; i < candidates.size(); ++i) {
      if (std::isfinite(times[i])) times_[candidates[i]] = times[i];
    }
    return times.empty() ? 0 : std::ranges::min(times);
  }

  void try_configs(const std::vector<VariantConfig>& configs) {
    tried_.insert(configs.begin(), configs.end());
    evaluator_.build(configs, [&](const VariantConfig& config) {
      std::vector<Extent> blocks = space_.list_blocks(config);
      const auto first = blocks.begin() + static_cast<std::ptrdiff_t>(std::min<size_t>(2, blocks.size()));
      std::vector<Extent> screening_blocks(blocks.begin(), first);
      for (const Candidate& best_candidate : get_fastest_candidates(true, Tier::exact, 1)) {
        if (!config.merge && !std::ranges::contains(screening_blocks, best_candidate.block))
          screening_blocks.push_back(best_candidate.block);
      }
      const double time = try_blocks(config, screening_blocks);
      const bool is_competitive =
          !config.is_rewritten || time < kScreeningSlowdown * get_best_time(true, config.tier);
      if (is_competitive && evaluator_.get_time_fraction() < 1) try_blocks(config, blocks);
    });
  }

  /// Replaces each candidate's block by a faster nearby one, until there is none.
  void refine_block_shape(const std::vector<Candidate>& candidates) {
    for (Candidate candidate : candidates) {
      for (bool moved = true; moved && evaluator_.get_time_fraction() < 1;) {
        const std::vector<Extent> blocks = space_.list_nearby_blocks(candidate);
        try_blocks(candidate.config, blocks);
        moved = false;
        for (const Extent& block : blocks) {
          const auto next = times_.find({candidate.config, block});
          if (next == times_.end() || next->second >= times_.at(candidate)) continue;
          candidate = next->first;
          moved = true;
        }
      }
    }
  }

  std::vector<VariantConfig> list_untried_neighbors() const {
    std::vector<VariantConfig> found;
    for (const Candidate& best_candidate : get_fastest_candidates(true, Tier::exact, 6)) {
      for (const VariantConfig& config : space_.list_neighbors(best_candidate.config)) {
        if (found.size() < kRoundSize && !tried_.contains(config) && !std::ranges::contains(found, config))
          found.push_back(config);
      }
    }
    return found;
  }

  const SearchSpace& space_;
  CandidateEvaluator& evaluator_;
  std::set<VariantConfig> tried_;
  std::map<Candidate, double> times_;
};

}  // namespace

std::vector<Candidate> run_hill_climb(const SearchSpace& space, CandidateEvaluator& evaluator) {
  return HillClimber(space, evaluator).run();
}

}  // namespace gridfit::tuner
