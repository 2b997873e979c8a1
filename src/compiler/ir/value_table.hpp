// The values that a rewritten kernel computes, in SSA form. Equal values are one value, so logical threads
// share work. Pure values have no position in the code until they are scheduled.
#pragma once

#include <deque>
#include <map>
#include <string>
#include <unordered_map>
#include <vector>

#include "compiler/ir/polynomial.hpp"

namespace gridfit::compiler {

// clang-format off
enum class Op {
  constant,
  input,   ///< a special register, a parameter or the address of a symbol
  node_result,  ///< the result of a load, a branch or a loop
  copy,    ///< a former node result that a pass replaced by its argument
  assumption,  ///< a copy of its argument with a known range; `number` tells copies with different ranges apart
  add, extend, truncate, scale, less, equal, negation, conjunction, select, pack,
  instruction,  ///< any other; with several results it has no value itself, only parts
  part,
};
// clang-format on

/// A comparison as `sum < limit`, or its negation. Comparisons of the same sum imply one another.
struct Threshold {
  const Terms* sum = nullptr;
  Wide limit = 0;
  bool negated = false;
};

/// `of * multiplier / 2^shift`, rounded down, with nothing negative.
struct Ratio {
  ValueId of = kNoValue;
  Wide multiplier = 0;
  unsigned shift = 0;
};

/// The largest group of physical threads in which a value is equal, from the largest to the smallest.
enum class Uniformity { block, warp, thread };

struct Value {
  Op op = Op::instruction;
  unsigned bits = 0;
  std::string text{};  ///< PTX with $0, $1, ... for the results, then the arguments
  std::vector<ValueId> arguments{};
  int64_t number = 0;  ///< a constant, or which part
  bool is_signed = false;
  bool takes_immediates = false;
  std::vector<unsigned> part_bits{};

  /// The latest node result that this one depends on. It is available wherever that one is.
  ValueId latest_dependency = kNoValue;
  bool from_memory = false;
  bool varies = false;                        ///< ptxas cannot constant-fold it
  Uniformity uniformity = Uniformity::block;  ///< only for an Op::input of BlockMapper

  /// Equal to the value modulo 2^bits. An atom's polynomial is the atom itself.
  Polynomial polynomial{};
  /// Bounds the polynomial over the integers. If it fits the type, nothing has wrapped.
  Interval range{};
  unsigned known_trailing_zero_count = 0;  ///< only for atoms
  Threshold threshold{};
  Ratio ratio{};  ///< its value, if it is the high half of a product
};

class ValueTable {
 public:
  ValueTable() : values_(1) {}
  ValueTable(const ValueTable&) = delete;
  // NOLINTNEXTLINE(performance-noexcept-move-constructor): moving a deque allocates
  ValueTable(ValueTable&&) = default;
  ValueTable& operator=(const ValueTable&) = delete;
  ValueTable& operator=(ValueTable&&) = default;
  ~ValueTable() = default;

  const Value& operator[](ValueId id) const { return values_[id]; }
  ValueId get_next_id() const { return static_cast<ValueId>(values_.size()); }

  ValueId constant(unsigned bits, Wide number);
  ValueId boolean(bool value) { return constant(1, value ? 1 : 0); }
  bool is_constant(ValueId id) const { return values_[id].op == Op::constant; }
  bool is_true(ValueId id) const { return is_constant(id) && values_[id].number != 0; }
  bool is_false(ValueId id) const { return is_constant(id) && values_[id].number == 0; }
  bool is_atom(ValueId id) const { return values_[id].polynomial.get_coefficient(id) == 1; }

  /// A value that is known only by its range, which must fit the signed or the unsigned type.
  ValueId intern_atom(Value definition, std::optional<Interval> range = {}, unsigned zeros = 0);
  /// An atom that a node must define.
  ValueId create_node_result(unsigned bits, std::optional<Interval> range = {}, unsigned zeros = 0);
  /// A node result that takes the values of `sources`, and inherits their common range and alignment.
  ValueId create_phi_result(std::initializer_list<ValueId> sources);
  /// The value of a polynomial: an existing value plus a constant if possible, or else `definition`.
  ValueId intern_sum(const Polynomial& polynomial, Interval range, Value definition);
  /// A known value with these terms, whatever its constant.
  ValueId find_sum(const Terms& terms, unsigned bits) const;
  /// The comparison with this threshold: an existing one, or else `definition`. The bool is true if the
  /// caller must negate it.
  std::pair<ValueId, bool> intern_comparison(const Terms& sum, Wide limit, bool negated, Value definition);

  void narrow_range(ValueId id, const Interval& range) {
    values_[id].range = values_[id].range.intersect(range);
  }
  void mark_from_memory(ValueId id) { values_[id].from_memory = true; }
  void mark_predictable(ValueId id) { values_[id].varies = false; }
  void replace(ValueId node_result, ValueId replacement);

  ValueId get_latest_dependency(const Terms& terms) const;
  Interval compute_range(const Polynomial& polynomial, unsigned bits) const;
  /// The low bits that are zero in every term.
  unsigned get_trailing_zero_count(const Terms& terms) const;
  /// The low bits that are zero in a value.
  unsigned get_trailing_zero_count(ValueId id) const;
  /// Whether the polynomial over the integers is the value, read as signed or as unsigned.
  bool is_exact(ValueId id, bool is_signed) const;
  /// The numbers that a value can be, read as signed or as unsigned.
  Interval get_bounds(ValueId id, bool is_signed) const;

  /// Only for analyses, whose results are conditional on it: no 32-bit index wraps.
  bool assumes_no_index_wrap = false;

 private:
  /// The bool is true if the value is new.
  std::pair<ValueId, bool> intern(Value definition);
  ValueId get_latest_dependency(const Value& definition) const;
  ValueId set_polynomial(ValueId id, Polynomial polynomial, const Interval& range);

  std::deque<Value> values_;
  std::unordered_multimap<size_t, ValueId> by_hash_;
  std::map<std::pair<unsigned, Terms>, ValueId> sums_;
  std::map<Terms, std::map<Wide, ValueId>> comparisons_;
};

}  // namespace gridfit::compiler
