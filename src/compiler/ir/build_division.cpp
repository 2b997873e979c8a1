#include "compiler/ir/build_division.hpp"

#include <bit>
#include <numeric>
#include <set>

#include "compiler/ir/build_arithmetic.hpp"
#include "compiler/ir/build_bitwise.hpp"
#include "support/format.hpp"

namespace gridfit::compiler {
namespace {

/// Compilers' multipliers fill most of a word. Smaller ones are strides, and shifts of them are cheap.
constexpr int64_t kMinMultiplier = int64_t{1} << 28;

/// Whether `a` is not negative and `b` is positive.
bool is_nonnegative_division(const ValueTable& values, ValueId a, ValueId b) {
  return values.get_bounds(a, true).low >= 0 && values.get_bounds(b, true).low > 0;
}

bool is_known_divisor(const ValueTable& values, ValueId b) {
  return values.is_constant(b) && values[b].number >= 2 && values[b].number <= INT32_MAX;
}

uint64_t get_magnitude(int64_t number) { return static_cast<uint64_t>(number < 0 ? -Wide{number} : number); }

ValueId build_unsigned_quotient(ValueTable& values, ValueId a, ValueId b) {
  const Interval x = values.get_bounds(a, true);
  const Interval y = values.get_bounds(b, true);
  if (y.is_point()) {
    const auto divisor = static_cast<uint64_t>(y.low);
    if (const std::optional<RadixSplit> digits = split_at_radix(values, a, divisor))
      return divide(values, digits->high, values.constant(values[b].bits, divisor / digits->radix), false);
    if (std::has_single_bit(divisor))
      return shift_right(values, a, values.constant(32, std::countr_zero(divisor)), false);
    // Compilers divide by 224 as by 32 and then by 7.
    const Value& shifted = values[a];
    if (shifted.text.starts_with("shr.u") && shifted.op == Op::scale &&
        values.is_constant(shifted.arguments[1]) && is_index(values, shifted.arguments[0])) {
      const Wide whole = y.low << std::min(values.get_bounds(shifted.arguments[1], false).low, Wide{32});
      if (whole <= INT32_MAX)
        return divide(values, shifted.arguments[0], values.constant(shifted.bits, whole), false);
    }
  }
  Value definition = make_binary_definition(values, "div", 'u', a, b);
  definition.op = Op::scale;
  return values.intern_atom(std::move(definition), Interval{x.low / y.high, x.high / y.low});
}

}  // namespace

ValueId divide(ValueTable& values, ValueId a, ValueId b, bool is_signed) {
  if (!is_nonnegative_division(values, a, b))
    return values.intern_atom(make_binary_definition(values, "div", get_sign_letter(is_signed), a, b));
  const auto [base, low, zeros] = split_low_bits(values, a, values.get_trailing_zero_count(b));
  const ValueId quotient = build_unsigned_quotient(values, base, b);
  // nvcc computes a remainder from the quotient, so the remainder's range is recorded here.
  const ValueId rest = subtract(values, base, multiply(values, quotient, b));
  const Interval smaller{0, values.get_bounds(b, true).high - (Wide{1} << zeros)};
  if (values.is_exact(base, true) &&
      values[rest].range.is_within(Interval::get_type_range(values[a].bits, true))) {
    values.narrow_range(rest, smaller);
  }
  return quotient;
}

ValueId remainder(ValueTable& values, ValueId a, ValueId b, bool is_signed) {
  const bool has_reciprocal = is_known_divisor(values, b) && values[a].bits <= 32;
  if (!is_nonnegative_division(values, a, b) && !has_reciprocal)
    return values.intern_atom(make_binary_definition(values, "rem", get_sign_letter(is_signed), a, b));
  return subtract(values, a, multiply(values, divide(values, a, b, is_signed), b));
}

bool is_index(const ValueTable& values, ValueId a) {
  return !values[a].from_memory && values.is_exact(a, true) && values[a].range.low >= 0;
}

std::optional<RadixSplit> split_at_radix(ValueTable& values, ValueId a, uint64_t divisor) {
  const Polynomial& whole = values[a].polynomial;
  if (whole.terms.size() < 2 || !is_index(values, a)) return std::nullopt;
  std::set<uint64_t, std::greater<>> radices;
  for (const Term& term : whole.terms) radices.insert(std::gcd(get_magnitude(term.coefficient), divisor));
  for (const uint64_t candidate : radices) {
    const auto radix = static_cast<int64_t>(candidate);
    Polynomial low{.constant = whole.constant % radix + (whole.constant % radix < 0 ? radix : 0)};
    Polynomial high{.constant = static_cast<int64_t>((Wide{whole.constant} - low.constant) / radix)};
    for (const Term& term : whole.terms) {
      const bool is_high = term.coefficient % radix == 0;
      (is_high ? high : low).terms.push_back({term.atoms, term.coefficient / (is_high ? radix : 1)});
    }
    const unsigned bits = values[a].bits;
    if (!low.is_constant() && values.compute_range(low, bits).is_within({0, radix - 1}))
      return RadixSplit{build_polynomial(values, high, bits), candidate, build_polynomial(values, low, bits)};
  }
  return std::nullopt;
}

ValueId match_quotient(ValueTable& values, const Ratio& ratio) {
  if (ratio.multiplier < kMinMultiplier || ratio.shift > 120) return kNoValue;
  // With multiplier * divisor = power + excess, the ratio is (x + x * excess / power) / divisor. The second
  // term cannot change its integer part while it is below 1.
  const Wide power = Wide{1} << ratio.shift;
  const Wide divisor = (power + ratio.multiplier - 1) / ratio.multiplier;
  const Wide excess = ratio.multiplier * divisor - power;
  const Value& dividend = values[ratio.of];
  if (dividend.range.high * excess >= power || divisor > Interval::get_type_range(dividend.bits, true).high)
    return kNoValue;
  return divide(values, ratio.of, values.constant(dividend.bits, divisor), false);
}

ValueId match_quotient(ValueTable& values, ValueId a, unsigned shift) {
  if (const Ratio& top = values[a].ratio; top.of != kNoValue)
    return match_quotient(values, {top.of, top.multiplier, top.shift + shift});
  if (values[a].bits != 64 || shift < 32 || values.is_constant(a) || !is_index(values, a)) return kNoValue;

  Polynomial factor = values[a].polynomial;
  uint64_t common = get_magnitude(factor.constant);
  for (const Term& term : factor.terms) common = std::gcd(common, get_magnitude(term.coefficient));
  if (common < kMinMultiplier || common > UINT32_MAX) return kNoValue;
  factor.constant /= static_cast<int64_t>(common);
  for (Term& term : factor.terms) term.coefficient /= static_cast<int64_t>(common);
  const ValueId dividend = build_polynomial(values, factor, 32);
  // The value is that of the polynomial only modulo 2^32.
  const bool is_whole = values[a].range.high / common <= INT32_MAX && is_index(values, dividend);
  const ValueId quotient = is_whole ? match_quotient(values, {dividend, common, shift}) : kNoValue;
  return quotient == kNoValue ? kNoValue : resize(values, quotient, 64, false);
}

std::optional<std::string> lower_division_to_reciprocal(const ValueTable& values, const Value& value) {
  if (!value.text.starts_with("div.") || !value.takes_immediates ||
      !is_known_divisor(values, value.arguments[1]))
    return std::nullopt;
  const bool is_signed = value.text.starts_with("div.s");
  const Interval dividend = values.get_bounds(value.arguments[0], is_signed);
  const bool is_narrow = dividend.is_within(Interval::get_type_range(32, true));
  if (!is_narrow && !dividend.is_within({0, INT64_MAX})) return std::nullopt;

  // The multiplier's excess is at most the divisor, which is small enough: see as_quotient.
  const auto divisor = static_cast<uint64_t>(values[value.arguments[1]].number);
  const unsigned shift = (is_narrow ? 31 : 63) + static_cast<unsigned>(std::bit_width(divisor - 1));
  const auto multiplier = static_cast<int64_t>((Wide{1} << shift) / divisor + 1);
  std::string text = format_text("cvt.{0}64.{0}{1} $3, $1; ", get_sign_letter(dividend.low < 0), value.bits);
  text += is_narrow ? format_text("mul.lo.s64 $3, $3, {}; shr.s64 $3, $3, {}; ", multiplier, shift)
                    : format_text("mul.hi.u64 $3, $3, {}; shr.u64 $3, $3, {}; ", multiplier, shift - 64);
  if (dividend.low >= 0) return text + format_text("cvt.u{}.u64 $0, $3", value.bits);
  // That rounds down, so a negative quotient is one too low.
  return text +
         format_text("cvt.u{0}.u64 $0, $3; shr.u64 $3, $3, 63; cvt.u{0}.u64 $4, $3; add.s{0} $0, $0, $4",
                     value.bits);
}

}  // namespace gridfit::compiler
