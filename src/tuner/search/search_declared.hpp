#pragma once

#include "hardware/planner.hpp"
#include "tuner/search/search_context.hpp"

namespace gridfit::tuner {

/// For a kernel whose threads cooperate: searches the launches that the options of `gridfit::launch` declare.
SearchResult search_declared(const SearchContext& context, const PlanRequest& declared);

}  // namespace gridfit::tuner
