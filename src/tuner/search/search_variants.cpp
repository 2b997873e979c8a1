#include "tuner/search/search_variants.hpp"

#include <algorithm>

#include "support/parallel.hpp"
#include "tuner/search/variant_selection.hpp"

namespace gridfit::tuner {
namespace {

/// The search takes this long on 16 cores, or as long as kSearchLaunches launches if that is more.
constexpr Seconds kSearchTime{2.0};
constexpr double kSearchLaunches = 150;
/// The safety checks compile the kernel too. If they are slow, tuning takes this multiple of their time.
constexpr double kTimesTheChecks = 2.5;
/// Of the remaining budget. The finalists' timing and verification follow.
constexpr double kSearchShare = 0.35;

std::map<Tier, TierFacts> derive_tiers(const VariantSearchInput& input, const SearchSpace& space,
                                       bool may_regrid) {
  TierLimits limits{4, input.kernel.summary.reads_block, may_regrid};
  for (unsigned axis = 0; axis < kAxisCount; ++axis)
    limits.vector_elements = std::max(limits.vector_elements, space.get_vector_length(axis));
  std::map<Tier, TierFacts> tiers;
  for (const Tier tier : {Tier::exact, Tier::aligned, Tier::general}) {
    TierFacts& facts = tiers[tier] = {derive_preconditions(tier, input.observed, limits), {}};
    if (may_regrid) facts.stride_limits = input.kernel.get_stride_limits(facts.preconditions.scalars);
  }
  return tiers;
}

std::pair<SearchSpace, std::map<Tier, TierFacts>> build_search_space(const SearchContext& context,
                                                                     const VariantSearchInput& input) {
  const KernelSummary& summary = input.kernel.summary;
  SearchSpace space{context.replay.request.shape,
                    context.replay.stream.get_device().sms,
                    input.can_rewrite,
                    summary.freedom >= TransformLevel::regroup,
                    summary.has_loop,
                    summary.contiguous_bytes};
  space.is_cooperative = summary.freedom == TransformLevel::merge;
  const bool may_regrid =
      summary.freedom == TransformLevel::stride && input.observed.distinct && input.has_test_data;
  std::map<Tier, TierFacts> tiers = derive_tiers(input, space, may_regrid);
  if (may_regrid)
    space.stride_iterations = input.kernel.get_stride_limits(input.observed.scalars).max_iterations;
  if (space.can_rewrite && !space.is_cooperative) {
    Preconditions exact = tiers.at(Tier::exact).preconditions;
    exact.max_grid[0] = std::max(exact.max_grid[0], space.stride_iterations / exact.block[0]);
    space.delinearization = input.kernel.infer_delinearization(exact);
  }
  return {space, std::move(tiers)};
}

Seconds get_search_time(const SearchContext& context) {
  const Seconds elapsed = Clock::now() - context.start;
  const Seconds desired =
      std::max({kSearchTime * std::clamp(16.0 / get_core_count(), 1.0, 4.0),
                Seconds(context.original_us * 1e-6 * kSearchLaunches), elapsed * kTimesTheChecks});
  return std::min(desired, elapsed + context.budget.get_remaining() * kSearchShare);
}

}  // namespace

SearchResult search_variants(const SearchContext& context, const VariantSearchInput& input) {
  const auto [space, tiers] = build_search_space(context, input);
  GpuCandidateEvaluator evaluator(context, input.kernel, tiers, get_search_time(context),
                                  input.max_stack_bytes);
  std::vector<Candidate> finalists = run_hill_climb(space, evaluator);
  SearchResult result = select_variants(context, input, tiers, evaluator, std::move(finalists));
  if (const std::string refusal = evaluator.get_refusal(); !refusal.empty()) {
    result.size.reason = format_text("was not rewritten, as it {}", refusal);
    result.size.skip_reason = SkipReason::fixed_kernel;
  }
  return result;
}

}  // namespace gridfit::tuner
