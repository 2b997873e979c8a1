#pragma once

#include "compiler/ir/value_table.hpp"

namespace gridfit::compiler {

/// Replacement PTX for a 64-bit multiplication by a power of two or by a multiple of 2^32, with the operands
/// of `value.text`. ptxas 13.0 turns `(x * 2^32 + c) >> 32` into IMAD.HI, and merges two that differ only in
/// `c`. It handles a shift correctly. The IR has no multiply-add, so this covers `mad` too.
std::optional<std::string> lower_multiplication_to_shift(const ValueTable& values, const Value& value);

}  // namespace gridfit::compiler
