#pragma once

#include "runtime/tune/kernel_catalog.hpp"

namespace gridfit::runtime {

/// Why a launch cannot be tuned now, as far as that is known before it is replayed.
std::optional<Skip> find_skip_reason(const LaunchCall& launch, const KernelInstance& kernel,
                                     bool is_declared);

}  // namespace gridfit::runtime
