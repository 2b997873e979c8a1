#include "compiler/coarsen/block_mapper.hpp"

#include <bit>

#include "compiler/ir/build_arithmetic.hpp"
#include "compiler/ir/build_bitwise.hpp"
#include "compiler/ir/build_predicates.hpp"

namespace gridfit::compiler {
namespace {

/// Each axis has a bit field of `index`, which is as wide as its factor needs.
ValueId build_offset(ValueTable& values, ValueId index, const Extent& factors, unsigned axis) {
  int shift = 0;
  for (unsigned lower = 0; lower < axis; ++lower) shift += std::countr_zero(factors[lower]);
  return bit_and(values, shift_right(values, index, values.constant(32, shift), false),
                 values.constant(32, factors[axis] - 1));
}

}  // namespace

BlockMapper::BlockMapper(const Preconditions& preconditions, const VariantConfig& config, bool reverses_order)
    : preconditions_(preconditions),
      thread_factors_(config.merge.value_or(MergeConfig{}).thread_factors),
      block_factors_(config.get_block_factors()),
      reverses_order_(reverses_order) {
  const std::optional<Extent> block = MergeConfig{thread_factors_}.get_physical_block(preconditions.block);
  if (!block || get_volume(block_factors_) == 0) {
    fail<Unsupported>("cannot merge {} threads of a block of {} into one, as warps would be split",
                      gridfit::to_string(thread_factors_), gridfit::to_string(preconditions.block));
  }
  physical_block_ = *block;
}

ValueId BlockMapper::build_first_block(ValueTable& values, unsigned axis) const {
  const uint64_t factor = block_factors_[axis];
  const Interval range{0, (preconditions_.max_grid[axis] - 1) / factor};
  const ValueId index = values.intern_atom(read_special_register("ctaid", axis), range);
  if (!reverses_order_) return multiply(values, index, values.constant(32, factor));
  return add_constant(values, subtract(values, build_grid_size(values, preconditions_, axis), index), -1);
}

ValueId BlockMapper::build_physical_thread(ValueTable& values, unsigned axis) const {
  const uint64_t extent = physical_block_[axis];
  uint64_t stride = 1;
  for (unsigned lower = 0; lower < axis; ++lower) stride *= physical_block_[lower];
  Value index = read_special_register("tid", axis);
  index.uniformity = stride % kWarpSize == 0 ? Uniformity::warp : Uniformity::thread;
  if (axis != 0 || extent % kWarpSize != 0 || extent == kWarpSize)
    return values.intern_atom(std::move(index), Interval{0, extent - 1});

  // As `32 * warp + lane`, so that what depends only on the warp is known to be uniform in it.
  const auto build_field = [&](std::string_view operation, Uniformity uniformity, uint64_t count) {
    Value field = index;
    field.text += format_text("; {}", operation);
    field.uniformity = uniformity;
    return Polynomial::atom(values.intern_atom(std::move(field), Interval{0, count - 1}));
  };
  const Polynomial warp = build_field("shr.u32 $0, $0, 5", Uniformity::warp, extent / kWarpSize);
  const Polynomial lane = build_field("and.b32 $0, $0, 31", Uniformity::thread, kWarpSize);
  return values.intern_sum(warp * kWarpSize + lane, {0, extent - 1}, std::move(index));
}

std::vector<LogicalThread> BlockMapper::build_prologue(Program& program) const {
  ValueTable& values = program.values;
  std::vector<LogicalThread> threads;
  for (size_t block = 0; block < get_group_count(); ++block) {
    for (LogicalThread& thread : build_group(values, values.constant(32, block))) {
      thread.block = block;
      threads.push_back(thread);
    }
  }
  // The launch has no block whose first logical block is outside the grid.
  program.nodes.push_back({.kind = Node::Kind::exit, .condition = values.boolean(false), .text = "ret"});
  return threads;
}

std::vector<LogicalThread> BlockMapper::build_group(ValueTable& values, ValueId index) const {
  LogicalThread first;
  std::vector<ValueId> tests;
  for (unsigned axis = 0; axis < kAxisCount; ++axis) {
    const ValueId offset = build_offset(values, index, block_factors_, axis);
    const ValueId block = add(values, build_first_block(values, axis), offset);
    const ValueId grid = build_grid_size(values, preconditions_, axis);
    first.get_special_register(Special::ctaid, axis) = block;
    first.get_special_register(Special::nctaid, axis) = grid;
    first.get_special_register(Special::ntid, axis) = values.constant(32, preconditions_.block[axis]);
    if (!values.is_false(offset)) tests.push_back(less(values, block, grid, false));
  }
  first.exists = all_of(values, tests);

  std::vector<LogicalThread> threads(get_volume(thread_factors_), first);
  for (size_t i = 0; i < threads.size(); ++i) {
    for (unsigned axis = 0; axis < kAxisCount; ++axis) {
      const ValueId step = build_offset(values, values.constant(32, i), thread_factors_, axis);
      threads[i].get_special_register(Special::tid, axis) = add_constant(
          values, build_physical_thread(values, axis), Wide{values[step].number} * physical_block_[axis]);
    }
  }
  return threads;
}

}  // namespace gridfit::compiler
