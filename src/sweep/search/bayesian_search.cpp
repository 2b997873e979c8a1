#include "sweep/search/bayesian_search.hpp"

#include <algorithm>
#include <bit>
#include <numeric>
#include <random>

#include "sweep/search/gaussian_process.hpp"

namespace gridfit::sweep {
namespace {

constexpr size_t kInitialSampleCount = 14;
constexpr size_t kMaxModelPoints = 256;
constexpr size_t kSeedConfigurationCount = 8;
constexpr size_t kMaxNeighbours = 64;
constexpr size_t kRandomCandidates = 200;
constexpr size_t kHillClimbSteps = 2, kHillClimbWidth = 4;
constexpr size_t kWeightUpdatePeriod = 5;
/// Initial multiplier of the predicted standard deviation, which the model underestimates with few samples.
/// It falls linearly with `progress`.
constexpr double kInitialExplorationWeight = 10;
/// From this fraction of the budget on, the multiplier is 1.
constexpr double kExplorationEnd = 0.85;
/// One evaluation in `kAlternativePeriod` uses an alternative target, until `kAlternativeEnd` of the budget.
constexpr size_t kAlternativePeriod = 4;
constexpr double kAlternativeEnd = 0.7;

/// The features of each value: its index and, for positive integers, its logarithm, whether it is a power of
/// two, and its trailing zero count.
std::vector<GaussianProcess::Point> compute_features(const List& values) {
  std::vector<GaussianProcess::Point> entries(values.size());
  const bool are_positive_integers = std::ranges::all_of(
      values, [](const Value& value) { return value.is_integer() && value.to_integer() > 0; });
  const auto add_feature = [&](auto feature) {
    double low = feature(0), high = low;
    for (size_t i = 0; i < entries.size(); ++i)
      low = std::min(low, feature(i)), high = std::max(high, feature(i));
    for (size_t i = 0; i < entries.size() && high > low; ++i)
      entries[i].push_back((feature(i) - low) / (high - low));
  };
  for (size_t i = 0; i < entries.size() && entries.size() > 1; ++i)
    entries[i].push_back(static_cast<double>(i));
  if (are_positive_integers && entries.size() > 2) {
    const auto get_integer = [&](size_t i) { return static_cast<uint64_t>(values[i].to_integer()); };
    add_feature([&](size_t i) { return std::log2(static_cast<double>(get_integer(i))); });
    add_feature([&](size_t i) { return std::has_single_bit(get_integer(i)) ? 1.0 : 0.0; });
    add_feature([&](size_t i) { return static_cast<double>(std::countr_zero(get_integer(i))); });
  }
  return entries;
}

class BayesianSearch {
 public:
  BayesianSearch(const Space& space, const OutcomeMap& outcomes, uint64_t seed)
      : space_(space), outcomes_(outcomes), random_(seed), order_(space.size()) {
    for (const Parameter& parameter : space.get_parameters())
      features_.push_back(compute_features(parameter.values));
    model_ = GaussianProcess(get_point(0).size());
    std::iota(order_.begin(), order_.end(), 0);
    std::ranges::shuffle(order_, random_);
  }

  std::vector<size_t> select_random(size_t count) {
    std::vector<size_t> chosen;
    for (size_t visited_count = 0; visited_count < order_.size() && chosen.size() < count; ++visited_count) {
      if (const size_t next = order_[cursor_++ % order_.size()]; !outcomes_.contains(next))
        chosen.push_back(next);
    }
    return chosen;
  }

  /// `progress` is the fraction of the budget that is spent.
  std::vector<size_t> select_batch(size_t count, double progress) {
    ranked_ = rank_by_cost(outcomes_);
    if (ranked_.size() < kInitialSampleCount) return select_random(count);
    fit_model();
    candidates_.clear();
    for (const size_t index : select_random(kRandomCandidates)) add_candidate(index);
    for (size_t i = 0; i < kSeedConfigurationCount; ++i) add_neighbours(ranked_[i]);

    const AcquisitionTarget default_target{
        ranked_[0], progress < kExplorationEnd
                        ? kInitialExplorationWeight - (kInitialExplorationWeight - 1) * progress
                        : 1};
    std::vector<size_t> chosen;
    while (chosen.size() < count) {
      const bool uses_alternative =
          progress < kAlternativeEnd && (outcomes_.size() + chosen.size()) % kAlternativePeriod == 0;
      std::optional<size_t> next =
          uses_alternative
              ? maximize_acquisition(select_alternative_target().value_or(default_target), chosen)
              : std::nullopt;
      if (!next) next = maximize_acquisition(default_target, chosen);
      if (!next) break;
      chosen.push_back(*next);
    }
    return chosen;
  }

 private:
  /// Improve on configuration `incumbent`, optionally with `fixed_parameter` held at its value there.
  struct AcquisitionTarget {
    size_t incumbent;
    double exploration_weight = 1;
    std::optional<size_t> fixed_parameter{};
  };

  struct Candidate {
    GaussianProcess::Point point;
    Prediction prediction;
  };

  /// A two-valued parameter often selects between algorithms with different optima. So, for each such
  /// parameter in turn, target the best configuration that has the currently slower value.
  std::optional<AcquisitionTarget> select_alternative_target() {
    for (size_t attempt = 0; attempt < features_.size(); ++attempt) {
      const size_t parameter = next_binary_parameter_++ % features_.size();
      if (features_[parameter].size() != 2) continue;
      for (const size_t index : ranked_) {
        if (space_[index][parameter] != space_[ranked_[0]][parameter])
          return AcquisitionTarget{index, 1, parameter};
      }
    }
    return std::nullopt;
  }

