// Transposes an input through shared memory.
#pragma once

#include <gridfit/detail/pack.cuh>

namespace gridfit::detail {

/// The tile that one block of `map_tiles` processes, and its shared-memory layout.
template <int Width>
struct tile {
  static constexpr int threads = 256;
  /// One-byte elements need more registers, which lowers occupancy; a second load per thread compensates.
  static constexpr bool loads_two = Width == 16;
  static constexpr int blocks_per_sm = loads_two ? 6 : 8;
  static constexpr int packs_in_row = Width == 16 ? 8 : 16, rows = Width == 16 ? 128 : 64;
  /// Each row has one extra leading pack, because output packs can start before the tile. A band of `Width`
  /// rows is an odd number of packs long, which avoids bank conflicts between bands.
  static constexpr int pitch = (packs_in_row + 1) * Width, band = pitch * Width + Width, bands = rows / Width;

  /// A compile-time stride on the fast axis saves enough registers for full occupancy.
  template <class T>
  static bool has_supported_strides(const view<const T>& in) {
    return in.is_transposed() ? in.stride[1] == 1 : in.stride[0] == 1 || in.stride[0] == 0;
  }

  /// Only transposed inputs use shared memory.
  template <class T>
  __host__ __device__ static unsigned get_shared_bytes(const view<const T>& in) {
    return in.is_transposed() ? (bands * band * sizeof(T) + 15) / 16 * 16 : 0;
  }

  __device__ static int get_first_x() { return blockIdx.x * packs_in_row * Width; }
  __device__ static int get_first_y() { return blockIdx.y * rows; }
  /// The shared-memory index of element `x` of tile row `row`.
  __device__ static int get_shared_index(int x, unsigned row) {
    return row / Width * band + row % Width * pitch + Width + x - get_first_x();
  }
};

/// An input of `map_tiles`.
template <int Width, class T>
class tile_input {
 public:
  /// If `in` is transposed, loads its tile along its fast axis into `next_shared`, and advances that pointer.
  __device__ tile_input(const view<const T>& in, char*& next_shared, int length, int height,
                        int leading_elements)
      : in_(in), shared_tile_(reinterpret_cast<T*>(next_shared)) {
    next_shared += shape::get_shared_bytes(in);
    const unsigned row = threadIdx.x % shape::bands * Width;
    const int y = shape::get_first_y() + row,
              end = min(shape::get_first_x() + shape::packs_in_row * Width, length);
    if (!in.is_transposed() || y >= height) return;
    const auto load_column = [&](int x) { return pack_load<T, Width>({&in[x], {1}}, y, height); };
    const auto store_column = [&](const pack<T, Width>& column, int x) {
#pragma unroll
      for (int i = 0; i < Width; ++i)
        shared_tile_[shape::get_shared_index(x, row) + i * shape::pitch] = column[i];
    };
    constexpr int step = shape::threads / shape::bands;
#pragma unroll 1
    for (int x = max(shape::get_first_x() - leading_elements, 0) + threadIdx.x / shape::bands; x < end;
         x += step) {
      const pack_load<T, Width> first_load = load_column(x);
      if constexpr (shape::loads_two) {
        const pack_load<T, Width> second_load = load_column(x + step < end ? x + step : x);
        store_column(first_load.get(), x);
        if ((x += step) < end) store_column(second_load.get(), x);
      } else {
        store_column(first_load.get(), x);
      }
    }
  }

  __device__ pack_load<T, Width> load(int x, unsigned row, int length) const {
    if (in_.is_transposed()) return pack_load<T, Width>(shared_tile_ + shape::get_shared_index(x, row));
    const T* const first = in_.get_subview(0, shape::get_first_y() + row, 0).data;
    if (in_.stride[0] == 0) return {{first, {0}}, x, length};
    return {{first, {1}}, x, length};
  }

 private:
  using shape = tile<Width>;

  view<const T> in_;
  T* shared_tile_;
};

}  // namespace gridfit::detail
