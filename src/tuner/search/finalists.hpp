// The last stage of both searches: precise timing against the original.
#pragma once

#include "tuner/search/search_context.hpp"

namespace gridfit::tuner {

/// How many finalists the budget has time for.
size_t get_max_finalist_count(const SearchContext& context);

/// The first estimate is the original's, and the finalists' follow.
std::vector<TimingEstimate> time_finalists(const SearchContext& context,
                                           const std::vector<Launchable>& finalists);

/// The index of the fastest estimate that is eligible and clearly beats the original, or 0.
size_t select_winner(const std::vector<TimingEstimate>& estimates,
                     const std::function<bool(size_t)>& is_eligible);

}  // namespace gridfit::tuner
