// Parallel loops: for_each, map and dispatch. Compile with nvcc, and link gridfit::loops.
//
// `where` is a stream, `gridfit::cpu` or `gridfit::automatic`. A call on a stream is asynchronous unless an
// operand is in pageable host memory; the other two are synchronous. Incompatible operands throw
// invalid_launch_error before anything is written. See docs/loops.md.
#pragma once

#include <gridfit/detail/gpu_dispatch.cuh>

namespace gridfit {

struct cpu_t {};
struct automatic_t {};
inline constexpr cpu_t cpu;
/// Selects the CPU or the GPU from earlier timings of the same function, size and memory kind.
inline constexpr automatic_t automatic;

namespace detail {

inline bool has_gpu() {
  static const bool found = [] {
    int count = 0;
    if (cudaGetDeviceCount(&count) != cudaSuccess) cudaGetLastError();
    return count > 0;
  }();
  return found;
}

/// The memory kinds of a loop's operands, which determine where it can run.
struct operand_locations {
  bool any_device = false;
  bool any_managed = false;
  std::uint64_t host_bytes = 0;  ///< per element
  bool any_pageable = false;

  operand_locations() = default;
  template <std::size_t Count>
  explicit operand_locations(const operand (&operands)[Count]) {
    for (const operand& current_operand : operands) {
      any_device |= current_operand.location == memory_kind::device;
      any_managed |= current_operand.location == memory_kind::managed;
      any_pageable |= current_operand.location == memory_kind::pageable;
      if (current_operand.location <= memory_kind::pinned) host_bytes += current_operand.bytes;
    }
  }
};

/// `on_cpu` and `on_gpu` are generic lambdas, so that only those that `Where` needs are instantiated.
template <class Where, class OnCpu, class OnGpu>
void run_on(const Where& where, std::uint64_t count, const operand_locations& data, OnCpu on_cpu,
            OnGpu on_gpu) {
  if (count == 0) return;
  if constexpr (std::is_same_v<Where, cpu_t>) {
    if (data.any_device)
      throw invalid_launch_error(
          "gridfit: gridfit::cpu cannot access device memory; use a stream or gridfit::automatic");
    on_cpu(where);
  } else if constexpr (std::is_same_v<Where, automatic_t>) {
    const auto on_gpu_and_wait = [&] {
      on_gpu(cudaStreamLegacy);
      check_cuda(cudaStreamSynchronize(cudaStreamLegacy));
    };
    if (data.any_device) return on_gpu_and_wait();
    // The GPU's lower bound is 8 us to launch and synchronise, plus the transfer at 200 GB/s.
    static adaptive_selector selectors[3];
    adaptive_selector& selector = selectors[data.any_pageable ? 0 : (data.any_managed ? 1 : 2)];
    adaptive_selector::decision next =
        selector.select_implementation(count, 8e-6 + static_cast<double>(count * data.host_bytes) / 200e9);
    if (next.implementation_index == 1 && !has_gpu()) next.implementation_index = 0;
    selector.run_selected(count, next,
                          [&] { next.implementation_index == 1 ? on_gpu_and_wait() : on_cpu(where); });
  } else {
    on_gpu(stream_arg(where).get());
  }
}

template <int Rank, class Where, class Function>
void for_each_of_rank(const Where& where, extent range, const Function& function) {
  const std::uint64_t size[3] = {range.x, range.y, range.z};
  std::uint64_t count = 0;
  if (__builtin_mul_overflow(size[0], size[1], &count) || __builtin_mul_overflow(count, size[2], &count))
    throw invalid_launch_error("gridfit::for_each: the element count of the extent " +
                               std::to_string(size[0]) + "x" + std::to_string(size[1]) + "x" +
                               std::to_string(size[2]) + " does not fit in 64 bits");
  run_on(
      where, count, {}, [&](auto cpu_tag) { for_each_on_cpu<Rank>(size, (void(cpu_tag), function)); },
      [&](auto stream) { for_each_on_gpu<Rank>(stream, size, function); });
}

template <class Out, class... In, class Where, class Function, std::size_t Count, std::size_t... Index>
void map_operands(const Where& where, const Function& function, operand (&operands)[Count],
                  std::index_sequence<Index...>) {
  throw_if_invalid(gridfit_arrange_v1(operands, Count));
  const std::uint64_t (&size)[3] = operands[0].size;
  const operand_locations data(operands);
  const auto with_views = [&](auto action) {
    action(view<Out>::from_operand(operands[0]), view<const In>::from_operand(operands[1 + Index])...);
  };
  const auto on_gpu = [&](auto stream, const auto& subrange, auto... views) {
    map_on_gpu(stream, subrange, function, views...);
  };
  run_on(
      where, size[0] * size[1] * size[2], data,
      [&](auto cpu_tag) {
        with_views([&](auto... views) { map_on_cpu(size, (void(cpu_tag), function), views...); });
      },
      [&](auto stream) {
        with_views([&](auto... views) {
          data.any_pageable ? run_staged(stream, operands, false, on_gpu, views...)
                            : on_gpu(stream, size, views...);
        });
      });
}

inline void throw_if_invalid_tag() {
  // Clear the flag only if it is set: an unconditional store could erase a running kernel's report.
  if (volatile unsigned* flag = get_invalid_tag_flag(); *flag != 0) {
    *flag = 0;
    throw invalid_launch_error(
        "gridfit::dispatch: a tag was out of range on the GPU; its output element was not written");
  }
}

template <class Functions, class Tag, class Out, class In>
void dispatch_on_cpu(const std::uint64_t (&size)[3], const Functions& functions, const Tag* tags, Out* out,
                     const In* in) {
  std::atomic<bool> has_invalid_tag{false};
  run_on_cpu(size, false, [&](const box& subrange) {
    unsigned max_tag = 0;
    for (std::size_t i = subrange.first[0]; i < subrange.first[0] + subrange.size[0]; ++i)
      max_tag = std::max(max_tag, clamp_tag(tags[i], Functions::count));
    if (max_tag == Functions::count) has_invalid_tag = true;
  });
  if (has_invalid_tag)
    throw invalid_launch_error("gridfit::dispatch: a tag is out of range [0, " +
                               std::to_string(Functions::count) + "); nothing was written");
  run_on_cpu(size, false, [&](const box& subrange) {
    for (std::size_t i = subrange.first[0]; i < subrange.first[0] + subrange.size[0]; ++i)
      out[i] = functions.template call<Out>(static_cast<unsigned>(tags[i]), in[i]);
  });
}

}  // namespace detail

/// Calls `function(x)` once for each x in [0, size), in unspecified order.
template <class Where, class Integer, class Function, class = std::enable_if_t<std::is_integral_v<Integer>>>
void for_each(const Where& where, Integer size, const Function& function) {
  detail::for_each_of_rank<1>(where, size, function);
}

/// For {width, height} or {width, height, depth}: calls `function(x, y)` or `function(x, y, z)`.
template <class Where, class Integer, std::size_t Rank, class Function>
void for_each(const Where& where, const Integer (&size)[Rank], const Function& function) {
  static_assert(Rank <= 3, "gridfit: an extent has 1, 2 or 3 sizes");
  detail::for_each_of_rank<Rank>(
      where, {size[0], Rank > 1 ? size[Rank > 1 ? 1 : 0] : 1, Rank > 2 ? size[Rank - 1] : 1}, function);
}

/// Sets each element of `out` to `function` of the corresponding input elements. Operands are spans, vectors
/// or mdspans of any layout. Inputs broadcast as in NumPy, and may be the output itself.
template <class Where, class Out, class Function, class... In>
void map(const Where& where, Out&& out, const Function& function, const In&... in) {
  using element = detail::element_of<std::remove_reference_t<Out>>;
  static_assert(!std::is_const_v<element>, "gridfit: the output's elements are const");
  detail::operand operands[] = {detail::make_operand(out), detail::make_operand(in)...};
  detail::map_operands<element, std::remove_const_t<detail::element_of<const In>>...>(
      where, function, operands, std::index_sequence_for<In...>{});
}

/// Sets `out[i]` to `functions[tags[i]](in[i])`, for spans or vectors of equal size. A tag out of range
/// throws invalid_launch_error: immediately, or on a stream from `wait` or the next dispatch.
template <class Where, class Tags, class Out, class In, class... Functions>
void dispatch(const Where& where, const Tags& tags, Out&& out, const In& in, const Functions&... functions) {
  using namespace detail;
  using tag = std::remove_const_t<element_of<const Tags>>;
  static_assert(sizeof...(Functions) > 0 && (std::is_integral_v<tag> || std::is_enum_v<tag>),
                "gridfit: dispatch takes integer tags and at least one function");
  if (tags.size() != out.size() || in.size() != out.size())
    throw invalid_launch_error(
        "gridfit::dispatch: sizes must be equal, but tags.size()=" + std::to_string(tags.size()) +
        ", out.size()=" + std::to_string(out.size()) + ", in.size()=" + std::to_string(in.size()));
  operand operands[] = {make_operand(out), make_operand(tags), make_operand(in)};
  throw_if_invalid(gridfit_arrange_v1(operands, 3));
  const operand_locations data(operands);
  const auto list = make_function_list(functions...);
  const auto on_gpu = [&](auto stream, const auto& size, auto out_view, auto tag_view, auto in_view) {
    dispatch_on_gpu(stream, size[0], list, tag_view.data, out_view.data, in_view.data);
  };
  run_on(
      where, out.size(), data,
      [&](auto cpu_tag) {
        dispatch_on_cpu(operands[0].size, (void(cpu_tag), list), tags.data(), out.data(), in.data());
      },
      [&](auto stream) {
        throw_if_invalid_tag();
        const auto out_view = view<element_of<std::remove_reference_t<Out>>>::from_operand(operands[0]);
        const auto tag_view = view<const tag>::from_operand(operands[1]);
        const auto in_view = view<const element_of<const In>>::from_operand(operands[2]);
        data.any_pageable ? run_staged(stream, operands, true, on_gpu, out_view, tag_view, in_view)
                          : on_gpu(stream, operands[0].size, out_view, tag_view, in_view);
        if (std::is_same_v<Where, automatic_t>) check_cuda(cudaStreamSynchronize(stream));
        if (std::is_same_v<Where, automatic_t> || data.any_pageable) throw_if_invalid_tag();
      });
}

/// Synchronises `stream`. Throws cuda_error if its work failed, or invalid_launch_error for an invalid tag.
inline void wait(stream_arg stream) {
  detail::check_cuda(cudaStreamSynchronize(stream.get()));
  detail::throw_if_invalid_tag();
}

}  // namespace gridfit
