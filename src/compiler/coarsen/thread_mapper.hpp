// Builds a ThreadMapping in the IR, for a kernel whose threads do not cooperate. A group is one logical
// thread.
#pragma once

#include "compiler/coarsen/mapper.hpp"

namespace gridfit::compiler {

class ThreadMapper final : public Mapper {
 public:
  /// Throws Unsupported if `mapping` cannot cover the launches that match `preconditions`.
  ThreadMapper(const Preconditions& preconditions, const ThreadMapping& mapping, bool reverses_order);

  std::vector<LogicalThread> build_prologue(Program& program) const override;
  uint64_t get_group_count() const override { return get_volume(mapping_.coarsening_factors); }
  std::vector<LogicalThread> build_group(ValueTable& values, ValueId index) const override;

 private:
  /// By logical axis, after any delinearization.
  using Positions = std::array<ValueId, kAxisCount>;

  Positions build_unchecked_positions(ValueTable& values) const;
  Positions build_first_positions(ValueTable& values, const Positions& unchecked) const;
  ValueId build_offset(ValueTable& values, unsigned physical_axis, ValueId index) const;
  ValueId build_thread_count(ValueTable& values, unsigned axis) const;
  ValueId build_extent(ValueTable& values, unsigned axis) const;
  ValueId build_extent_test(ValueTable& values, const Positions& positions) const;
  Positions linearize_positions(ValueTable& values, const Positions& positions) const;
  LogicalThread build_thread_at(ValueTable& values, const Positions& positions) const;
  uint64_t get_max_first_position(unsigned physical_axis) const;
  uint64_t get_contiguous_count(unsigned physical_axis) const;

  const Preconditions& preconditions_;
  const ThreadMapping& mapping_;
  bool reverses_order_;
  Extent max_extent_{};  ///< the most logical threads along each axis, after any delinearization
};

}  // namespace gridfit::compiler
