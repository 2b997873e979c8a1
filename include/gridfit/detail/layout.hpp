// Type-erased operands of a loop.
#pragma once

#include <cstdint>
#include <gridfit/plan.hpp>
#include <utility>

namespace gridfit::detail {

enum class memory_kind : std::uint32_t { pageable, pinned, managed, device };

struct operand {
  char* data = nullptr;
  std::uint64_t bytes = 0;  ///< element size
  std::uint64_t rank = 0;
  /// Index 0 is the last mdspan dimension.
  std::uint64_t size[3] = {1, 1, 1};
  std::int64_t stride[3] = {0, 0, 0};  ///< in elements
  memory_kind location = memory_kind::pageable;
};

constexpr std::uint64_t ceil_div(std::uint64_t a, std::uint64_t b) { return a / b + (a % b != 0 ? 1 : 0); }

/// A rectangular subrange of a loop's index space.
struct box {
  std::uint64_t first[3];
  std::uint64_t size[3];

  std::uint64_t get_element_count() const { return size[0] * size[1] * size[2]; }
};

/// A partition of an index space into boxes of at most `max_size`.
class box_partition {
 public:
  box_partition(const std::uint64_t (&full_range)[3], const std::uint64_t (&max_size)[3]) {
    for (int axis = 0; axis < 3; ++axis) {
      full_range_[axis] = full_range[axis];
      max_size_[axis] = max_size[axis];
      counts_[axis] = ceil_div(full_range[axis], max_size[axis]);
    }
  }

  /// Boxes of at most `elements` elements, filled along axis 0 first.
  static box_partition with_max_elements(const std::uint64_t (&full_range)[3], std::uint64_t elements) {
    std::uint64_t max_size[3];
    for (int axis = 0; axis < 3; ++axis) {
      max_size[axis] = full_range[axis] < elements ? full_range[axis] : elements;
      elements /= max_size[axis];
    }
    return {full_range, max_size};
  }

  std::uint64_t get_box_count() const { return counts_[0] * counts_[1] * counts_[2]; }

  box operator[](std::uint64_t index) const {
    box subrange{};
    for (int axis = 0; axis < 3; ++axis) {
      const std::uint64_t quotient = index < counts_[axis] ? 0 : index / counts_[axis];  // avoids a division
      subrange.first[axis] = (std::exchange(index, quotient) - quotient * counts_[axis]) * max_size_[axis];
      const std::uint64_t remaining = full_range_[axis] - subrange.first[axis];
      subrange.size[axis] = remaining < max_size_[axis] ? remaining : max_size_[axis];
    }
    return subrange;
  }

 private:
  std::uint64_t full_range_[3], max_size_[3], counts_[3];
};

/// Checks that the inputs broadcast to the output, `operands[0]`, and do not partly overlap it. Then gives
/// all operands the output's sizes and merges contiguous axes. Axis 0 becomes the output's fastest axis, and
/// axis 1 that of a transposed input. Returns null or an error message.
extern "C" __attribute__((visibility("default"))) const char* gridfit_arrange_v1(operand* operands,
                                                                                 std::uint32_t count);

/// Increases whenever a context is destroyed, which invalidates its allocations.
extern "C" __attribute__((visibility("default"))) std::uint64_t gridfit_generation_v1();

template <class Array, class = void>
inline constexpr bool is_mdspan = false;
template <class Array>
inline constexpr bool is_mdspan<Array, std::void_t<decltype(std::declval<Array&>().data_handle())>> = true;

template <class Array>
auto* get_data(Array& array) {
  if constexpr (is_mdspan<Array>) {
    return array.data_handle();
  } else {
    return array.data();
  }
}

template <class Array>
using element_of = std::remove_pointer_t<decltype(get_data(std::declval<Array&>()))>;

template <class Array>
operand make_operand(Array& array) {
  operand result{
      reinterpret_cast<char*>(const_cast<std::remove_const_t<element_of<Array>>*>(get_data(array))),
      sizeof(element_of<Array>), 1};
  if constexpr (is_mdspan<Array>) {
    static_assert(Array::rank() >= 1 && Array::rank() <= 3, "gridfit: an mdspan must have rank 1, 2 or 3");
    result.rank = Array::rank();
    for (std::size_t axis = 0; axis < Array::rank(); ++axis) {
      result.size[axis] = static_cast<std::uint64_t>(array.extent(Array::rank() - 1 - axis));
      result.stride[axis] = static_cast<std::int64_t>(array.stride(Array::rank() - 1 - axis));
    }
  } else {
    result.size[0] = array.size();
    result.stride[0] = 1;
  }
  return result;
}

}  // namespace gridfit::detail
