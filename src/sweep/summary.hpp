// Output formats of a sweep result.
#pragma once

#include "sweep/search/outcome.hpp"
#include "sweep/search/space.hpp"

namespace gridfit::sweep {

std::string to_text(const Space& space, const Result& result);
std::string to_json(const Space& space, const Result& result);
std::string to_t4(const Space& space, const Result& result);
std::string to_html(const Space& space, const Result& result);

}  // namespace gridfit::sweep
