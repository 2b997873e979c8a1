#pragma once

#include <cuda_runtime_api.h>

#include <gridfit/plan.hpp>

namespace gridfit {

/// A CUDA call failed.
class cuda_error : public launch_error {
 public:
  cuda_error(cudaError_t status, const char* message) : launch_error(message), status_(status) {}

  [[nodiscard]] cudaError_t status() const noexcept { return status_; }

 private:
  cudaError_t status_;
};

namespace detail {

struct kernel_ref {
  const void* address;
  /// Looks up the kernel in the current context, through the caller's copy of the CUDA runtime.
  const char* (*resolve)(const void* address, cudaFunction_t* function);
  /// 32 if no kernel parameter can hold a 64-bit size, otherwise 64.
  std::uint64_t index_bits;
};

// Each returns null, or an error message that is valid until this thread's next call. None throws.
extern "C" {
__attribute__((visibility("default"))) const char* gridfit_plan_v1(const kernel_ref* kernel,
                                                                   const extent* size,
                                                                   const options* launch_options,
                                                                   cudaStream_t stream, bool launches,
                                                                   plan* result);
__attribute__((visibility("default"))) const char* gridfit_plan_offline_v1(const gpu_name* gpu,
                                                                           const kernel_resources* kernel,
                                                                           const extent* size,
                                                                           const options* launch_options,
                                                                           plan* result);
__attribute__((visibility("default"))) const char* gridfit_prepare_v1(const kernel_ref* kernel,
                                                                      const plan* launch,
                                                                      cudaStream_t stream);
}

inline void throw_if_invalid(const char* message) {
  if (message != nullptr) throw invalid_launch_error(message);
}

inline void check_cuda(cudaError_t status) {
  if (status != cudaSuccess) throw cuda_error(status, cudaGetErrorString(status));
}

/// The library returns only a message, so repeat the kernel lookup to recover the status of a CUDA failure.
inline void throw_if_failed(const kernel_ref& kernel, const char* message) {
  if (message == nullptr) return;
  cudaFunction_t function = nullptr;
  const cudaError_t status = cudaGetFuncBySymbol(&function, kernel.address);
  if (status != cudaSuccess) throw cuda_error(status, message);
  throw invalid_launch_error(message);
}

inline const char* resolve_kernel(const void* address, cudaFunction_t* function) {
  const cudaError_t status = cudaGetFuncBySymbol(function, address);
  return status == cudaSuccess ? nullptr : cudaGetErrorString(status);
}

template <class... Parameters>
kernel_ref make_kernel_ref(void (*kernel)(Parameters...)) {
  constexpr bool has_int = ((std::is_integral_v<Parameters> && sizeof(Parameters) == 4) || ...);
  constexpr bool has_wide =
      ((std::is_class_v<Parameters> || (std::is_integral_v<Parameters> && sizeof(Parameters) == 8)) || ...);
  return {reinterpret_cast<const void*>(kernel), &resolve_kernel, has_int && !has_wide ? 32U : 64U};
}

/// Unlike std::to_string, this also compiles for `__int128`.
template <class Integer>
std::string format_integer(Integer value) {
  if constexpr (sizeof(Integer) > sizeof(long long)) {
    return std::to_string(static_cast<long double>(value));
  } else {
    return std::to_string(value);
  }
}

/// Converts implicitly, but throws if narrowing changes an integer's value.
template <class Parameter, class Argument>
Parameter convert_argument(Argument&& argument) {
  using Decayed = std::decay_t<Argument>;
  if constexpr (std::is_integral_v<Parameter> && std::is_integral_v<Decayed> &&
                sizeof(Parameter) < sizeof(Decayed) && !std::is_same_v<Parameter, bool>) {
    if (static_cast<Decayed>(static_cast<Parameter>(argument)) != argument) {
      throw invalid_launch_error("gridfit::launch: the argument " + format_integer<Decayed>(argument) +
                                 " does not fit in a " + std::to_string(8 * sizeof(Parameter)) +
                                 "-bit kernel parameter; use a wider parameter type");
    }
  }
  return static_cast<Parameter>(static_cast<Argument&&>(argument));
}

template <class... Values>
void launch_kernel(const void* kernel, const plan& launch_plan, cudaStream_t stream, Values... values) {
  void* arguments[] = {const_cast<void*>(static_cast<const volatile void*>(__builtin_addressof(values)))...,
                       nullptr};
  const cudaError_t status = launch_plan.cooperative
                                 ? cudaLaunchCooperativeKernel(kernel, launch_plan.grid, launch_plan.block,
                                                               arguments, launch_plan.shared_bytes, stream)
                                 : cudaLaunchKernel(kernel, launch_plan.grid, launch_plan.block, arguments,
                                                    launch_plan.shared_bytes, stream);
  if (status == cudaSuccess) return;
  cudaGetLastError();  // clears the error, which the exception reports
  detail::check_cuda(status);
}

template <class... Parameters, class... Arguments>
void check_and_launch(void (*kernel)(Parameters...), const plan& launch_plan, cudaStream_t stream,
                      Arguments&&... arguments) {
  static_assert(sizeof...(Parameters) == sizeof...(Arguments),
                "gridfit::launch: the number of arguments is not the number of the kernel's parameters");
  if constexpr (sizeof...(Parameters) == sizeof...(Arguments)) {
    constexpr bool is_convertible = (std::is_convertible_v<Arguments, Parameters> && ...);
    static_assert(is_convertible,
                  "gridfit::launch: an argument cannot be converted to the kernel's parameter");
    if constexpr (is_convertible) {
      if (!launch_plan.empty())
        launch_kernel(reinterpret_cast<const void*>(kernel), launch_plan, stream,
                      convert_argument<Parameters>(static_cast<Arguments&&>(arguments))...);
    }
  }
}

inline constexpr options default_options{};

}  // namespace detail

/// A `cudaStream_t`, or a wrapper whose `get()` returns one, such as `cuda::stream_ref`.
class stream_arg {
 public:
  stream_arg(cudaStream_t stream) : stream_(stream) {}
  template <class Stream, class = std::enable_if_t<
                              std::is_same_v<decltype(std::declval<const Stream&>().get()), cudaStream_t>>>
  stream_arg(const Stream& stream) : stream_(stream.get()) {}

