#include "tuner/search/variant_selection.hpp"

#include <algorithm>
#include <ranges>

#include "support/hash.hpp"
#include "support/log.hpp"
#include "support/subprocess.hpp"
#include "tuner/search/finalists.hpp"

namespace gridfit::tuner {
namespace {

/// A narrower tier is kept only if it beats the wider ones by this factor.
constexpr double kTierGain = 1.02;
/// A plain launch configuration is printed if it saves this fraction of what the best variant saves.
constexpr double kMinLaunchLineShare = 0.75;
/// Tests at other sizes stop after this time, or after as long as
/// kVerificationLaunches launches if that is more.
constexpr Seconds kVerificationTime{0.5};
constexpr double kVerificationLaunches = 150;
/// A replacement for a finalist is verified, and all finalists are timed again.
constexpr double kReplacementLaunches = 300;

class WinnerSelection {
 public:
  WinnerSelection(const SearchContext& context, const VariantSearchInput& input,
                  const std::map<Tier, TierFacts>& tiers, GpuCandidateEvaluator& evaluator)
      : context_(context),
        input_(input),
        tiers_(tiers),
        evaluator_(evaluator),
        errors_(evaluator.get_internal_errors()) {}

  SearchResult run(std::vector<Candidate> finalists) {
    std::ranges::stable_sort(
        finalists, {}, [&](const Candidate& candidate) { return evaluator_.get_times().at(candidate); });
    finalists.resize(std::min(finalists.size(), get_max_finalist_count(context_)));
    finalists_ = std::move(finalists);
    std::vector<size_t> winners;
    for (bool has_new_finalist = true; has_new_finalist;) {
      std::erase_if(finalists_,
                    [&](const Candidate& candidate) { return !matches_on_program_data(candidate); });
      has_new_finalist = replace_mismatches();
      if (has_new_finalist) continue;
      winners = find_verified_winners();
      has_new_finalist = replace_mismatches();
    }
    return build_result(winners);
  }

 private:
  const Candidate& get_finalist(size_t estimate_index) const { return finalists_[estimate_index - 1]; }

  std::vector<size_t> find_verified_winners() {
    std::vector<Launchable> launchables(finalists_.size());
    std::ranges::transform(finalists_, launchables.begin(),
                           [&](const Candidate& candidate) { return evaluator_.activate(candidate); });
    estimates_ = time_finalists(context_, launchables);
    optional_deadline_ = add_seconds(
        Clock::now(),
        std::max(kVerificationTime, Seconds(context_.original_us * 1e-6 * kVerificationLaunches)));
    if (get_environment_variable("GRIDFIT_VERIFY_ALL") == "1") verify_every_variant();
    std::vector<size_t> winners = select_winners();
    // The fastest comes first, in case the budget ends.
    while (!std::ranges::all_of(winners | std::views::reverse,
                                [&](size_t index) { return verify(get_finalist(index)).has_value(); }))
      winners = select_winners();
    return winners;
  }

  /// For each tier that has lost a finalist to a mismatch, adds its fastest other variant that passes.
  bool replace_mismatches() {
    const size_t old_count = finalists_.size();
    std::multimap<double, Candidate> by_time;
    for (const auto& [candidate, time_us] : evaluator_.get_times()) by_time.emplace(time_us, candidate);
    for (const Tier tier : std::exchange(mismatched_tiers_, {})) {
      for (const auto& [time_us, candidate] : by_time) {
        if (time_us >= context_.original_us ||
            !context_.budget.allows(kReplacementLaunches * context_.original_us))
          break;
        const VariantConfig& config = candidate.config;
        if (config.tier != tier || !config.is_rewritten || mismatched_configs_.contains(config)) continue;
        if (!matches_on_program_data(candidate) || !verify(candidate)) continue;
        if (!std::ranges::contains(finalists_, config, &Candidate::config)) finalists_.push_back(candidate);
        break;
      }
    }
    mismatched_tiers_.clear();
    return finalists_.size() > old_count;
  }

  void record_mismatch(const Candidate& candidate, std::string_view input) {
    if (mismatched_configs_.insert(candidate.config).second)
      errors_.push_back(format_text("{} gave another result for {}", describe(candidate), input));
    mismatched_tiers_.insert(candidate.config.tier);
  }

  bool matches_on_program_data(const Candidate& candidate) {
    context_.budget.require(context_.original_us);
    context_.crash_log.active_variant_ids.clear();
    const gpu::Difference difference = context_.replay.compare_with_reference(evaluator_.activate(candidate));
    if (!input_.verifier.is_mismatch(difference)) return difference == gpu::Difference::none;
    if (!candidate.config.is_rewritten || input_.has_write_conflict)
      throw Skip(SkipReason::data_race, "races: its output changes with {}", describe(candidate));
    record_mismatch(candidate, "the program's data");
    return false;
  }

