// ptxas can make one instruction, such as FMUL.D2, of a `float` product times a power of two from 1/8 to 8.
// It overflows and underflows differently from two products, and PTX cannot ask for it. So gridfit writes it
// as `mul.rn.scaled.f32 d, a, b, scale`, which ptxas rejects. Each module must have these expanded, and its
// machine code checked with a scale probe: see "Scaled products" in docs/compiler.md.
#pragma once

#include "compiler/ptx/ast.hpp"

namespace gridfit::compiler {

/// Whether this is a literal that ptxas can fold into the preceding product.
bool is_foldable_scale(const Operand& operand);

/// Changes the `mul` that applies `scale` into a scaled product of `left` and `right`.
void make_scaled_product(Instruction& instruction, const Operand& left, const Operand& right,
                         const Operand& scale);

bool is_scaled_product(const Instruction& instruction);

/// Whether ptxas could emit a scaled product for PTX whose other products are all rounded.
bool may_scale_products(std::string_view ptx);

/// Whether both factors of a scaled product may be constants. ptxas would evaluate it as two products, and if
/// the first overflowed or underflowed, a scale probe would give the same result.
bool may_evaluate_scaled_product(const Module& module);

enum class ScaleExpansion {
  exact,
  probe,  ///< with another scale, and the absolute value of the first factor
};

/// Replaces each scaled product by one statement, on one line, that ptxas accepts.
Module expand_scaled_products(Module module, ScaleExpansion expansion = ScaleExpansion::exact);

}  // namespace gridfit::compiler
