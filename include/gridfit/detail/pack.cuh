// Vectorized loads and stores of adjacent elements.
#pragma once

#include <algorithm>
#include <gridfit/detail/view.cuh>

namespace gridfit::detail {

template <class... T>
inline constexpr std::size_t max_element_bytes = std::max({sizeof(T)...});

/// Elements per vector access: 16 bytes of the widest type.
template <class... T>
inline constexpr int vector_width =
    ((sizeof(T) == alignof(T) && sizeof(T) <= 16) && ...) ? 16 / max_element_bytes<T...> : 1;

/// `Width` adjacent elements, stored as 32-bit words so that narrow elements share registers.
template <class T, int Width>
struct pack {
  static constexpr std::size_t bytes = sizeof(T) * Width;
  static constexpr bool is_wide = Width > 1 && bytes >= 4;
  using word = std::conditional_t<is_wide, std::uint32_t, T>;
  static constexpr int count = bytes / sizeof(word);
  struct alignas(Width > 1 ? bytes : alignof(T)) words {
    word at[count];
  } storage;

  __device__ static pack load_aligned(const T* first) { return {*reinterpret_cast<const words*>(first)}; }

  /// Extracts the pack at byte offset `byte_offset` of the concatenation of `low` and `high`.
  __device__ static pack extract_unaligned(const pack& low, const pack& high, unsigned byte_offset) {
    word concatenated[2 * count];
#pragma unroll
    for (int i = 0; i < count; ++i)
      concatenated[i] = low.storage.at[i], concatenated[count + i] = high.storage.at[i];
#pragma unroll
    for (int step = count / 2; step > 0; step /= 2) {
#pragma unroll
      for (int i = 0; i < count + step; ++i)
        concatenated[i] = (byte_offset & 4 * step) != 0 ? concatenated[i + step] : concatenated[i];
    }
    pack result;
#pragma unroll
    for (int i = 0; i < count; ++i)
      result.storage.at[i] = sizeof(T) >= 4
                                 ? concatenated[i]
                                 : __funnelshift_r(concatenated[i], concatenated[i + 1], 8 * byte_offset);
    return result;
  }

  template <class Generator>
  __device__ static pack generate(Generator generator) {
    pack result;
#pragma unroll
    for (int i = 0; i < Width; ++i) {
      const T element = generator(i);
      if constexpr (is_wide && sizeof(T) < 4) {
        word bits = 0;
        memcpy(&bits, &element, sizeof element);
        bits <<= 32 - 8 * sizeof(T);  // avoids a mask, which would share a pipeline with the permute
        word& destination = result.storage.at[i * sizeof(T) / 4];
        destination = i * sizeof(T) % 4 == 0
                          ? bits
                          : __byte_perm(destination, bits, get_permute_selector(i * sizeof(T) % 4));
      } else {
        memcpy(&result.storage.at[i * count / Width], &element, sizeof element);
      }
    }
    return result;
  }

  __device__ T operator[](int i) const {
    if constexpr (!is_wide) {
      return storage.at[i];
    } else {
      const word shifted = storage.at[i * count / Width] >> i * sizeof(T) % 4 * 8;
      T element;
      memcpy(&element, sizeof(T) < 4 ? &shifted : &storage.at[i * count / Width], sizeof element);
      return element;
    }
  }

  __device__ void store(T* first) const { *reinterpret_cast<words*>(first) = storage; }

 private:
  /// The `__byte_perm` selector that moves the top element of one word to offset `byte` of another. At the
  /// first insertion, element 0 is still at the top of its word.
  __device__ static constexpr unsigned get_permute_selector(unsigned byte) {
    return sizeof(T) == 2 ? 0x7632 : (byte == 1 ? 0x0073 : (byte == 2 ? 0x0710 : 0x7210));
  }
};

template <class Out, int Width, class Function, class... Packs>
__device__ pack<Out, Width> apply_to_all(const Function& function, const Packs&... in) {
  return pack<Out, Width>::generate([&](int i) { return apply<Out>(function, in[i]...); });
}

/// The offset of `row` from the previous pack boundary, in elements.
template <int Width, class T>
__host__ __device__ unsigned get_alignment_offset(const view<T>& row) {
  return reinterpret_cast<std::uintptr_t>(row.data) / sizeof(T) % Width;
}

/// A pending load. Its result is first used in `get`, so several loads can be outstanding.
template <class T, int Width>
class pack_load {
 public:
  using result = pack<T, Width>;

  /// Loads the pack at `x` of a row of `length` elements. Out-of-range indices are clamped.
  __device__ pack_load(const view<const T>& row, int x, int length) {
    const T* first = &row[x];
    const bool is_inside = x >= 0 && x + Width <= length;
    const bool is_contiguous = result::is_wide && row.stride[0] == 1;
    // The aligned case has its own branch: a predicated-off second load would still stall later loads.
    if (sizeof(T) >= 4 && is_contiguous && is_inside && get_misalignment(first) == 0) {
      low_ = result::load_aligned(first);
    } else if (is_contiguous &&
               ((x >= Width && x + 2 * Width <= length) || (is_inside && get_misalignment(first) == 0))) {
      load_enclosing_packs(first);
    } else if (row.stride[0] == 0) {
      low_ = result::generate([element = *first](int) { return element; });
    } else if (is_inside) {
      low_ = result::generate([&](int i) { return first[i * row.stride[0]]; });
    } else {
      low_ = result::generate([&](int i) { return row[min(max(x + i, 0), length - 1)]; });
    }
  }

  /// For contiguous elements. The enclosing aligned packs must be readable.
  __device__ explicit pack_load(const T* first) {
    if constexpr (result::is_wide) {
      load_enclosing_packs(first);
    } else {
      low_ = result::generate([&](int i) { return first[i]; });
    }
  }

  __device__ result get() const {
    if constexpr (result::is_wide) {
      if (byte_offset_ != 0) return result::extract_unaligned(low_, high_, byte_offset_);
    }
    return low_;
  }

 private:
  __device__ static unsigned get_misalignment(const T* first) {
    return static_cast<unsigned>(reinterpret_cast<std::uintptr_t>(first) % result::bytes);
  }

  __device__ void load_enclosing_packs(const T* first) {
    byte_offset_ = get_misalignment(first);
    const T* aligned_start = reinterpret_cast<const T*>(reinterpret_cast<const char*>(first) - byte_offset_);
    low_ = result::load_aligned(aligned_start);
    if (byte_offset_ != 0) high_ = result::load_aligned(aligned_start + Width);
  }

  result low_, high_;
  unsigned byte_offset_ = 0;
};

}  // namespace gridfit::detail
