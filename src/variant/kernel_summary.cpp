#include "variant/kernel_summary.hpp"

#include <algorithm>

namespace gridfit {

std::string_view to_string(TransformLevel freedom) {
  constexpr std::array<std::string_view, 5> kNames{"fixed", "merge", "rewrite", "regroup", "stride"};
  return kNames.at(static_cast<size_t>(freedom));
}

MemoryEffects& MemoryEffects::operator|=(const MemoryEffects& other) {
  read |= other.read;
  written |= other.written;
  sum_bits = std::max(sum_bits, other.sum_bits);
  return *this;
}

std::optional<unsigned> KernelSummary::find_unread_axis(const Shape& shape) const {
  for (unsigned axis = 0; axis < kAxisCount && has_plain_stores; ++axis) {
    if (shape.block[axis] > 1 && !reads_thread[axis]) return axis;
    if (shape.grid[axis] > 1 && !reads_block[axis]) return axis;
  }
  return std::nullopt;
}

}  // namespace gridfit
