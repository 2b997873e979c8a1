#pragma once

#include "compiler/ir/value_table.hpp"

namespace gridfit::compiler {

/// The number of times that a loop's body runs.
struct TripCount {
  Wide minimum = 1;
  Wide maximum = Interval::kInfinity;
  uint64_t multiple_of = 1;  ///< a power of two

  bool is_exact() const { return minimum == maximum; }
};

/// Bounds a loop that repeats while `continue_condition` holds. `counter` numbers the iterations from 0.
std::optional<TripCount> compute_trip_count(const ValueTable& values, ValueId continue_condition,
                                            ValueId counter);

}  // namespace gridfit::compiler
