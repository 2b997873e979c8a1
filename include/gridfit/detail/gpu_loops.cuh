// for_each and map on the GPU. The constants were tuned on an H200 with benchmarks/loops.cu.
#pragma once

#include <gridfit/detail/tile.cuh>
#include <gridfit/launch.hpp>

namespace gridfit::detail {

/// Below this thread count the GPU is not saturated, so more work per thread only adds latency.
inline constexpr std::uint64_t saturating_thread_count = 1 << 18;

/// Dynamic shared memory available on every supported GPU, with a margin for static shared memory.
inline constexpr std::size_t max_shared_bytes = 60 << 10;

#if defined(__CUDA_ARCH__) && (__CUDA_ARCH__ == 800 || __CUDA_ARCH__ == 900 || __CUDA_ARCH__ == 1000)
inline constexpr bool supports_2048_threads_per_sm = true;
#else
inline constexpr bool supports_2048_threads_per_sm = false;
#endif

/// The largest extent that one launch covers with any block shape.
inline constexpr std::uint64_t launch_limits[3] = {std::uint64_t{1} << 35, 65535 * 4, 65535};

template <int Rank, class Function>
__host__ __device__ void invoke_at_index(const Function& function, std::size_t x, std::size_t y,
                                         std::size_t z) {
  if constexpr (Rank == 1) apply<void>(function, x);
  if constexpr (Rank == 2) apply<void>(function, x, y);
  if constexpr (Rank == 3) apply<void>(function, x, y, z);
}

template <int Rank, int ElementsPerThread, class Function>
__global__ void for_each_kernel(Function function, box subrange) {
  const std::size_t x = std::size_t{blockIdx.x} * blockDim.x * ElementsPerThread + threadIdx.x;
  const std::size_t y = Rank > 1 ? blockIdx.y * blockDim.y + threadIdx.y : 0;
  const std::size_t z = Rank > 2 ? blockIdx.z * blockDim.z + threadIdx.z : 0;
  if (y >= subrange.size[1] || z >= subrange.size[2]) return;
#pragma unroll
  for (unsigned i = 0; i < ElementsPerThread; ++i) {
    if (x + i * blockDim.x < subrange.size[0])
      invoke_at_index<Rank>(function, subrange.first[0] + x + i * blockDim.x, subrange.first[1] + y,
                            subrange.first[2] + z);
  }
}

template <int Rank, class Function>
void for_each_on_gpu(cudaStream_t stream, const std::uint64_t (&size)[3], const Function& function) {
  constexpr int elements_per_thread = 4;
  const box_partition subranges(size, launch_limits);
  for (std::uint64_t i = 0; i < subranges.get_box_count(); ++i) {
    const box subrange = subranges[i];
    if (subrange.get_element_count() >= elements_per_thread * saturating_thread_count &&
        subrange.size[0] >= elements_per_thread * 32) {
      launch(for_each_kernel<Rank, elements_per_thread, Function>,
             {ceil_div(subrange.size[0], elements_per_thread), subrange.size[1], subrange.size[2]}, stream,
             function, subrange);
    } else {
      launch(for_each_kernel<Rank, 1, Function>, {subrange.size[0], subrange.size[1], subrange.size[2]},
             stream, function, subrange);
    }
  }
}

/// For contiguous, aligned operands. One pack per thread was faster than two or four.
template <int Width, class Function, class Out, class... In>
__global__ void map_flat(Function function, std::size_t count, Out* out, const In*... in) {
  const std::size_t first = (std::size_t{blockIdx.x} * blockDim.x + threadIdx.x) * Width;
  if (first + Width <= count)
    return apply_to_all<Out, Width>(function, pack<In, Width>::load_aligned(in + first)...)
        .store(out + first);
#pragma unroll 1
  for (std::size_t x = first; x < count; ++x) out[x] = apply<Out>(function, in[x]...);
}

/// The x of pack `index` in `row`. Packs follow the output's alignment, so it can be negative for pack 0.
template <int Width, class Out>
__device__ int get_pack_start(const view<Out>& row, unsigned index) {
  return static_cast<int>(index * Width - get_alignment_offset<Width>(row));
}

template <int Width, class Function, class Out, class... In>
__device__ void compute_and_store_pack(const Function& function, const view<Out>& row, int x, int length,
                                       const pack_load<In, Width>&... loads) {
  [&](const auto&... in) {
    Out* const first = Width > 1 ? row.data + x : &row[x];
    if (x >= 0 && x + Width <= length) return apply_to_all<Out, Width>(function, in...).store(first);
#pragma unroll
    for (int k = 0; k < Width; ++k) {
      if (x + k >= 0 && x + k < length) first[k] = apply<Out>(function, in[k]...);
    }
  }(loads.get()...);
}

/// Prefetches an input that is broadcast along x. Otherwise every block would stall on one cache miss.
template <class T>
__device__ void prefetch_column(const view<const T>& in, unsigned y, unsigned rows) {
  if (in.stride[0] != 0) return;
  const unsigned prefetch_row = y + static_cast<unsigned>(saturating_thread_count) / (gridDim.x * blockDim.x);
  if (prefetch_row < rows)
    asm volatile("prefetch.L2 [%0];" : : "l"(in.get_subview(0, prefetch_row, blockIdx.z).data));
}

/// For arbitrary strides. If `Width` > 1, the output's rows must be contiguous.
template <int Width, class Function, class Out, class... In>
__global__ void map_rows(Function function, int length, unsigned rows, view<Out> out, view<const In>... in) {
  const unsigned y = blockIdx.y * blockDim.y + threadIdx.y;
  const view<Out> row = out.get_subview(0, y, blockIdx.z);
  const int x = get_pack_start<Width>(row, blockIdx.x * blockDim.x + threadIdx.x);
  if (blockIdx.x == 0 && threadIdx.x == 0) (prefetch_column(in, y, rows), ...);
  if (y < rows && x < length)
    compute_and_store_pack<Width>(function, row, x, length,
                                  pack_load<In, Width>(in.get_subview(0, y, blockIdx.z), x, length)...);
}

/// Transposes inputs through shared memory, so that all operands transfer whole cache lines. High occupancy
/// was faster than several outstanding loads per thread, and than prefetching.
template <int Width, class Function, class Out, class... In>
__global__ void __launch_bounds__(tile<Width>::threads, supports_2048_threads_per_sm && sizeof...(In) <= 2
                                                            ? tile<Width>::blocks_per_sm
                                                            : 4)
    map_tiles(Function function, int length, int height, int leading_elements, view<Out> out,
              view<const In>... in) {
  using shape = tile<Width>;
  extern __shared__ uint4 gridfit_tile[];
  char* next_shared = reinterpret_cast<char*>(gridfit_tile);
  const auto compute_tile = [&](const auto&... inputs) {
    __syncthreads();
    const unsigned rows = min(shape::rows, height - shape::get_first_y());
#pragma unroll 1
    for (unsigned row = threadIdx.x / shape::packs_in_row; row < rows;
         row += shape::threads / shape::packs_in_row) {
      const view<Out> output_row = out.get_subview(0, shape::get_first_y() + row, blockIdx.z);
      const int x = get_pack_start<Width>(
          output_row, blockIdx.x * shape::packs_in_row + threadIdx.x % shape::packs_in_row);
      if (x < length)
        compute_and_store_pack<Width>(function, output_row, x, length, inputs.load(x, row, length)...);
    }
  };
  compute_tile(tile_input<Width, In>(in.get_subview(0, 0, blockIdx.z), next_shared, length, height,
                                     leading_elements)...);
}

template <int Width, class Function, class Out, class... In>
void launch_rows(cudaStream_t stream, const box& subrange, const Function& function, view<Out> out,
                 view<const In>... in) {
  const bool rows_are_aligned =
      (get_alignment_offset<Width>(out) | out.stride[1] | out.stride[2]) % Width == 0;
  const int leading_elements = rows_are_aligned ? 0 : Width - 1;
  const std::uint64_t threads = ceil_div(subrange.size[0] + leading_elements, Width);
  if constexpr (Width > 1 && sizeof...(In) > 0) {
    using shape = tile<Width>;
    const std::size_t bytes = (shape::get_shared_bytes(in) + ...);
    if ((shape::has_supported_strides(in) && ...) && bytes > 0 && bytes <= max_shared_bytes &&
        threads >= shape::packs_in_row && subrange.size[1] >= shape::rows) {
      return launch(map_tiles<Width, Function, Out, In...>,
                    {ceil_div(threads, shape::packs_in_row) * shape::threads,
                     ceil_div(subrange.size[1], shape::rows), subrange.size[2]},
                    options{}.blocks({shape::threads}).shared_bytes([bytes](dim3) { return bytes; }), stream,
                    function, subrange.size[0], subrange.size[1], leading_elements, out, in...);
    }
  }
  // Without shared-memory tiles, shape each warp as a 2D tile, so that all operands transfer whole sectors.
  dim3 block = sizeof(Out) == 1 ? dim3(2, 128) : dim3(4, 64);
  if (!(in.is_transposed() || ...)) {
    for (block = {1, 128}; block.x < threads && block.y > 4;) block = {2 * block.x, block.y / 2};
    if (subrange.size[1] < block.y) block = {256, 1};
  }
  launch(map_rows<Width, Function, Out, In...>, {threads, subrange.size[1], subrange.size[2]},
         options{}.blocks({block}), stream, function, subrange.size[0], subrange.size[1], out, in...);
}

template <class Function, class Out, class... In>
void map_on_gpu(cudaStream_t stream, const std::uint64_t (&size)[3], const Function& function, view<Out> out,
                view<const In>... in) {
  constexpr int width = vector_width<Out, In...>;
  const auto is_flat = [](const auto& operand) {
    return operand.stride[0] == 1 &&
           (width == 1 ||
            reinterpret_cast<std::uintptr_t>(operand.data) % (sizeof *operand.data * width) == 0);
  };
  if (size[1] == 1 && size[2] == 1 && is_flat(out) && (is_flat(in) && ...)) {
    if (size[0] < saturating_thread_count / 4)
      return launch(map_flat<1, Function, Out, In...>, size[0], stream, function, size[0], out.data,
                    in.data...);
    return launch(map_flat<width, Function, Out, In...>, ceil_div(size[0], width), stream, function, size[0],
                  out.data, in.data...);
  }
  const box_partition subranges(size, {1 << 30, launch_limits[1], launch_limits[2]});
  for (std::uint64_t i = 0; i < subranges.get_box_count(); ++i) {
    const box subrange = subranges[i];
    if (out.stride[0] == 1 && size[0] >= 4 * width) {
      launch_rows<width>(stream, subrange, function, out.get_subview(subrange), in.get_subview(subrange)...);
    } else {
      launch_rows<1>(stream, subrange, function, out.get_subview(subrange), in.get_subview(subrange)...);
    }
  }
}

}  // namespace gridfit::detail
