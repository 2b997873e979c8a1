#include "compiler/codegen/lower_multiplication.hpp"

#include <bit>

#include "support/format.hpp"

namespace gridfit::compiler {

std::optional<std::string> lower_multiplication_to_shift(const ValueTable& values, const Value& value) {
  if (value.op != Op::scale || !value.text.starts_with("mul.lo.s64 ")) return std::nullopt;
  const size_t constant_index = values.is_constant(value.arguments[0]) ? 0 : 1;
  const Value& factor = values[value.arguments[constant_index]];
  if (factor.op != Op::constant || factor.number == 0) return std::nullopt;
  const size_t operand = 2 - constant_index;
  const auto factor_bits = static_cast<uint64_t>(factor.number);
  const int shift = std::countr_zero(factor_bits);
  if (std::has_single_bit(factor_bits)) return format_text("shl.b64 $0, ${}, {}", operand, shift);
  if (shift < 32) return std::nullopt;
  return format_text("mul.lo.s64 $0, ${}, {}; shl.b64 $0, $0, {}", operand, factor.number >> shift, shift);
}

}  // namespace gridfit::compiler