  /// The preconditions under which the candidate may be stored, or empty if it may not.
  const std::optional<Preconditions>& verify(const Candidate& candidate) {
    const auto [entry, is_new] = verdicts_.try_emplace(candidate);
    if (!is_new) return entry->second;
    Preconditions preconditions = tiers_.at(candidate.config.tier).preconditions;
    if (!candidate.config.is_rewritten && candidate.config.stride_blocks == 0) {
      // The original code with another block runs the same threads, whatever the arguments.
      preconditions.scalars.clear();
      preconditions.buffers.clear();
      preconditions.distinct = false;
      return entry->second = preconditions;
    }
    context_.crash_log.active_variant_ids.clear();
    Verdict verdict =
        input_.verifier.verify(evaluator_.activate(candidate), preconditions, optional_deadline_);
    if (!verdict.mismatch.empty()) record_mismatch(candidate, verdict.mismatch);
    return entry->second = std::move(verdict.verified);
  }

  /// For testing the compiler: the search stores only a few of its variants.
  void verify_every_variant() {
    optional_deadline_ = kNoDeadline;
    std::set<VariantConfig> configs;
    size_t verified_count = 0;
    for (const Candidate& candidate : evaluator_.get_times() | std::views::keys) {
      if (candidate.config.is_rewritten && configs.insert(candidate.config).second &&
          matches_on_program_data(candidate) && verify(candidate))
        ++verified_count;
    }
    log_message(format_text("{}: {} of {} variants verified, in {} tests", context_.kernel_name,
                            verified_count, configs.size(), input_.verifier.get_test_count()));
  }

  /// From the original code to the narrowest tier, each must beat those before it.
  std::vector<size_t> select_winners() const {
    std::vector<size_t> winners;
    for (const auto& kind : {std::pair{false, Tier::general},
                             {true, Tier::general},
                             {true, Tier::aligned},
                             {true, Tier::exact}}) {
      const size_t winner = select_winner(estimates_, [&](size_t index) {
        const Candidate& candidate = get_finalist(index);
        const auto verdict = verdicts_.find(candidate);
        return std::pair(candidate.config.is_rewritten, candidate.config.tier) == kind &&
               (verdict == verdicts_.end() || verdict->second);
      });
      if (winner != 0 &&
          estimates_[winner].speedup >= kTierGain * estimates_[winners.empty() ? 0 : winners.back()].speedup)
        winners.push_back(winner);
    }
    return winners;
  }

  std::vector<report::Timing> get_block_timings(const VariantConfig& config) const {
    std::vector<report::Timing> timings;
    for (const auto& [candidate, time_us] : evaluator_.get_times()) {
      if (candidate.config == config) timings.push_back({candidate.block, time_us});
    }
    return timings;
  }

  SearchResult build_result(const std::vector<size_t>& winners) const {
    SearchResult result{{.original_us = estimates_[0].microseconds,
                         .tuned_us = estimates_[0].microseconds,
                         .trials = evaluator_.get_trial_count(),
                         .original_blocks = get_block_timings({}),
                         .test_cases = input_.verifier.get_test_count(),
                         .internal_errors = errors_}};
    report::Size& size = result.size;
    std::optional<report::LaunchConfigResult> plain;
    for (const size_t index : winners) {
      const auto& [config, block] = get_finalist(index);
      const LaunchGeometry geometry = evaluator_.get_geometry(get_finalist(index));
      size.tuned_us = size.original_us / estimates_[index].speedup;
      size.uncertainty = estimates_[index].uncertainty;
      size.plan = describe(get_finalist(index));
      size.tuned_shape = geometry.get_shape(context_.replay.request.shape, config.is_rewritten);
      Variant variant{
          verdicts_.at(get_finalist(index)).value_or(Preconditions{}), geometry, {}, {}, size.tuned_us};
      input_.verifier.apply_anchors(variant.preconditions);
      if (config.is_rewritten) {
        size.tuned_blocks = get_block_timings(config);
        variant.machine_code = hash_content(evaluator_.get_cubin(config));
        result.cubins[variant.machine_code] = evaluator_.get_cubin(config);
        std::ranges::transform(input_.kernel.summary.variables, std::back_inserter(variant.variables),
                               &VariableSummary::name);
      } else {
        plain = {size.tuned_shape.value_or(Shape{}), estimates_[index].speedup};
      }
      result.variants.insert(result.variants.begin(), std::move(variant));
    }
    if (plain && 1 - 1 / plain->speedup > kMinLaunchLineShare * (1 - 1 / size.speedup()))
      size.launch_line = plain;
    return result;
  }

  const SearchContext& context_;
  const VariantSearchInput& input_;
  const std::map<Tier, TierFacts>& tiers_;
  GpuCandidateEvaluator& evaluator_;
  std::vector<std::string> errors_;
  std::vector<Candidate> finalists_;
  std::vector<TimingEstimate> estimates_;
  std::map<Candidate, std::optional<Preconditions>> verdicts_;
  std::set<VariantConfig> mismatched_configs_;
  std::set<Tier> mismatched_tiers_;  ///< that have no replacement yet
  Deadline optional_deadline_ = kNoDeadline;
};

}  // namespace

SearchResult select_variants(const SearchContext& context, const VariantSearchInput& input,
                             const std::map<Tier, TierFacts>& tiers, GpuCandidateEvaluator& evaluator,
                             std::vector<Candidate> finalists) {
  return WinnerSelection(context, input, tiers, evaluator).run(std::move(finalists));
}

}  // namespace gridfit::tuner
