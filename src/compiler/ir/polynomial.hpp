// A normal form of integer values, which shows when two addresses differ by a constant.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <optional>
#include <vector>

namespace gridfit::compiler {

using ValueId = uint32_t;
constexpr ValueId kNoValue = 0;

__extension__ using Wide = __int128;

/// A set of mathematical integers. Anything far past 64 bits becomes unbounded, and stays so.
struct Interval {
  static constexpr Wide kInfinity = Wide{1} << 66;
  Wide low = -kInfinity;
  Wide high = kInfinity;

  static Interval point(Wide value) { return {value, value}; }
  static Interval get_type_range(unsigned bits, bool is_signed);
  bool is_point() const { return low == high; }
  bool is_within(const Interval& other) const { return low >= other.low && high <= other.high; }
  Interval intersect(const Interval& other) const {
    return {std::max(low, other.low), std::min(high, other.high)};
  }
  Interval hull(const Interval& other) const {
    return {std::min(low, other.low), std::max(high, other.high)};
  }
};

Interval operator+(const Interval& a, const Interval& b);
Interval operator-(const Interval& a, const Interval& b);
Interval operator*(const Interval& a, const Interval& b);

/// `value` truncated to `bits` and sign-extended.
int64_t wrap_to_width(Wide value, unsigned bits);

/// A product of atoms, in descending order and padded with kNoValue.
using Monomial = std::array<ValueId, 4>;

struct Term {
  Monomial atoms{};
  int64_t coefficient = 0;

  bool is_linear() const { return atoms[1] == kNoValue; }
  auto operator<=>(const Term&) const = default;
};

using Terms = std::vector<Term>;

struct Polynomial {
  Terms terms{};  ///< sorted by their atoms
  int64_t constant = 0;
  /// A coefficient was reduced modulo the width, so the operands' ranges do not bound this sum.
  bool wrapped = false;

  static Polynomial atom(ValueId id) { return {{{{id}, 1}}}; }
  bool is_constant() const { return terms.empty(); }
  /// The coefficient of the term that is just this atom.
  int64_t get_coefficient(ValueId atom) const;
  bool has_atom(ValueId atom) const;
  /// Compares the terms and the constant, but not `wrapped`.
  bool equals(const Polynomial& other) const { return terms == other.terms && constant == other.constant; }
  /// The same value modulo 2^bits, with the smallest coefficients.
  Polynomial reduce_to_width(unsigned bits) const;
};

Polynomial operator+(const Polynomial& a, const Polynomial& b);
Polynomial operator-(const Polynomial& a, const Polynomial& b);
Polynomial operator*(const Polynomial& a, int64_t factor);

/// Empty if the degree would be too high.
std::optional<Polynomial> multiply_polynomials(const Polynomial& a, const Polynomial& b);

/// Replaces each atom by the polynomial `replace(atom)`. Empty if the degree would be too high.
template <class Replace>
std::optional<Polynomial> substitute_atoms(const Polynomial& polynomial, Replace replace) {
  Polynomial result{.constant = polynomial.constant, .wrapped = polynomial.wrapped};
  for (const Term& term : polynomial.terms) {
    std::optional<Polynomial> factors = Polynomial{.constant = term.coefficient};
    for (const ValueId atom : term.atoms) {
      if (atom == kNoValue) continue;
      factors = multiply_polynomials(*factors, replace(atom));
      if (!factors) return std::nullopt;
    }
    result = result + *factors;
  }
  return result;
}

}  // namespace gridfit::compiler
