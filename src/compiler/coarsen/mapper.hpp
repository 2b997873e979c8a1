#pragma once

#include "compiler/coarsen/coarsener.hpp"

namespace gridfit::compiler {

/// Builds a physical thread's logical threads and their special registers in the IR.
class Mapper {
 public:
  Mapper() = default;
  Mapper(const Mapper&) = delete;
  Mapper& operator=(const Mapper&) = delete;
  virtual ~Mapper() = default;

  /// Appends the exit of physical threads whose first logical thread is outside the grid.
  /// Returns all the logical threads.
  virtual std::vector<LogicalThread> build_prologue(Program& program) const = 0;

  /// The scalar fallback runs the logical threads in this many groups, one after another.
  virtual uint64_t get_group_count() const = 0;
  /// The group with a run-time index, in a physical thread that has passed the prologue.
  virtual std::vector<LogicalThread> build_group(ValueTable& values, ValueId index) const = 0;
};

/// The original launch's number of blocks along an axis.
inline ValueId build_grid_size(ValueTable& values, const Preconditions& preconditions, unsigned axis) {
  return values.intern_atom(load_implicit_argument(variant_abi::kGrid + axis, 32),
                            Interval{preconditions.min_grid[axis], preconditions.max_grid[axis]});
}

inline Value read_special_register(std::string_view name, unsigned axis) {
  return {.op = Op::input, .bits = 32, .text = format_text("mov.u32 $0, %{}.{}", name, kAxisNames.at(axis))};
}

}  // namespace gridfit::compiler
