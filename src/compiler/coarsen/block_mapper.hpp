// Maps a cooperative kernel: a physical block runs adjacent logical blocks, and a physical thread runs the
// same threads of each. A group is one logical block.
#pragma once

#include "compiler/coarsen/mapper.hpp"

namespace gridfit::compiler {

class BlockMapper final : public Mapper {
 public:
  /// Throws Unsupported if `config` would split a warp. `reverses_order` reverses only the blocks.
  BlockMapper(const Preconditions& preconditions, const VariantConfig& config, bool reverses_order);

  std::vector<LogicalThread> build_prologue(Program& program) const override;
  uint64_t get_group_count() const override { return get_volume(block_factors_); }
  std::vector<LogicalThread> build_group(ValueTable& values, ValueId index) const override;

 private:
  ValueId build_first_block(ValueTable& values, unsigned axis) const;
  ValueId build_physical_thread(ValueTable& values, unsigned axis) const;

  const Preconditions& preconditions_;
  Extent thread_factors_;
  Extent block_factors_;
  Extent physical_block_{};
  bool reverses_order_;
};

}  // namespace gridfit::compiler
