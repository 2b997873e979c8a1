#include "compiler/ir/build_arithmetic.hpp"

#include "compiler/ir/build_division.hpp"
#include "support/format.hpp"

namespace gridfit::compiler {
namespace {

/// The 32-bit value that `a` is an extension of, if any.
ValueId find_narrow_source(ValueTable& values, ValueId a, bool is_signed) {
  const Value& value = values[a];
  if (values.is_constant(a)) {
    return value.range.is_within(Interval::get_type_range(32, is_signed)) ? values.constant(32, value.number)
                                                                          : kNoValue;
  }
  const bool matches =
      value.op == Op::extend && value.is_signed == is_signed && values[value.arguments[0]].bits == 32;
  return matches ? value.arguments[0] : kNoValue;
}

Value make_product_definition(ValueTable& values, ValueId a, ValueId b) {
  Value definition = make_binary_definition(values, "mul.lo", 's', a, b);
  definition.op = Op::scale;
  if (definition.bits != 64) return definition;
  for (const bool is_signed : {true, false}) {
    const ValueId x = find_narrow_source(values, a, is_signed);
    const ValueId y = find_narrow_source(values, b, is_signed);
    if (x == kNoValue || y == kNoValue) continue;
    definition.text = format_text("mul.wide.{}32 $0, $1, $2", get_sign_letter(is_signed));
    definition.arguments = {x, y};
    break;
  }
  return definition;
}

Value make_conversion_definition(const ValueTable& values, ValueId a, unsigned bits, bool is_signed) {
  const bool widens = bits > values[a].bits;
  const char sign = get_sign_letter(widens && is_signed);
  return {.op = widens ? Op::extend : Op::truncate,
          .bits = bits,
          .text = format_text("cvt.{0}{1}.{0}{2} $0, $1", sign, bits, values[a].bits),
          .arguments = {a},
          .is_signed = widens && is_signed};
}

ValueId build_min_or_max(ValueTable& values, ValueId a, ValueId b, bool is_signed, bool is_minimum) {
  const Interval x = values.get_bounds(a, is_signed);
  const Interval y = values.get_bounds(b, is_signed);
  Interval difference = x - y;
  if (values.is_exact(a, is_signed) && values.is_exact(b, is_signed)) {
    const Polynomial delta = values[a].polynomial - values[b].polynomial;
    if (!delta.wrapped) difference = difference.intersect(values.compute_range(delta, values[a].bits));
  }
  if (difference.high <= 0) return is_minimum ? a : b;
  if (difference.low >= 0) return is_minimum ? b : a;
  const Interval range = is_minimum ? Interval{std::min(x.low, y.low), std::min(x.high, y.high)}
                                    : Interval{std::max(x.low, y.low), std::max(x.high, y.high)};
  return values.intern_atom(
      make_binary_definition(values, is_minimum ? "min" : "max", get_sign_letter(is_signed), a, b), range,
      std::min(values.get_trailing_zero_count(a), values.get_trailing_zero_count(b)));
}

}  // namespace

Value make_binary_definition(const ValueTable& values, std::string_view name, char type, ValueId a,
                             ValueId b) {
  const unsigned bits = values[a].bits;
  return {.bits = bits,
          .text = format_text("{}.{}{} $0, $1, $2", name, type, bits),
          .arguments = {a, b},
          .takes_immediates = true};
}

ValueId add(ValueTable& values, ValueId a, ValueId b) {
  Value definition = make_binary_definition(values, "add", 's', a, b);
  definition.op = Op::add;
  return values.intern_sum(values[a].polynomial + values[b].polynomial, values[a].range + values[b].range,
                           std::move(definition));
}

ValueId add_constant(ValueTable& values, ValueId a, Wide amount) {
  return amount == 0 ? a : add(values, a, values.constant(values[a].bits, amount));
}

ValueId subtract(ValueTable& values, ValueId a, ValueId b) {
  return values.intern_sum(values[a].polynomial - values[b].polynomial, values[a].range - values[b].range,
                           make_binary_definition(values, "sub", 's', a, b));
}

ValueId multiply(ValueTable& values, ValueId a, ValueId b) {
  if (a > b) std::swap(a, b);
  const std::optional<Polynomial> polynomial =
      multiply_polynomials(values[a].polynomial, values[b].polynomial);
  if (!polynomial)
    return values.intern_atom(make_product_definition(values, a, b), {},
                              values.get_trailing_zero_count(a) + values.get_trailing_zero_count(b));
  return values.intern_sum(*polynomial, values[a].range * values[b].range,
                           make_product_definition(values, a, b));
}

ValueId multiply_high(ValueTable& values, ValueId a, ValueId b, bool is_signed) {
  const unsigned bits = values[a].bits;
  const bool may_divide = is_index(values, a) && values.is_constant(b);
  // Compilers divide with a multiplier that is too large for the signed type, and add `a` back.
  if (may_divide && is_signed && values[b].number < 0)
    return subtract(values, multiply_high(values, a, b, false), a);
  const Ratio ratio = may_divide ? Ratio{a, values.get_bounds(b, false).low, bits} : Ratio{};
  if (const ValueId quotient = match_quotient(values, ratio); quotient != kNoValue) return quotient;

  const auto scaled = [&](Value definition, std::optional<Interval> range = {}) {
    definition.op = Op::scale;
    return values.intern_atom(std::move(definition), range);
  };
  const auto finished = [&](Value definition, std::optional<Interval> range) {
    definition.ratio = ratio;
    return scaled(std::move(definition), range);
  };
  if (bits > 32) {
    return finished(make_binary_definition(values, "mul.hi", get_sign_letter(is_signed), a, b),
                    may_divide ? std::optional(Interval{0, values[a].range.high}) : std::nullopt);
  }
  // ptxas 13.0 loses additions when one `mul.hi` is added to a sum again and again, as in an unrolled loop.
  // The high half of a wide product is compiled correctly.
  Value product = make_binary_definition(values, "mul.wide", get_sign_letter(is_signed), a, b);
  product.bits *= 2;
  const ValueId top = scaled(
      make_binary_definition(values, "shr", 'u', scaled(std::move(product)), values.constant(32, bits)));
  const Interval full = values.get_bounds(a, is_signed) * values.get_bounds(b, is_signed);
  return finished(make_conversion_definition(values, top, bits, false),
                  Interval{full.low >> bits, full.high >> bits});
}

ValueId minimum(ValueTable& values, ValueId a, ValueId b, bool is_signed) {
  return build_min_or_max(values, a, b, is_signed, true);
}

ValueId maximum(ValueTable& values, ValueId a, ValueId b, bool is_signed) {
  return build_min_or_max(values, a, b, is_signed, false);
}

ValueId resize(ValueTable& values, ValueId a, unsigned bits, bool is_signed) {
  const Value& value = values[a];
  if (bits == value.bits) return a;
  if (values.is_constant(a)) return values.constant(bits, values.get_bounds(a, is_signed).low);
  if (value.op == Op::extend && values[value.arguments[0]].bits == bits) return value.arguments[0];
  if (bits < value.bits || values.is_exact(a, is_signed) ||
      (values.assumes_no_index_wrap && value.bits == 32)) {
    return values.intern_sum(value.polynomial, value.range,
                             make_conversion_definition(values, a, bits, is_signed));
  }
  const auto [base, low, zeros] = split_low_bits(values, a);
  Interval range = Interval::get_type_range(value.bits, is_signed);
  range.high -= (Wide{1} << zeros) - 1;
  return add_constant(
      values, values.intern_atom(make_conversion_definition(values, base, bits, is_signed), range, zeros),
      low);
}

ValueId build_polynomial(ValueTable& values, const Polynomial& polynomial, unsigned bits) {
  ValueId total = values.constant(bits, 0);
  for (const Term& term : polynomial.terms) {
    ValueId factors = values.constant(bits, term.coefficient);
    for (auto atom = term.atoms.rbegin(); atom != term.atoms.rend(); ++atom) {
      if (*atom != kNoValue)
        factors = multiply(values, factors, resize(values, *atom, bits, values.is_exact(*atom, true)));
    }
    total = add(values, total, factors);
  }
  return add_constant(values, total, polynomial.constant);
}

LowBitSplit split_low_bits(ValueTable& values, ValueId a, unsigned max_zero_count) {
  const Polynomial& polynomial = values[a].polynomial;
  const unsigned zeros =
      std::min({values.get_trailing_zero_count(polynomial.terms), max_zero_count, values[a].bits - 2});
  const int64_t low = polynomial.constant & ((int64_t{1} << zeros) - 1);
  return {add_constant(values, a, -low), low, zeros};
}

}  // namespace gridfit::compiler
