// The kernel arguments of a dispatch: its functions and its operands.
#pragma once

#include <gridfit/detail/staging.cuh>
#include <mutex>

namespace gridfit::detail {

template <class... Functions>
struct function_list {};

/// The functions of a dispatch, indexed by tag.
template <class First, class... Rest>
struct function_list<First, Rest...> {
  First first;
  function_list<Rest...> rest;
  static constexpr unsigned count = 1 + sizeof...(Rest);

  /// Selects the function by binary search. `tag` must be in [Low, High).
  template <class Out, unsigned Low = 0, unsigned High = count, class In>
  __host__ __device__ __forceinline__ Out call(unsigned tag, const In& element) const {
    if constexpr (High - Low > 1) {
      constexpr unsigned middle = (Low + High) / 2;
      return tag < middle ? call<Out, Low, middle>(tag, element) : call<Out, middle, High>(tag, element);
    } else {
      return apply<Out>(get_function<Low>(), element);
    }
  }

  template <unsigned Index>
  __host__ __device__ const auto& get_function() const {
    if constexpr (Index == 0) {
      return first;
    } else {
      return rest.template get_function<Index - 1>();
    }
  }
};

template <class First, class... Rest>
function_list<First, Rest...> make_function_list(const First& first, const Rest&... rest) {
  if constexpr (sizeof...(Rest) > 0) {
    return {first, make_function_list(rest...)};
  } else {
    return {first, {}};
  }
}

/// Returns `count` for any tag outside [0, count). Negative tags convert to large unsigned values.
template <class Tag>
__host__ __device__ unsigned clamp_tag(Tag tag, unsigned count) {
  return static_cast<std::uint64_t>(tag) < count ? static_cast<unsigned>(tag) : count;
}

/// A flag in pinned memory that kernels set when a tag is out of range.
inline volatile unsigned* get_invalid_tag_flag() {
  thread_local unsigned* flag = nullptr;
  thread_local std::uint64_t generation = 0;
  if (flag == nullptr || generation != gridfit_generation_v1()) {
    static std::mutex mutex;
    static auto* const buffer = new pinned_buffer(sizeof(unsigned));
    const std::lock_guard lock(mutex);
    flag = reinterpret_cast<unsigned*>(buffer->get());
    generation = gridfit_generation_v1();
  }
  return flag;
}

template <class Functions, class Tag, class Out, class In>
struct dispatch_job {
  Functions functions;
  const Tag* tags;
  Out* out;
  const In* in;
  std::size_t count;
  volatile unsigned* invalid_tag_flag;

  struct tagged_element {
    In element;
    unsigned tag;
  };
  __device__ tagged_element load(std::size_t i) const {
    return {in[i], clamp_tag(tags[i], Functions::count)};
  }
  __device__ void compute_and_store(std::size_t i, const tagged_element& item) const {
    if (item.tag == Functions::count) {
      *invalid_tag_flag = 1;
      return;
    }
    out[i] = functions.template call<Out>(item.tag, item.element);
  }
  __device__ void process_element(std::size_t i) const { compute_and_store(i, load(i)); }
};

}  // namespace gridfit::detail
