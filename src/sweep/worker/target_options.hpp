#pragma once

#include <string>
#include <vector>

namespace gridfit::sweep {

/// Replaces the options that name targets with a final `-arch` for the GPU of `architecture`, such as 90. A
/// target with the suffix `a` or `f` is kept if that GPU runs it.
std::vector<std::string> replace_target_options(const std::vector<std::string>& options,
                                                unsigned architecture);

}  // namespace gridfit::sweep
