// Bitwise operations on values, and the packing of values into the 32-bit words that memory accesses move.
#pragma once

#include <span>

#include "compiler/ir/value_table.hpp"

namespace gridfit::compiler {

ValueId shift_left(ValueTable& values, ValueId a, ValueId amount);
ValueId shift_right(ValueTable& values, ValueId a, ValueId amount, bool is_signed);
ValueId bit_and(ValueTable& values, ValueId a, ValueId b);
ValueId bit_or(ValueTable& values, ValueId a, ValueId b);
ValueId bit_xor(ValueTable& values, ValueId a, ValueId b);

/// The results of any pure instruction.
std::vector<ValueId> build_instruction(ValueTable& values, std::string text,
                                       std::vector<unsigned> result_bits, std::vector<ValueId> arguments);

ValueId pack(ValueTable& values, ValueId low, ValueId high);
std::vector<ValueId> unpack(ValueTable& values, ValueId whole);

/// The low `bits` of a value, extended to 32 bits.
ValueId extend_low(ValueTable& values, ValueId a, unsigned bits, bool is_signed);

/// Packs elements of 1, 2, 4 or 8 bytes into words. The high bits of a partial word are undefined.
std::vector<ValueId> pack_words(ValueTable& values, std::span<const ValueId> elements,
                                unsigned element_bytes);

/// The element at a byte offset, zero-extended to at least 32 bits.
ValueId extract_element(ValueTable& values, std::span<const ValueId> words, unsigned offset, unsigned bytes);

}  // namespace gridfit::compiler
