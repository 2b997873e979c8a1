// for_each and map on the CPU.
#pragma once

#include <gridfit/detail/choice.hpp>
#include <gridfit/detail/gpu_loops.cuh>

#ifdef _OPENMP
#define GRIDFIT_OMP(directive) _Pragma(#directive)
#else
#define GRIDFIT_OMP(directive)
#endif

// glibc declares the vector versions of these only under -ffast-math, which also changes other semantics.
#if defined(GRIDFIT_VECTOR_MATHS) && !defined(__CUDA_ARCH__)
#define GRIDFIT_HAS_VECTOR_VERSION(name)                                        \
  extern "C" __attribute__((simd("notinbranch"))) double name(double) noexcept; \
  extern "C" __attribute__((simd("notinbranch"))) float name##f(float) noexcept;

GRIDFIT_HAS_VECTOR_VERSION(cos)
GRIDFIT_HAS_VECTOR_VERSION(exp)
GRIDFIT_HAS_VECTOR_VERSION(log)
GRIDFIT_HAS_VECTOR_VERSION(sin)
extern "C" __attribute__((simd("notinbranch"))) double pow(double, double) noexcept;
extern "C" __attribute__((simd("notinbranch"))) float powf(float, float) noexcept;
#endif

namespace gridfit::detail {

/// Compiles `body` a second time for AVX2. FMA stays disabled, so that results do not depend on the CPU.
template <class Body>
__attribute__((flatten, target("avx2"))) void run_with_avx2(const Body& body, const box& subrange) {
  body(subrange);
}

/// Partitions `size` into boxes and calls `body` on each, serially if that is faster than waking threads.
template <class Body>
void run_on_cpu(const std::uint64_t (&size)[3], bool in_tiles, const Body& body) {
  constexpr std::uint64_t serial_limit = 256, parallel_threshold = 4096, tile = 64;
  const auto run_box = [&](const box& subrange) {
    __builtin_cpu_supports("avx2") ? run_with_avx2(body, subrange) : body(subrange);
  };
  const box full_range{{}, {size[0], size[1], size[2]}};
  const std::uint64_t count = full_range.get_element_count();
  if (count <= serial_limit) return run_box(full_range);

  // Implementation 0 is serial below `parallel_threshold` and parallel from there on.
  static adaptive_selector selector;
  const adaptive_selector::decision next = count < parallel_threshold
                                               ? selector.select_implementation(count, 5e-6)
                                               : selector.select_implementation(count, 0, 50e-6);
  selector.run_selected(count, next, [&] {
    if ((count < parallel_threshold) == (next.implementation_index == 0)) return run_box(full_range);
    // Many boxes per thread balance the load, and tiles keep a transposed operand in the cache.
    const box_partition subranges =
        in_tiles ? box_partition(size, {tile, tile, 1})
                 : box_partition::with_max_elements(size, (count / 512 + tile) / tile * tile);
    GRIDFIT_OMP(omp parallel for schedule(static))
    for (std::uint64_t i = 0; i < subranges.get_box_count(); ++i) run_box(subranges[i]);
  });
}

template <int Rank, class Function>
void for_each_on_cpu(const std::uint64_t (&size)[3], const Function& function) {
  run_on_cpu(size, false, [&](const box& subrange) {
    const Function local_function = function;
    const std::size_t end = subrange.first[0] + subrange.size[0];
    for (std::size_t z = subrange.first[2]; z < subrange.first[2] + subrange.size[2]; ++z) {
      for (std::size_t y = subrange.first[1]; y < subrange.first[1] + subrange.size[1]; ++y) {
        for (std::size_t x = subrange.first[0]; x < end; ++x) invoke_at_index<Rank>(local_function, x, y, z);
      }
    }
  });
}

template <class Function, class Out, class... In>
void map_row(const Function& function, std::int64_t length, view<Out> out, view<const In>... in) {
  if (out.stride[0] == 1 && ((in.stride[0] == 1) && ...)) {
    GRIDFIT_OMP(omp simd)
    for (std::int64_t x = 0; x < length; ++x) out.data[x] = apply<Out>(function, in.data[x]...);
  } else {
    GRIDFIT_OMP(omp simd)
    for (std::int64_t x = 0; x < length; ++x) out[x] = apply<Out>(function, in[x]...);
  }
}

/// Runs serially on the calling thread.
template <class Function, class Out, class... In>
void map_box(const box& subrange, const Function& function, view<Out> out, view<const In>... in) {
  for (std::uint64_t z = 0; z < subrange.size[2]; ++z) {
    for (std::uint64_t y = 0; y < subrange.size[1]; ++y)
      map_row(function, subrange.size[0], out.get_subview(0, y, z), in.get_subview(0, y, z)...);
  }
}

template <class Function, class Out, class... In>
void map_on_cpu(const std::uint64_t (&size)[3], const Function& function, view<Out> out,
                view<const In>... in) {
  run_on_cpu(size, (in.is_transposed() || ...), [&](const box& subrange) {
    map_box(subrange, function, out.get_subview(subrange), in.get_subview(subrange)...);
  });
}

}  // namespace gridfit::detail
