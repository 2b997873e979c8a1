// Integer operations on values. Every simplification is exact, wrap-around included.
#pragma once

#include "compiler/ir/value_table.hpp"

namespace gridfit::compiler {

ValueId add(ValueTable& values, ValueId a, ValueId b);
ValueId add_constant(ValueTable& values, ValueId a, Wide amount);
ValueId subtract(ValueTable& values, ValueId a, ValueId b);
ValueId multiply(ValueTable& values, ValueId a, ValueId b);
ValueId multiply_high(ValueTable& values, ValueId a, ValueId b, bool is_signed);
ValueId minimum(ValueTable& values, ValueId a, ValueId b, bool is_signed);
ValueId maximum(ValueTable& values, ValueId a, ValueId b, bool is_signed);
/// Extends or truncates.
ValueId resize(ValueTable& values, ValueId a, unsigned bits, bool is_signed);

/// Computes a polynomial from its atoms.
ValueId build_polynomial(ValueTable& values, const Polynomial& polynomial, unsigned bits);

/// A value as `base + low`, where `base` is a multiple of 2^zeros and `low` is below that. Adding `low`
/// carries into no higher bit, so adjacent logical threads share every function of the higher bits.
struct LowBitSplit {
  ValueId base;
  int64_t low;
  unsigned zeros;
};
LowBitSplit split_low_bits(ValueTable& values, ValueId a, unsigned max_zero_count = 64);

/// The definition of `name.type $0, $1, $2`, such as "add" with 's'.
Value make_binary_definition(const ValueTable& values, std::string_view name, char type, ValueId a,
                             ValueId b);

inline char get_sign_letter(bool is_signed) { return is_signed ? 's' : 'u'; }

}  // namespace gridfit::compiler
