// The candidates for a cooperative kernel, whose block shape follows from its config.
#pragma once

#include <vector>

#include "variant/variant_config.hpp"

namespace gridfit::tuner {

/// These may include configs that `is_valid_merge` rejects.
std::vector<VariantConfig> list_merge_seeds(const Shape& original, bool has_loop);
std::vector<VariantConfig> list_merge_neighbors(const VariantConfig& config);

bool is_valid_merge(const Shape& original, const VariantConfig& config);

}  // namespace gridfit::tuner