  [[nodiscard]] cudaStream_t get() const { return stream_; }

 private:
  cudaStream_t stream_;
};

/// The plan that `launch` would use on the current GPU. Throws invalid_launch_error or cuda_error.
template <class... Parameters>
[[nodiscard]] plan plan_for(void (*kernel)(Parameters...), extent size,
                            const options& launch_options = detail::default_options) {
  const detail::kernel_ref reference = detail::make_kernel_ref(kernel);
  plan result;
  detail::throw_if_failed(
      reference, detail::gridfit_plan_v1(&reference, &size, &launch_options, nullptr, false, &result));
  return result;
}

/// The untuned plan for a named GPU. Needs no GPU or driver. Throws invalid_launch_error.
[[nodiscard]] inline plan plan_for(gpu_name gpu, kernel_resources kernel, extent size,
                                   const options& launch_options = detail::default_options) {
  plan result;
  detail::throw_if_invalid(detail::gridfit_plan_offline_v1(&gpu, &kernel, &size, &launch_options, &result));
  return result;
}

/// Launches `kernel` over `size` elements. It is asynchronous, thread-safe and can be captured into a graph.
/// An empty extent launches nothing. Throws invalid_launch_error or cuda_error.
template <class... Parameters, class... Arguments>
void launch(void (*kernel)(Parameters...), extent size, const options& launch_options, stream_arg stream,
            Arguments&&... arguments) {
  const detail::kernel_ref reference = detail::make_kernel_ref(kernel);
  plan result;
  detail::throw_if_failed(
      reference, detail::gridfit_plan_v1(&reference, &size, &launch_options, stream.get(), true, &result));
  detail::check_and_launch(kernel, result, stream.get(), static_cast<Arguments&&>(arguments)...);
}

/// For a kernel with one bounds-checked thread per element.
template <class... Parameters, class... Arguments>
void launch(void (*kernel)(Parameters...), extent size, stream_arg stream, Arguments&&... arguments) {
  launch(kernel, size, detail::default_options, stream, static_cast<Arguments&&>(arguments)...);
}

/// Validates `launch_plan`, opts in to its dynamic shared memory, and launches it.
template <class Plan, class... Parameters, class... Arguments,
          class = std::enable_if_t<std::is_same_v<Plan, plan>>>
void launch(void (*kernel)(Parameters...), const Plan& launch_plan, stream_arg stream,
            Arguments&&... arguments) {
  const detail::kernel_ref reference = detail::make_kernel_ref(kernel);
  if (!launch_plan.empty())
    detail::throw_if_failed(reference, detail::gridfit_prepare_v1(&reference, &launch_plan, stream.get()));
  detail::check_and_launch(kernel, launch_plan, stream.get(), static_cast<Arguments&&>(arguments)...);
}

}  // namespace gridfit
