// Pipelines pageable host data through the GPU. Each thread copies a box to its own pinned buffer, launches
// on it and copies the result back, so the three stages overlap across threads.
#pragma once

#include <exception>
#include <gridfit/detail/cpu_loops.cuh>
#include <tuple>

namespace gridfit::detail {

/// A reusable pinned allocation, which is reallocated after a device reset.
class pinned_buffer {
 public:
  explicit pinned_buffer(std::size_t bytes) : bytes_(bytes) {}
  pinned_buffer(const pinned_buffer&) = delete;
  pinned_buffer& operator=(const pinned_buffer&) = delete;
  ~pinned_buffer() {
    if (is_current()) cudaFreeHost(data_);
  }

  /// The memory is zero-initialised. Safe to call during stream capture.
  char* get() {
    if (is_current()) return data_;
    cudaStreamCaptureMode mode = cudaStreamCaptureModeRelaxed;
    check_cuda(cudaThreadExchangeStreamCaptureMode(&mode));
    const cudaError_t status = cudaHostAlloc(reinterpret_cast<void**>(&data_), bytes_, cudaHostAllocPortable);
    cudaThreadExchangeStreamCaptureMode(&mode);
    check_cuda(status);
    generation_ = gridfit_generation_v1();
    return static_cast<char*>(std::memset(data_, 0, bytes_));
  }

 private:
  bool is_current() const { return data_ != nullptr && generation_ == gridfit_generation_v1(); }

  std::size_t bytes_;
  char* data_ = nullptr;
  std::uint64_t generation_ = 0;
};

inline constexpr std::size_t staging_bytes = 2 << 20;

inline char* get_staging_buffer() {
  thread_local pinned_buffer buffer(staging_bytes);
  return buffer.get();
}

template <class T>
void copy_box(const box& subrange, view<T> destination, view<const T> from) {
  if (subrange.get_element_count() == subrange.size[0] && destination.stride[0] == 1 && from.stride[0] == 1)
    return void(std::memcpy(destination.data, from.data, subrange.get_element_count() * sizeof(T)));
  map_box(subrange, [](const T& element) { return element; }, destination, from);
}

/// Calls `on_gpu(stream, size, out, in...)` for each box and synchronises. `keeps_output` also stages the old
/// output, for an `on_gpu` that may skip elements.
template <class OnGpu, class Out, class... In>
void run_staged(cudaStream_t stream, const operand* operands, bool keeps_output, const OnGpu& on_gpu,
                view<Out> out, view<const In>... in) {
  constexpr std::size_t alignment = 256;
  constexpr std::size_t box_capacity =
      (staging_bytes - alignment * (1 + sizeof...(In))) / (sizeof(Out) + ... + sizeof(In));
  static_assert(box_capacity > 0,
                "gridfit: one element of each operand must fit in the 2 MiB staging buffer");
  // Aim for 16 boxes, but at least 1/8 of the buffer each, so that launch overhead stays small.
  const std::uint64_t (&size)[3] = operands[0].size;
  const std::uint64_t target_box_size = alignment * ceil_div(size[0] * size[1] * size[2], 16 * alignment);
  const box_partition subranges = box_partition::with_max_elements(
      size, std::clamp<std::uint64_t>(target_box_size, ceil_div(box_capacity, 8), box_capacity));
  int device = 0;
  check_cuda(cudaGetDevice(&device));
  check_cuda(cudaStreamSynchronize(stream));
  std::exception_ptr failure;

  const auto process_box = [&](const box& subrange) {
    check_cuda(cudaSetDevice(device));
    char* next = get_staging_buffer();
    const operand* next_operand = operands;
    const auto stage_operand = [&](auto full_range, bool is_read) {
      using T = std::remove_const_t<std::remove_pointer_t<decltype(full_range.data)>>;
      const auto source = full_range.get_subview(subrange);
      if ((next_operand++)->location != memory_kind::pageable) return source;
      const auto length = static_cast<std::int64_t>(subrange.size[0]);
      const view<T> copy{reinterpret_cast<T*>(next),
                         {1, length, length * static_cast<std::int64_t>(subrange.size[1])}};
      next += (subrange.get_element_count() * sizeof(T) + alignment - 1) / alignment * alignment;
      if (is_read) copy_box(subrange, copy, source.as_const_view());
      return decltype(full_range){copy.data, {copy.stride[0], copy.stride[1], copy.stride[2]}};
    };
    const std::tuple staged{stage_operand(out, keeps_output), stage_operand(in, true)...};
    std::apply([&](auto... views) { on_gpu(cudaStreamPerThread, subrange.size, views...); }, staged);
    check_cuda(cudaStreamSynchronize(cudaStreamPerThread));
    if (operands[0].location == memory_kind::pageable)
      copy_box(subrange, out.get_subview(subrange), std::get<0>(staged).as_const_view());
  };
  GRIDFIT_OMP(omp parallel for schedule(static, 1) if (subranges.get_box_count() > 1))
  for (std::uint64_t i = 0; i < subranges.get_box_count(); ++i) {
    try {
      process_box(subranges[i]);
    } catch (...) {
      GRIDFIT_OMP(omp critical)
      failure = std::current_exception();
    }
  }
  if (failure) std::rethrow_exception(failure);
}

}  // namespace gridfit::detail
