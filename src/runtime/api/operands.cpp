// Validates and canonicalises the operands of `gridfit::map` and `gridfit::dispatch`.
#include <algorithm>
#include <gridfit/detail/layout.hpp>
#include <map>
#include <ranges>
#include <span>

#include "runtime/api/error_boundary.hpp"
#include "runtime/state/process.hpp"

namespace gridfit::detail {
namespace {

using runtime::get_process;

std::string format_shape(const operand& current_operand) {
  return join(std::span(current_operand.size, current_operand.rank) | std::views::reverse, " x ");
}

memory_kind query_memory_kind(const void* data) {
  if (!gpu::is_driver_loaded()) return memory_kind::pageable;
  const auto address = reinterpret_cast<uint64_t>(data);
  if (get_process().allocations.is_exclusive(address)) return memory_kind::device;
  unsigned type = 0;
  unsigned is_managed = 0;
  std::array attributes{CU_POINTER_ATTRIBUTE_MEMORY_TYPE, CU_POINTER_ATTRIBUTE_IS_MANAGED};
  std::array<void*, 2> values{&type, &is_managed};
  gpu::get_driver().cuPointerGetAttributes(attributes.size(), attributes.data(), values.data(), address);
  if (is_managed != 0) return memory_kind::managed;
  return type == CU_MEMORYTYPE_DEVICE
             ? memory_kind::device
             : (type == CU_MEMORYTYPE_HOST ? memory_kind::pinned : memory_kind::pageable);
}

void broadcast_input(operand& input, const operand& out, size_t input_index) {
  for (unsigned axis = 0; axis < kAxisCount; ++axis) {
    if (input.size[axis] != out.size[axis] && input.size[axis] != 1)
      fail("input {} has shape {}, which does not broadcast to the output shape {}", input_index,
           format_shape(input), format_shape(out));
  }
  for (unsigned axis = 0; axis < kAxisCount; ++axis) {
    if (input.size[axis] == 1) input.stride[axis] = 0;
    input.size[axis] = out.size[axis];
  }
}

void swap_axes(std::span<operand> operands, unsigned a, unsigned b) {
  for (operand& current_operand : operands) {
    std::swap(current_operand.size[a], current_operand.size[b]);
    std::swap(current_operand.stride[a], current_operand.stride[b]);
  }
}

/// Sorts the axes by output stride, and merges axes that are contiguous in every operand.
void merge_axes(std::span<operand> operands) {
  const operand& out = operands[0];
  const auto get_sort_key = [&](unsigned axis) {
    return std::pair(out.size[axis] == 1, std::abs(out.stride[axis]));
  };
  const auto sort_axes = [&] {
    for (const unsigned axis : {0, 1, 0}) {
      if (get_sort_key(axis + 1) < get_sort_key(axis)) swap_axes(operands, axis, axis + 1);
    }
  };
  sort_axes();
  for (const unsigned axis : {1, 0}) {
    const auto is_contiguous = [&](const operand& current_operand) {
      return current_operand.stride[axis + 1] ==
             current_operand.stride[axis] * static_cast<int64_t>(current_operand.size[axis]);
    };
    if (out.size[axis + 1] == 1 || !std::ranges::all_of(operands, is_contiguous)) continue;
    for (operand& current_operand : operands) {
      current_operand.size[axis] *= std::exchange(current_operand.size[axis + 1], 1);
      current_operand.stride[axis + 1] = 0;
    }
  }
  sort_axes();
}

/// Maps each byte stride to its maximum multiplier. The sums are the possible offsets between two operands.
using StrideMultipliers = std::map<int64_t, int64_t, std::greater<>>;

/// Whether some offset is in [low, high]. Conservatively returns true when `remaining_step_count` runs out.
bool has_offset_in_range(StrideMultipliers::const_iterator step, StrideMultipliers::const_iterator end,
                         int64_t low, int64_t high, int& remaining_step_count) {
  if (step == end || --remaining_step_count < 0) return remaining_step_count < 0 || (low <= 0 && high >= 0);
  const auto [stride, max_multiplier] = *step++;
  int64_t max_remaining_offset = 0;
  for (auto later = step; later != end; ++later) max_remaining_offset += later->first * later->second;
  for (int64_t multiplier = std::max<int64_t>(0, (low - max_remaining_offset + stride - 1) / stride);
       multiplier <= std::min(max_multiplier, high / stride); ++multiplier) {
    if (has_offset_in_range(step, end, low - multiplier * stride, high - multiplier * stride,
                            remaining_step_count))
      return true;
  }
  return false;
}

bool has_overlap(const operand& a, const operand& b) {
  // Search for an element of `a` and one of `b` whose addresses differ by less than the element size.
  auto start = static_cast<int64_t>(reinterpret_cast<uint64_t>(a.data) - reinterpret_cast<uint64_t>(b.data));
  int64_t span = 0;
  const auto for_each_step = [&](auto visit) {
    for (unsigned axis = 0; axis < kAxisCount; ++axis) {
      visit(a.stride[axis] * static_cast<int64_t>(a.bytes), static_cast<int64_t>(a.size[axis]) - 1);
      visit(-b.stride[axis] * static_cast<int64_t>(b.bytes), static_cast<int64_t>(b.size[axis]) - 1);
    }
  };
  for_each_step([&](int64_t stride, int64_t max_multiplier) {
    start += std::min<int64_t>(stride * max_multiplier, 0);
    span += std::abs(stride) * max_multiplier;
  });
  const int64_t low = 1 - static_cast<int64_t>(a.bytes) - start;
  const int64_t high = static_cast<int64_t>(b.bytes) - 1 - start;
  if (high < 0 || low > span) return false;
  StrideMultipliers steps;
  for_each_step([&](int64_t stride, int64_t max_multiplier) { steps[std::abs(stride)] += max_multiplier; });
  steps.erase(0);
  int remaining_step_count = 1 << 20;
  return has_offset_in_range(steps.begin(), steps.end(), low, high, remaining_step_count);
}

void check_overlaps(std::span<const operand> operands) {
  const operand& out = operands[0];
  int64_t covered = 1;
  for (unsigned axis = 0; axis < kAxisCount && out.size[axis] > 1; ++axis) {
    if (std::abs(out.stride[axis]) < covered)
      fail("the output's elements overlap: stride {} is less than the {} elements that its faster axes span",
           out.stride[axis], covered);
    covered += std::abs(out.stride[axis]) * static_cast<int64_t>(out.size[axis] - 1);
  }
  for (size_t i = 1; i < operands.size(); ++i) {
    const operand& input = operands[i];
    const bool is_output =
        input.data == out.data && input.bytes == out.bytes && std::ranges::equal(input.stride, out.stride);
    if (!is_output && has_overlap(out, input))
      fail("input {} partly overlaps the output; it must be identical to the output or disjoint from it", i);
  }
}

void arrange_operands(std::span<operand> operands) {
  const operand out = operands[0];
  for (size_t i = 0; i < operands.size(); ++i) broadcast_input(operands[i], out, i);
  if (out.size[0] == 0 || out.size[1] == 0 || out.size[2] == 0) return;
  merge_axes(operands);
  check_overlaps(operands);
  for (operand& current_operand : operands) {
    if (current_operand.data == nullptr)
      fail("operand {} is not empty, but its data pointer is null (operand 0 is the output)",
           &current_operand - operands.data());
    current_operand.location = query_memory_kind(current_operand.data);
  }
  const auto is_contiguous_on_axis_2 = [](const operand& current_operand) {
    return std::abs(current_operand.stride[2]) == 1 && std::abs(current_operand.stride[0]) > 1;
  };
  if (std::ranges::any_of(operands, is_contiguous_on_axis_2)) swap_axes(operands, 1, 2);
}

}  // namespace

const char* gridfit_arrange_v1(operand* operands, std::uint32_t count) {
  return runtime::translate_exceptions([&] { arrange_operands({operands, count}); });
}

std::uint64_t gridfit_generation_v1() {
  runtime::log_exceptions([] { get_process().detect_context_reset(); });
  return get_process().destroyed_context_count;
}

}  // namespace gridfit::detail
