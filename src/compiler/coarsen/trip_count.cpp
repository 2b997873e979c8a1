#include "compiler/coarsen/trip_count.hpp"

#include <algorithm>
#include <bit>

#include "compiler/ir/build_predicates.hpp"

namespace gridfit::compiler {
namespace {

/// start + step * counter, where `start` is the same in every iteration.
struct Progression {
  Polynomial start;
  Wide step = 0;
  Interval range{};  ///< of `start`
};

std::optional<Progression> match_progression(const ValueTable& values, ValueId id, ValueId counter) {
  const Polynomial& polynomial = values[id].polynomial;
  const int64_t step = polynomial.get_coefficient(counter);
  Polynomial start = polynomial - Polynomial::atom(counter) * step;
  if (values.get_latest_dependency(start.terms) >= counter) return std::nullopt;
  const Interval range = values.compute_range(start, values[id].bits);
  return Progression{std::move(start), step, range};
}

/// The largest power of two that divides (gap + step) / step, or 0 if `step` may not divide `gap`.
uint64_t get_trip_multiple(const ValueTable& values, const Polynomial& distance, int64_t step) {
  const Polynomial span = distance + Polynomial{.constant = step};
  const int step_zeros = std::countr_zero(static_cast<uint64_t>(step));
  const int64_t odd = step >> step_zeros;
  const auto divides = [&](const Term& term) { return term.coefficient % odd == 0; };
  if (span.constant % odd != 0 || !std::ranges::all_of(span.terms, divides)) return 0;
  const int zeros = std::min({static_cast<int>(values.get_trailing_zero_count(span.terms)),
                              std::countr_zero(static_cast<uint64_t>(span.constant)), 62});
  return zeros < step_zeros ? 0 : uint64_t{1} << (zeros - step_zeros);
}

std::optional<TripCount> compute_literal_trip_count(const ValueTable& values, ValueId literal,
                                                    ValueId counter) {
  const bool negated = values[literal].op == Op::negation;
  const Value& test = values[negated ? values[literal].arguments[0] : literal];
  const bool until_equal = test.op == Op::equal && negated;
  if (test.op != Op::less && !until_equal) return std::nullopt;
  std::optional<Progression> lower_side = match_progression(values, test.arguments[0], counter);
  std::optional<Progression> upper_side = match_progression(values, test.arguments[1], counter);
  if (!lower_side || !upper_side) return std::nullopt;
  if (until_equal ? lower_side->step < upper_side->step : negated) std::swap(lower_side, upper_side);

  // The loop repeats while `gap - step * counter` is positive.
  const int64_t inclusive_offset = !until_equal && negated ? 1 : 0;
  const Polynomial distance =
      upper_side->start - lower_side->start + Polynomial{.constant = inclusive_offset};
  const Wide step = lower_side->step - upper_side->step;
  const unsigned bits = values[test.arguments[0]].bits;
  const Interval range =
      values.compute_range(distance, bits)
          .intersect(upper_side->range - lower_side->range + Interval::point(inclusive_offset));
  if (step <= 0 || step > INT32_MAX || distance.wrapped ||
      !range.is_within(Interval::get_type_range(bits, true)))
    return std::nullopt;
  const uint64_t multiple =
      range.low >= 0 ? get_trip_multiple(values, distance, static_cast<int64_t>(step)) : 0;
  if (until_equal && multiple == 0) return std::nullopt;

  const Wide last = std::max<Wide>(0, (range.high + step - 1) / step);
  const auto wraps = [&](const Progression& side) {
    return !(side.range + Interval::point(side.step) * Interval{0, last})
                .is_within(Interval::get_type_range(bits, test.is_signed));
  };
  if (!until_equal && (wraps(*lower_side) || wraps(*upper_side))) return std::nullopt;
  const Wide first_stop = std::max<Wide>(0, (range.low + step - 1) / step);
  return TripCount{first_stop + 1, last + 1, std::max<uint64_t>(multiple, 1)};
}

}  // namespace

std::optional<TripCount> compute_trip_count(const ValueTable& values, ValueId continue_condition,
                                            ValueId counter) {
  if (values.is_false(continue_condition)) return TripCount{1, 1};
  std::optional<TripCount> all;
  for (const ValueId test : get_literals(values, continue_condition)) {
    const TripCount own = compute_literal_trip_count(values, test, counter).value_or(TripCount{});
    all = all ? TripCount{std::min(all->minimum, own.minimum), std::min(all->maximum, own.maximum)} : own;
  }
  return all && all->maximum < Interval::kInfinity ? all : std::nullopt;
}

}  // namespace gridfit::compiler
