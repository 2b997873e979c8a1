#include "compiler/analysis/trip_count_case.hpp"

#include <algorithm>
#include <bit>

namespace gridfit::compiler {
namespace {

Polynomial make_constant_polynomial(int64_t value) { return {.constant = value}; }

/// Whether `value` is the integer instruction `name`, as `make_binary_definition` writes it.
bool is_integer_operation(const Value& value, std::string_view name) {
  return value.takes_immediates && value.arguments.size() == 2 && value.text.starts_with(name) &&
         value.text.size() > name.size() && value.text[name.size()] == '.';
}

Polynomial reduce_polynomial(const Polynomial& polynomial, unsigned bits) {
  Polynomial reduced = polynomial.reduce_to_width(std::max(bits, 2U));
  reduced.wrapped = false;
  return reduced;
}

}  // namespace

TripCountCase::TripCountCase(const SymbolicThread& thread, const Assumptions& assumptions)
    : thread_(&thread),
      assumptions_(assumptions),
      first_index_(Polynomial::atom(thread.position[0]) + assumptions.start) {
  const Polynomial one = make_constant_polynomial(1);
  const Polynomial offset = assumptions.has_offset ? Polynomial::atom(kOffset) + one : Polynomial{};
  total_ = offset + (assumptions.has_gap ? Polynomial::atom(kGap) + one : Polynomial{}) + one;
  distance_ = assumptions.trip_count.equals({})
                  ? Polynomial::atom(kSurplus) * -1
                  : *multiply_polynomials(assumptions.trip_count - one, total_) + offset + one;
}

void TripCountCase::bind(ValueId result, const std::optional<Polynomial>& value) {
  bindings_.erase(result);
  if (value) bindings_.emplace(result, *value);
  known_atoms_.clear();
}

void TripCountCase::assume_rounds(const Polynomial& rounds) {
  rounds_ = rounds;
  known_atoms_.clear();
}

Polynomial TripCountCase::simplify(const Polynomial& polynomial) {
  const auto replace = [&](ValueId atom) {
    auto known = known_atoms_.find(atom);
    if (known == known_atoms_.end()) known = known_atoms_.emplace(atom, evaluate_atom(atom)).first;
    return known->second.value_or(Polynomial::atom(atom));
  };
  return substitute_atoms(polynomial, replace).value_or(polynomial);
}

Polynomial TripCountCase::evaluate(ValueId id) {
  const Value& value = thread_->program.values[id];
  return reduce_polynomial(simplify(value.polynomial), value.bits);
}

std::optional<bool> TripCountCase::decide(ValueId predicate) {
  const Polynomial value = evaluate(predicate);
  return value.is_constant() ? std::optional(value.constant != 0) : std::nullopt;
}

std::optional<Polynomial> TripCountCase::evaluate_atom(ValueId id) {
  const Value& value = thread_->program.values[id];
  if (value.bits != 1 && value.bits < 32) return std::nullopt;
  if (const auto bound = bindings_.find(id); bound != bindings_.end()) return bound->second;
  if (value.bits == 1)
    return evaluate_predicate(value).transform([](bool holds) { return make_constant_polynomial(holds); });
  if (value.op == Op::select) {
    return decide(value.arguments[2]).transform([&](bool holds) {
      return evaluate(value.arguments[holds ? 0 : 1]);
    });
  }
  if (is_integer_operation(value, "min") || is_integer_operation(value, "max"))
    return evaluate_extremum(value, value.text[4] == 's', value.text.starts_with("min"));
  if (is_integer_operation(value, "div") || is_integer_operation(value, "rem"))
    return evaluate_division(value, value.text.starts_with("rem"));
  if (is_integer_operation(value, "and")) return evaluate_mask(value);
  if (is_integer_operation(value, "shr")) {
    const Polynomial amount = evaluate(value.arguments[1]);
    if (amount.is_constant() && amount.constant >= 31 && has_only_31_bits(value.arguments[0]))
      return Polynomial{};
  }
  return std::nullopt;
}

std::optional<bool> TripCountCase::evaluate_predicate(const Value& value) {
  const Polynomial one = make_constant_polynomial(1);
  if (value.op == Op::negation) return decide(value.arguments[0]).transform(std::logical_not{});
  if (value.op == Op::conjunction) {
    std::optional<bool> all = true;
    for (const ValueId argument : value.arguments) {
      const std::optional<bool> holds = decide(argument);
      if (holds == false) return false;
      if (!holds) all.reset();
    }
    return all;
  }
  if (value.op != Op::less && value.op != Op::equal) return std::nullopt;
  const std::optional<Polynomial> left = evaluate_exactly(value.arguments[0], value.is_signed);
  const std::optional<Polynomial> right = left ? evaluate_exactly(value.arguments[1], value.is_signed) : left;
  if (!right) return std::nullopt;
  const Polynomial excess = *left - *right;
  if (is_nonnegative(excess * -1 - one)) return value.op == Op::less;
  if (is_nonnegative(value.op == Op::less ? excess : excess - one)) return false;
  if (is_nonnegative(excess) && is_nonnegative(excess * -1)) return true;
  return std::nullopt;
}

std::optional<Polynomial> TripCountCase::evaluate_extremum(const Value& value, bool is_signed,
                                                           bool is_minimum) {
  const std::optional<Polynomial> left = evaluate_exactly(value.arguments[0], is_signed);
  const std::optional<Polynomial> right = left ? evaluate_exactly(value.arguments[1], is_signed) : left;
  if (!right) return std::nullopt;
  if (is_nonnegative(*left - *right)) return is_minimum ? right : left;
  if (is_nonnegative(*right - *left)) return is_minimum ? left : right;
  return std::nullopt;
}

std::optional<Polynomial> TripCountCase::evaluate_division(const Value& value, bool is_remainder) {
  const Polynomial total = thread_->get_total();
  if (!evaluate(value.arguments[1]).equals(total)) return std::nullopt;
  const std::optional<Polynomial> dividend = evaluate_exactly(value.arguments[0], false);
  if (!dividend) return std::nullopt;
  for (const int64_t difference : {-2, -1, 0}) {
    const Polynomial quotient = assumptions_.trip_count + make_constant_polynomial(difference);
    const Polynomial rest = *dividend - *multiply_polynomials(quotient, total);
    if (is_nonnegative(rest) && is_nonnegative(total - rest - make_constant_polynomial(1)))
      return is_remainder ? rest : quotient;
  }
  return std::nullopt;
}

std::optional<Polynomial> TripCountCase::evaluate_mask(const Value& value) {
  const Polynomial operand = evaluate(value.arguments[0]);
  const Polynomial mask = evaluate(value.arguments[1]);
  if (operand.equals({}) || mask.equals({})) return Polynomial{};
  if (!mask.is_constant()) return std::nullopt;
  if (operand.is_constant()) return make_constant_polynomial(operand.constant & mask.constant);
  int zero_count = 31;
  for (const Term& term : operand.terms)
    zero_count = std::min(zero_count, std::countr_zero(static_cast<uint64_t>(term.coefficient)));
  // The terms do not affect these bits.
  const int64_t low_bits = (int64_t{1} << zero_count) - 1;
  Polynomial masked_low = make_constant_polynomial(operand.constant & low_bits & mask.constant);
  if ((mask.constant & ~low_bits) == 0) return masked_low;
  if (!has_only_31_bits(value.arguments[0])) return std::nullopt;
  const int64_t high_bits = INT32_MAX & ~low_bits;
  if ((mask.constant & high_bits) == 0) return masked_low;
  if ((mask.constant & high_bits) != high_bits) return std::nullopt;
  return operand - make_constant_polynomial(operand.constant & low_bits) + masked_low;
}

std::optional<Polynomial> TripCountCase::evaluate_exactly(ValueId id, bool is_signed) {
  if (thread_->program.values[id].bits < 32) return std::nullopt;
  const Polynomial value = evaluate(id);
  const bool fits =
      (is_signed ? is_bounded_above(value * -1) : is_nonnegative(value)) && is_bounded_above(value);
  return fits ? std::optional(value) : std::nullopt;
}

/// nvcc tests `(a | b) >> 32` before a 64-bit division, to use a 32-bit one instead.
bool TripCountCase::has_only_31_bits(ValueId id) {
  const Value& value = thread_->program.values[id];
  const auto fits = [&](ValueId operand) { return evaluate_exactly(operand, false).has_value(); };
  return is_integer_operation(value, "or") ? std::ranges::all_of(value.arguments, fits) : fits(id);
}

bool TripCountCase::is_bounded_above(const Polynomial& polynomial) const {
  if (polynomial.is_constant()) return !polynomial.wrapped && polynomial.constant <= INT32_MAX;
  const Polynomial headroom = thread_->get_total() + make_constant_polynomial(kMargin) - polynomial;
  // The second bound is the end again, unless there is no iteration. Only it helps if the end is a constant.
  return is_nonnegative(assumptions_.end + headroom) ||
         is_nonnegative(first_index_ + (assumptions_.trip_count.equals({}) ? Polynomial{} : distance_) +
                        headroom);
}

bool TripCountCase::is_nonnegative(const Polynomial& polynomial) const {
  const ValueId ntid = thread_->ntid[0];
  const ValueId nctaid = thread_->nctaid[0];
  const Polynomial& end = assumptions_.end;
  const auto is_small = [](int64_t number) { return number >= -INT32_MAX && number <= INT32_MAX; };
  if (polynomial.wrapped || !std::ranges::all_of(polynomial.terms, is_small, &Term::coefficient))
    return false;

  // polynomial = index_factor * first_index_ + end_factor * end + rest
  const int64_t index_factor = polynomial.get_coefficient(thread_->position[0]);
  Polynomial rest = polynomial - first_index_ * index_factor;
  int64_t end_factor = 0;
  if (!end.is_constant()) {
    const auto term = std::ranges::find(rest.terms, end.terms[0].atoms, &Term::atoms);
    if (term != rest.terms.end() && is_small(term->coefficient))
      end_factor = term->coefficient / end.terms[0].coefficient;
    rest = rest - end * end_factor;
  }
  const auto is_in_variables = [&](const Term& term) {
    return std::ranges::count(term.atoms, ntid) == std::ranges::count(term.atoms, nctaid) &&
           std::ranges::all_of(term.atoms, [&](ValueId atom) {
             return atom == kNoValue || atom == ntid || atom == nctaid || atom >= kRounds;
           });
  };
  if (!std::ranges::all_of(rest.terms, is_in_variables)) return false;

  const auto has_no_negative_coefficient = [&](const Polynomial& sum) {
    const std::optional<Polynomial> expanded = substitute_atoms(sum, [&](ValueId atom) {
      if (atom == ntid) return total_;
      if (atom == nctaid) return make_constant_polynomial(1);
      return atom == kRounds ? rounds_ : Polynomial::atom(atom);
    });
    return expanded && !expanded->wrapped && expanded->constant >= 0 &&
           std::ranges::all_of(expanded->terms, [](const Term& term) { return term.coefficient >= 0; });
  };
  // kBase stands for the first index, and then for the end.
  const Polynomial base = Polynomial::atom(kBase);
  const int64_t base_factor = index_factor + end_factor;
  return has_no_negative_coefficient(base * base_factor + distance_ * end_factor + rest) ||
         has_no_negative_coefficient((end.is_constant() ? end : base) * base_factor -
                                     distance_ * index_factor + rest);
}

}  // namespace gridfit::compiler
