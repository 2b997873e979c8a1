#pragma once

#include <cstdlib>
#include <gridfit/detail/layout.hpp>

namespace gridfit::detail {

/// A typed, strided operand, as passed to kernels.
template <class T>
struct view {
  T* data;
  std::int64_t stride[3];

  static view from_operand(const operand& from) {
    return {reinterpret_cast<T*>(from.data), {from.stride[0], from.stride[1], from.stride[2]}};
  }

  /// The view whose origin is element (x, y, z).
  __host__ __device__ view get_subview(std::int64_t x, std::int64_t y, std::int64_t z) const {
    return {data + x * stride[0] + y * stride[1] + z * stride[2], {stride[0], stride[1], stride[2]}};
  }
  view get_subview(const box& subrange) const {
    return get_subview(subrange.first[0], subrange.first[1], subrange.first[2]);
  }
  view<const T> as_const_view() const { return {data, {stride[0], stride[1], stride[2]}}; }
  __host__ __device__ T& operator[](std::int64_t x) const { return data[x * stride[0]]; }

  /// Whether the stride of axis 1 is smaller than that of axis 0.
  __host__ __device__ bool is_transposed() const {
    return stride[1] != 0 && llabs(stride[1]) < llabs(stride[0]);
  }
};

/// All calls of user functions go through this, so that a wrong signature gives a single diagnostic.
#pragma nv_exec_check_disable
template <class Result, class Function, class... Arguments>
__host__ __device__ __forceinline__ Result apply(const Function& function, const Arguments&... arguments) {
  constexpr bool is_invocable = std::is_invocable_r_v<Result, const Function&, const Arguments&...>;
  static_assert(
      is_invocable,
      "gridfit: the function must take one element of each input, or one index for each axis, and for "
      "map and dispatch return something that converts to the output's element");
  if constexpr (is_invocable) {
    return static_cast<Result>(function(arguments...));
  } else {
    return Result();
  }
}

}  // namespace gridfit::detail
