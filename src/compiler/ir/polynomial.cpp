#include "compiler/ir/polynomial.hpp"

#include <algorithm>
#include <functional>

namespace gridfit::compiler {
namespace {

bool is_bounded(const Interval& interval) {
  return interval.low > -Interval::kInfinity && interval.high < Interval::kInfinity;
}

Interval check_bounded(const Interval& a, const Interval& b, const Interval& result) {
  return is_bounded(a) && is_bounded(b) && is_bounded(result) ? result : Interval{};
}

int64_t wrap_coefficient(Wide value, unsigned bits, Polynomial& owner) {
  const int64_t narrowed = wrap_to_width(value, bits);
  owner.wrapped |= narrowed != value;
  return narrowed;
}

void add_term(Polynomial& sum, const Monomial& atoms, Wide coefficient) {
  if (atoms[0] == kNoValue) {
    sum.constant = wrap_coefficient(coefficient + sum.constant, 64, sum);
    return;
  }
  auto term = std::ranges::lower_bound(sum.terms, atoms, {}, &Term::atoms);
  if (term == sum.terms.end() || term->atoms != atoms) term = sum.terms.insert(term, {atoms, 0});
  term->coefficient = wrap_coefficient(coefficient + term->coefficient, 64, sum);
  if (term->coefficient == 0) sum.terms.erase(term);
}

Polynomial add_scaled(Polynomial sum, const Polynomial& other, int64_t factor) {
  sum.wrapped |= other.wrapped;
  for (const Term& term : other.terms) add_term(sum, term.atoms, Wide{term.coefficient} * factor);
  add_term(sum, {}, Wide{other.constant} * factor);
  return sum;
}

}  // namespace

Interval Interval::get_type_range(unsigned bits, bool is_signed) {
  const Wide count = Wide{1} << bits;
  return is_signed ? Interval{-count / 2, count / 2 - 1} : Interval{0, count - 1};
}

Interval operator+(const Interval& a, const Interval& b) {
  return check_bounded(a, b, {a.low + b.low, a.high + b.high});
}

Interval operator-(const Interval& a, const Interval& b) {
  return check_bounded(a, b, {a.low - b.high, a.high - b.low});
}

Interval operator*(const Interval& a, const Interval& b) {
  Interval result{Interval::kInfinity, -Interval::kInfinity};
  for (const Wide x : {a.low, a.high}) {
    for (const Wide y : {b.low, b.high}) {
      Wide corner = 0;
      if (__builtin_mul_overflow(x, y, &corner)) return {};
      result = result.hull(Interval::point(corner));
    }
  }
  return check_bounded(a, b, result);
}

int64_t wrap_to_width(Wide value, unsigned bits) {
  const unsigned unused = 64 - bits;
  return static_cast<int64_t>(static_cast<uint64_t>(value) << unused) >> unused;
}

int64_t Polynomial::get_coefficient(ValueId atom) const {
  const auto term = std::ranges::find(terms, Monomial{atom}, &Term::atoms);
  return term == terms.end() ? 0 : term->coefficient;
}

bool Polynomial::has_atom(ValueId atom) const {
  return std::ranges::any_of(terms,
                             [&](const Term& term) { return std::ranges::contains(term.atoms, atom); });
}

Polynomial Polynomial::reduce_to_width(unsigned bits) const {
  Polynomial result = *this;
  for (Term& term : result.terms) term.coefficient = wrap_coefficient(term.coefficient, bits, result);
  std::erase_if(result.terms, [](const Term& term) { return term.coefficient == 0; });
  result.constant = wrap_coefficient(constant, bits, result);
  return result;
}

Polynomial operator+(const Polynomial& a, const Polynomial& b) { return add_scaled(a, b, 1); }

Polynomial operator-(const Polynomial& a, const Polynomial& b) { return add_scaled(a, b, -1); }

Polynomial operator*(const Polynomial& a, int64_t factor) { return add_scaled({}, a, factor); }

std::optional<Polynomial> multiply_polynomials(const Polynomial& a, const Polynomial& b) {
  Polynomial result = a * b.constant;
  result.wrapped |= b.wrapped;
  for (const Term& right : b.terms) {
    add_term(result, right.atoms, Wide{right.coefficient} * a.constant);
    for (const Term& left : a.terms) {
      std::array<ValueId, 2 * std::tuple_size_v<Monomial>> merged{};
      std::ranges::merge(left.atoms, right.atoms, merged.begin(), std::greater{});
      Monomial atoms{};
      if (merged[atoms.size()] != kNoValue) return std::nullopt;
      std::copy_n(merged.begin(), atoms.size(), atoms.begin());
      add_term(result, atoms, Wide{left.coefficient} * right.coefficient);
    }
  }
  return result;
}

}  // namespace gridfit::compiler
