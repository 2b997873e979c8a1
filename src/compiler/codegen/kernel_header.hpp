#pragma once

#include "compiler/frontend/structured_kernel.hpp"
#include "variant/variant_config.hpp"

namespace gridfit::compiler {

/// The PTX before a variant's first instruction: its tables, its signature and its local memory.
std::string emit_kernel_header(const StructuredKernel& kernel, const VariantConfig& config,
                               const Extent& block);

}  // namespace gridfit::compiler
