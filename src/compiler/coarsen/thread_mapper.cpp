#include "compiler/coarsen/thread_mapper.hpp"

#include <algorithm>
#include <bit>

#include "compiler/ir/build_arithmetic.hpp"
#include "compiler/ir/build_bitwise.hpp"
#include "compiler/ir/build_division.hpp"
#include "compiler/ir/build_predicates.hpp"

namespace gridfit::compiler {
namespace {

ValueId scale_value(ValueTable& values, ValueId value, uint64_t factor) {
  return multiply(values, value, values.constant(32, factor));
}

/// A copy of `value` that is known only by its range and by the power of two that divides it.
ValueId assume_range(ValueTable& values, ValueId value, const Interval& range, uint64_t multiple_of) {
  return values.intern_atom({.op = Op::assumption,
                             .bits = 32,
                             .text = "mov.u32 $0, $1",
                             .arguments = {value},
                             .number = static_cast<int64_t>(range.high)},
                            range, static_cast<unsigned>(std::countr_zero(multiple_of)));
}

}  // namespace

ThreadMapper::ThreadMapper(const Preconditions& preconditions, const ThreadMapping& mapping,
                           bool reverses_order)
    : preconditions_(preconditions), mapping_(mapping), reverses_order_(reverses_order) {
  const Extent max_threads = Shape{preconditions.max_grid, preconditions.block}.get_thread_extent();
  max_extent_ = delinearize_extent(max_threads, mapping.delinearization);
  const bool planes_need_z = mapping.delinearization[1] != 0 && get_volume(max_threads) != max_threads[0];
  const bool positions_may_wrap = get_volume(max_extent_) > kMaxAxisThreads;
  if (mapping.is_delinearized() && (planes_need_z || positions_may_wrap))
    fail<Unsupported>("cannot be folded");
}

std::vector<LogicalThread> ThreadMapper::build_prologue(Program& program) const {
  ValueTable& values = program.values;
  const Positions unchecked = build_unchecked_positions(values);
  const ValueId is_outside = logical_not(values, build_extent_test(values, unchecked));
  program.nodes.push_back({.kind = Node::Kind::exit,
                           .condition = is_outside,
                           .text = "ret",
                           .first_value_after = values.get_next_id()});

  const Positions first = build_first_positions(values, unchecked);
  const std::vector<ValueId> passed_tests = get_literals(values, build_extent_test(values, first));
  std::vector<LogicalThread> threads;
  for (uint64_t index = 0; index < get_group_count(); ++index) {
    Positions positions = first;
    for (unsigned physical_axis = 0; physical_axis < kAxisCount; ++physical_axis) {
      ValueId& position = positions.at(mapping_.order[physical_axis]);
      position = add_constant(values, position,
                              values[build_offset(values, physical_axis, values.constant(32, index))].number);
    }
    LogicalThread& thread = threads.emplace_back(build_thread_at(values, positions));
    std::vector<ValueId> tests = get_literals(values, thread.exists);
    std::erase_if(tests, [&](ValueId test) { return std::ranges::contains(passed_tests, test); });
    thread.exists = all_of(values, tests);
  }
  return threads;
}

std::vector<LogicalThread> ThreadMapper::build_group(ValueTable& values, ValueId index) const {
  Positions positions = build_first_positions(values, build_unchecked_positions(values));
  for (unsigned physical_axis = 0; physical_axis < kAxisCount; ++physical_axis) {
    ValueId& position = positions.at(mapping_.order[physical_axis]);
    const ValueId sum = add(values, position, build_offset(values, physical_axis, index));
    // As an atom, so that its products do not expand into loop-invariant terms that occupy registers.
    position = assume_range(values, sum, values[sum].range, 1);
  }
  return {build_thread_at(values, positions)};
}

/// The positions of the first logical thread, which may be outside the grid.
ThreadMapper::Positions ThreadMapper::build_unchecked_positions(ValueTable& values) const {
  Positions positions{};
  for (unsigned physical_axis = 0; physical_axis < kAxisCount; ++physical_axis) {
    const ValueId block_index = values.intern_atom(read_special_register("ctaid", physical_axis));
    const ValueId block_start =
        multiply(values, block_index, values.intern_atom(read_special_register("ntid", physical_axis)));
    const ValueId sum =
        add(values, block_start, values.intern_atom(read_special_register("tid", physical_axis)));
    const ValueId thread = assume_range(values, sum, Interval::get_type_range(32, false), 1);
    const uint64_t factor = mapping_.coarsening_factors[physical_axis];
    ValueId& position = positions.at(mapping_.order[physical_axis]);
    if (physical_axis == 0 && mapping_.is_interleaved()) {
      const ValueId warp_lane = bit_and(values, thread, values.constant(32, kWarpSize - 1));
      const ValueId warp_start = scale_value(values, subtract(values, thread, warp_lane), factor);
      position = add(values, warp_start, scale_value(values, warp_lane, mapping_.contiguous_thread_count));
    } else {
      position = scale_value(values, thread, factor);
    }
  }
  return positions;
}

/// The same positions after the prologue's test, with the range that it guarantees.
ThreadMapper::Positions ThreadMapper::build_first_positions(ValueTable& values,
                                                            const Positions& unchecked) const {
  Positions positions{};
  for (unsigned physical_axis = 0; physical_axis < kAxisCount; ++physical_axis) {
    const unsigned axis = mapping_.order[physical_axis];
    const ValueId position =
        reverses_order_
            ? add_constant(values, subtract(values, build_extent(values, axis), unchecked.at(axis)), -1)
            : unchecked.at(axis);
    positions.at(axis) = assume_range(values, position, {0, get_max_first_position(physical_axis)},
                                      get_contiguous_count(physical_axis));
  }
  return positions;
}

/// The distance of logical thread `index` from the first. Each axis has a bit field of `index`. Its low bits
/// count consecutive threads, and its high bits count groups that are a warp's groups apart.
ValueId ThreadMapper::build_offset(ValueTable& values, unsigned physical_axis, ValueId index) const {
  int shift = 0;
  for (unsigned axis = 0; axis < physical_axis; ++axis)
    shift += std::countr_zero(mapping_.coarsening_factors[axis]);
  const uint64_t factor = mapping_.coarsening_factors[physical_axis];
  const uint64_t contiguous_count = get_contiguous_count(physical_axis);
  const ValueId field = shift_right(values, index, values.constant(32, shift), false);
  const ValueId group_start =
      scale_value(values, bit_and(values, field, values.constant(32, factor - contiguous_count)), kWarpSize);
  return add(values, group_start, bit_and(values, field, values.constant(32, contiguous_count - 1)));
}

uint64_t ThreadMapper::get_contiguous_count(unsigned physical_axis) const {
  return physical_axis == 0 ? mapping_.contiguous_thread_count : mapping_.coarsening_factors[physical_axis];
}

uint64_t ThreadMapper::get_max_first_position(unsigned physical_axis) const {
  const uint64_t last = max_extent_[mapping_.order[physical_axis]] - 1;
  const uint64_t factor = mapping_.coarsening_factors[physical_axis];
  if (physical_axis != 0 || !mapping_.is_interleaved()) return last / factor * factor;
  const uint64_t tile = factor * kWarpSize;
  const uint64_t contiguous_count = mapping_.contiguous_thread_count;
  return last / tile * tile +
         std::min(last % tile / contiguous_count, uint64_t{kWarpSize - 1}) * contiguous_count;
}

ValueId ThreadMapper::build_thread_count(ValueTable& values, unsigned axis) const {
  return scale_value(values, build_grid_size(values, preconditions_, axis), preconditions_.block[axis]);
}

ValueId ThreadMapper::build_extent(ValueTable& values, unsigned axis) const {
  return mapping_.is_delinearized() ? values.constant(32, max_extent_[axis])
                                    : build_thread_count(values, axis);
}

ValueId ThreadMapper::build_extent_test(ValueTable& values, const Positions& positions) const {
  std::vector<ValueId> tests;
  for (unsigned axis = 0; axis < kAxisCount; ++axis)
    tests.push_back(less(values, positions[axis], build_extent(values, axis), false));
  return all_of(values, tests);
}

/// Returns the positions in the original launch.
ThreadMapper::Positions ThreadMapper::linearize_positions(ValueTable& values,
                                                          const Positions& positions) const {
  if (!mapping_.is_delinearized()) return positions;
  const auto append_axis = [&](ValueId outer, unsigned axis) {
    return add(values, scale_value(values, outer, max_extent_[axis]), positions[axis]);
  };
  const ValueId zero = values.constant(32, 0);
  if (mapping_.delinearization[1] != 0) return {append_axis(append_axis(positions[2], 1), 0), zero, zero};
  const ValueId height = build_thread_count(values, 1);
  return {append_axis(positions[1], 0), remainder(values, positions[2], height, false),
          divide(values, positions[2], height, false)};
}

LogicalThread ThreadMapper::build_thread_at(ValueTable& values, const Positions& positions) const {
  const Positions original = linearize_positions(values, positions);
  std::vector<ValueId> tests{build_extent_test(values, positions)};
  for (unsigned axis = 0; mapping_.is_delinearized() && axis < kAxisCount; ++axis)
    tests.push_back(less(values, original[axis], build_thread_count(values, axis), false));
  LogicalThread thread{.exists = all_of(values, tests)};
  for (unsigned axis = 0; axis < kAxisCount; ++axis) {
    const ValueId block = values.constant(32, preconditions_.block[axis]);
    thread.get_special_register(Special::ntid, axis) = block;
    thread.get_special_register(Special::nctaid, axis) = build_grid_size(values, preconditions_, axis);
    thread.get_special_register(Special::ctaid, axis) = divide(values, original[axis], block, false);
    thread.get_special_register(Special::tid, axis) = remainder(values, original[axis], block, false);
  }
  return thread;
}

}  // namespace gridfit::compiler