  std::optional<size_t> maximize_acquisition(const AcquisitionTarget& target,
                                             const std::vector<size_t>& chosen) {
    add_neighbours(target.incumbent);
    std::vector<size_t> best = rank_by_expected_improvement(target, chosen);
    for (size_t climb = 0; climb < kHillClimbSteps; ++climb) {
      for (const size_t index : best) add_neighbours(index);
      best = rank_by_expected_improvement(target, chosen);
    }
    return best.empty() ? std::nullopt : std::optional(best[0]);
  }

  /// The top candidates, discounted by their covariance with those in `chosen` to diversify the batch.
  std::vector<size_t> rank_by_expected_improvement(const AcquisitionTarget& target,
                                                   const std::vector<size_t>& chosen) const {
    std::vector<std::pair<double, size_t>> entries;
    for (const auto& [index, candidate] : candidates_) {
      const std::optional<size_t> fixed = target.fixed_parameter;
      if ((fixed && space_[index][*fixed] != space_[target.incumbent][*fixed]) ||
          std::ranges::contains(chosen, index))
        continue;
      double max_covariance = 0;
      for (const size_t other : chosen)
        max_covariance =
            std::max(max_covariance, model_.compute_covariance(candidate.point, candidates_.at(other).point));
      const Prediction widened{candidate.prediction.mean,
                               candidate.prediction.standard_deviation * target.exploration_weight};
      entries.emplace_back(
          widened.compute_expected_improvement(get_score(target.incumbent)) * (1 - max_covariance), index);
    }
    std::ranges::sort(entries, std::greater());
    std::vector<size_t> best;
    for (size_t i = 0; i < std::min(kHillClimbWidth, entries.size()); ++i) best.push_back(entries[i].second);
    return best;
  }

  GaussianProcess::Point get_point(size_t index) const {
    GaussianProcess::Point entries;
    for (size_t i = 0; i < features_.size(); ++i)
      std::ranges::copy(features_[i][space_[index][i]], std::back_inserter(entries));
    return entries;
  }

  /// Relative speed squared, so that the model fits fast configurations best. A failure gets the score at
  /// the 75th percentile of time.
  double get_score(size_t index) const {
    if (!outcomes_.at(index).is_successful()) index = ranked_[ranked_.size() * 3 / 4];
    return std::pow(outcomes_.at(ranked_[0]).get_cost() / outcomes_.at(index).get_cost(), 2);
  }

  void fit_model() {
    std::vector<size_t> training_indices = ranked_;
    for (const auto& [index, outcome] : outcomes_) {
      if (!outcome.is_successful()) training_indices.push_back(index);
    }
    if (training_indices.size() > kMaxModelPoints) {
      std::shuffle(training_indices.begin() + kMaxModelPoints / 2, training_indices.end(), random_);
      training_indices.resize(kMaxModelPoints);
    }
    std::vector<GaussianProcess::Point> points;
    std::vector<double> scores;
    for (const size_t index : training_indices) {
      points.push_back(get_point(index));
      scores.push_back(get_score(index));
    }
    const bool updates_weights =
        outcomes_.size() >= last_weight_update_ + std::max(kWeightUpdatePeriod, last_weight_update_ / 10);
    if (updates_weights) last_weight_update_ = outcomes_.size();
    model_.fit(std::move(points), std::move(scores), updates_weights);
  }

  void add_candidate(size_t index) {
    if (outcomes_.contains(index) || candidates_.contains(index)) return;
    const GaussianProcess::Point features = get_point(index);
    candidates_[index] = {features, model_.predict(features)};
  }

  void add_neighbours(size_t index) {
    for (size_t i = 0; i < features_.size(); ++i) {
      Configuration other(space_[index].begin(), space_[index].end());
      const size_t values = features_[i].size();
      for (size_t k = 0; k < std::min(values, kMaxNeighbours); ++k) {
        other[i] = static_cast<uint16_t>(values > kMaxNeighbours ? random_() % values : k);
        if (const auto found = space_.find(other)) add_candidate(*found);
      }
    }
  }

  const Space& space_;
  const OutcomeMap& outcomes_;
  std::mt19937_64 random_;
  std::vector<uint32_t> order_;
  size_t cursor_ = 0;
  std::vector<std::vector<GaussianProcess::Point>> features_;
  GaussianProcess model_{0};
  size_t last_weight_update_ = 0;
  size_t next_binary_parameter_ = 0;
  std::vector<size_t> ranked_;
  std::map<size_t, Candidate> candidates_;
};

}  // namespace

void search_space(const Space& space, const Budget& budget, size_t batch, const OutcomeMap& outcomes,
                  const Evaluate& evaluate) {
  BayesianSearch strategy(space, outcomes, budget.seed);
  const size_t total = std::min(budget.evaluations, space.size());
  const bool evaluates_all = budget.is_exhaustive || (total == space.size() && std::isinf(budget.seconds));
  while (outcomes.size() < total && !budget.is_out_of_time()) {
    const size_t remaining_count = total - outcomes.size();
    const double progress = std::max(static_cast<double>(outcomes.size()) / static_cast<double>(total),
                                     budget.elapsed() / budget.seconds);
    evaluate(evaluates_all ? strategy.select_random(remaining_count)
                           : strategy.select_batch(std::min(remaining_count, batch), progress));
  }
}

std::vector<size_t> rank_by_cost(const OutcomeMap& outcomes) {
  std::vector<size_t> indices;
  for (const auto& [index, outcome] : outcomes) {
    if (outcome.is_successful()) indices.push_back(index);
  }
  std::ranges::stable_sort(indices, {}, [&](size_t index) { return outcomes.at(index).get_cost(); });
  return indices;
}

}  // namespace gridfit::sweep
