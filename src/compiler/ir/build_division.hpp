// Division in all the forms that nvcc emits, so that a flat index decomposes into its coordinates.
// Every simplification is exact.
#pragma once

#include "compiler/ir/value_table.hpp"

namespace gridfit::compiler {

ValueId divide(ValueTable& values, ValueId a, ValueId b, bool is_signed);
ValueId remainder(ValueTable& values, ValueId a, ValueId b, bool is_signed);

/// Whether `a` does not come from memory, is not negative, and has not wrapped.
bool is_index(const ValueTable& values, ValueId a);

/// An index as `high * radix + low`, where `low` varies but stays below the radix.
struct RadixSplit {
  ValueId high;
  uint64_t radix;
  ValueId low;
};

/// With the largest radix that divides `divisor`.
std::optional<RadixSplit> split_at_radix(ValueTable& values, ValueId a, uint64_t divisor);

/// The division that equals `ratio` over its operand's whole range, or kNoValue.
ValueId match_quotient(ValueTable& values, const Ratio& ratio);

/// The same for `a >> shift`, where `a` is a product or its high half.
ValueId match_quotient(ValueTable& values, ValueId a, unsigned shift);

/// ptxas divides by a constant as slowly as by a variable. If `value` is such a division, this is faster PTX
/// for it, with $1 as the dividend and two temporaries: $3 of 64 bits, and $4 as wide as the value.
std::optional<std::string> lower_division_to_reciprocal(const ValueTable& values, const Value& value);

}  // namespace gridfit::compiler
