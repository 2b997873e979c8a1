#pragma once

#include "compiler/contraction/machine_choices.hpp"

namespace gridfit::compiler {

/// Rewrites each chosen sum as an `fma.rn`, and each chosen scale as a scaled product.
Module apply_contractions(Module module, const ProductUses& product_uses, const ContractionChoice& choice);

}  // namespace gridfit::compiler
