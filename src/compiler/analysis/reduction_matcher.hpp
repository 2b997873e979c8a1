// Finds the sums that a grid-stride loop accumulates over one thread's iterations.
#pragma once

#include "compiler/analysis/index_numbering.hpp"
#include "compiler/analysis/provenance.hpp"

namespace gridfit::compiler {

/// The arguments of an atom from this index on are summed, so any of them can be an accumulator.
size_t get_first_accumulator_index(const Value& value);

class ReductionMatcher {
 public:
  ReductionMatcher(const Program& program, IndexNumbering& numbering)
      : values_(program.values), numbering_(numbering), phi_sources_(find_phi_sources(program.nodes)) {}

  /// Records the loop's results that start at zero and only have functions of the index added to them. The
  /// numbering's scope must be that of the loop's body.
  void add_loop(const Node& loop);
  /// Whether `id` is such a result, or zero on the paths that skip the loop.
  bool is_reduction(ValueId id) const;

 private:
  /// Whether `id` is `accumulator` plus functions of the index.
  bool accumulates(ValueId id, ValueId accumulator);
  bool matches_integer_sum(const Value& value, ValueId accumulator);
  bool matches_select(const Value& value, ValueId accumulator);
  bool matches_phi(ValueId id, ValueId accumulator);
  bool matches_float_sum(const Value& value, ValueId accumulator);

  const ValueTable& values_;
  IndexNumbering& numbering_;
  std::multimap<ValueId, ValueId> phi_sources_;
  std::set<ValueId> reductions_;
};

}  // namespace gridfit::compiler
