// Evaluates a thread's integers in one case of a grid-stride loop's trip count.
//
// With the first index `s = position + start`, the total `T` and the trip count `N`, a case assumes that
//   end = s + (N - 1) * T + offset + 1  and  T = offset + gap + 1,  or that s >= end if N is 0.
// `s`, `end`, `offset` and `gap` are not negative, so a polynomial in them is not negative if none of its
// coefficients is. That decides the comparisons and divisions with which compilers compute a trip count.
#pragma once

#include "compiler/analysis/symbolic_thread.hpp"

namespace gridfit::compiler {

class TripCountCase {
 public:
  /// Atoms that are in no ValueTable. None is negative.
  enum Variable : ValueId {
    kRounds = UINT32_MAX - 8,  ///< the unknown in a trip count
    kIteration,
    kSurplus,
    kOffset,
    kGap,
    kBase,
  };

  /// The results hold if `max(start, end) + 2 * T + kMargin` fits a 32-bit signed integer.
  static constexpr int64_t kMargin = 16;

  struct Assumptions {
    Polynomial start;
    Polynomial end;
    Polynomial trip_count;  ///< in kRounds
    bool has_offset = false;
    bool has_gap = false;
  };

  TripCountCase(const SymbolicThread& thread, const Assumptions& assumptions);

  /// Gives a node result a value, or makes it unknown.
  void bind(ValueId result, const std::optional<Polynomial>& value);
  /// Assumes that kRounds equals `rounds`.
  void assume_rounds(const Polynomial& rounds);

  /// Replaces the atoms whose values are known.
  Polynomial simplify(const Polynomial& polynomial);
  /// A polynomial that equals the value modulo 2^bits.
  Polynomial evaluate(ValueId id);
  std::optional<bool> decide(ValueId predicate);

 private:
  std::optional<Polynomial> evaluate_atom(ValueId id);
  std::optional<bool> evaluate_predicate(const Value& value);
  std::optional<Polynomial> evaluate_extremum(const Value& value, bool is_signed, bool is_minimum);
  std::optional<Polynomial> evaluate_division(const Value& value, bool is_remainder);
  std::optional<Polynomial> evaluate_mask(const Value& value);
  /// The value as an integer. Empty unless it is known to fit a 32-bit signed integer.
  std::optional<Polynomial> evaluate_exactly(ValueId id, bool is_signed);
  bool has_only_31_bits(ValueId id);
  bool is_bounded_above(const Polynomial& polynomial) const;
  bool is_nonnegative(const Polynomial& polynomial) const;

  const SymbolicThread* thread_;
  Assumptions assumptions_;
  Polynomial first_index_;
  Polynomial total_;     ///< in kOffset and kGap
  Polynomial distance_;  ///< end - first_index_
  Polynomial rounds_ = Polynomial::atom(kRounds);
  std::map<ValueId, Polynomial> bindings_;
  std::map<ValueId, std::optional<Polynomial>> known_atoms_;
};

}  // namespace gridfit::compiler
