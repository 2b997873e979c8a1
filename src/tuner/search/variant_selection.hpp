#pragma once

#include "tuner/search/candidate_evaluator.hpp"
#include "tuner/search/search_variants.hpp"

namespace gridfit::tuner {

/// Times the finalists, verifies the winner of each tier, and replaces one that fails by the next fastest.
SearchResult select_variants(const SearchContext& context, const VariantSearchInput& input,
                             const std::map<Tier, TierFacts>& tiers, GpuCandidateEvaluator& evaluator,
                             std::vector<Candidate> finalists);

}  // namespace gridfit::tuner
