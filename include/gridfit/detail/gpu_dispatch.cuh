// dispatch on the GPU: selects between a plain switch and grouping by tag.
#pragma once

#include <gridfit/detail/gpu_loops.cuh>
#include <gridfit/detail/gpu_timer.cuh>
#include <gridfit/detail/grouping.cuh>

namespace gridfit::detail {

/// Uses one thread in 2^`shift`. With a `shift` of 5, each element has its own warp and nothing diverges.
template <class Job>
__global__ void dispatch_directly(Job job, unsigned shift) {
  const std::size_t thread = std::size_t{blockIdx.x} * blockDim.x + threadIdx.x;
  if (thread >> shift << shift == thread && thread >> shift < job.count) job.process_element(thread >> shift);
}

/// For large inputs, which are latency-bound: each thread issues four loads before it uses any.
template <class Job>
__global__ void dispatch_in_fours(Job job) {
  const std::size_t first = std::size_t{blockIdx.x} * blockDim.x * 4 + threadIdx.x;
  if (first >= job.count) return;
  const auto load = [&](unsigned i) {
    return job.load(first + i * blockDim.x < job.count ? first + i * blockDim.x : first);
  };
  auto a = load(0), b = load(1), c = load(2), d = load(3);
#pragma unroll 1
  for (std::size_t i = first; i < min(job.count, first + 4 * blockDim.x);
       i += blockDim.x, a = b, b = c, c = d)
    job.compute_and_store(i, a);
}

template <class Functions, class Tag, class Out, class In>
void dispatch_on_gpu(cudaStream_t stream, std::size_t count, const Functions& functions, const Tag* tags,
                     Out* out, const In* in) {
  using job_type = dispatch_job<Functions, Tag, Out, In>;
  const job_type job{functions, tags, out, in, count, get_invalid_tag_flag()};
  const auto launch_switch = [&](unsigned shift) {
    if (count >= 4 * saturating_thread_count)
      return launch(dispatch_in_fours<job_type>, ceil_div(count, 4), stream, job);
    launch(dispatch_directly<job_type>, count << shift, stream, job, shift);
  };
  constexpr std::size_t warp_per_element_limit = 2048;

  if constexpr (grouping<Out, In>::get_shared_bytes(grouping_threads, Functions::count) > max_shared_bytes ||
                Functions::count >= 256) {
    launch_switch(count <= warp_per_element_limit ? 5 : 0);
  } else {
    if (count <= warp_per_element_limit) return launch_switch(5);
    // Grouping has bounded overhead, but a divergent switch can be 100 times slower. So the switch is tried
    // only where that overhead is significant, and is disabled once it has been twice as slow.
    static adaptive_selector selector(256);
    if (selector.is_alternative_disabled()) return launch_grouped(stream, job);
    static gpu_timer timer;
    const adaptive_selector::decision next =
        selector.select_implementation(count, 0, 30e-6 + 20e-12 * static_cast<double>(count));
    timer.run_timed(selector, count, next, stream,
                    [&] { next.implementation_index == 0 ? launch_grouped(stream, job) : launch_switch(0); });
  }
}

}  // namespace gridfit::detail
