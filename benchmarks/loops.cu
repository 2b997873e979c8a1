// loops [flat|strided|dispatch|host]: compares for_each, map and dispatch with CUB, Thrust and
// OpenMP. The output is Markdown.
#include <thrust/execution_policy.h>
#include <thrust/transform.h>

#include <cub/device/device_for.cuh>
#include <cub/device/device_transform.cuh>
#include <cuda/std/mdspan>
#include <gridfit/crossover.cuh>

namespace cs = cuda::std;
using gridfit::detail::measure_median_microseconds;

const cudaStream_t stream = cudaStreamLegacy;

/// Microseconds per call in a back-to-back batch, which includes host overhead where that dominates.
template <class Call>
double measure_call(Call call, double bytes) {
  const int calls = bytes < 1e8 ? 100 : 5;
  return measure_median_microseconds([&] {
           for (int i = 0; i < calls; ++i) call();
           cudaDeviceSynchronize();
         }) /
         calls;
}

/// Ends a table row with each call's minimum time. Calls are interleaved because the host's speed drifts.
template <class Timer, class... Calls>
void print_interleaved_times(Timer timer, Calls... calls) {
  std::vector<double> best(sizeof...(calls), HUGE_VAL);
  for (int round = 0; round < 5; ++round) {
    double* next = best.data();
    ((*next = std::min(*next, timer(calls)), ++next), ...);
  }
  for (const double time : best) printf(" %.1f |", time);
  printf("\n");
}

struct Add {
  template <class T>
  __host__ __device__ T operator()(T a, T b) const {
    return a + b;
  }
};

struct Fused {
  __host__ __device__ float operator()(float a, float b) const { return sqrtf(expf(a)) * sinf(b); }
};

char *first, *second, *result;

template <class T, class Function>
void benchmark_flat(const char* name, Function function) {
  printf("| %s |", name);
  for (const size_t n : {size_t{300}, size_t{1} << 16, size_t{1} << 20, size_t{1} << 24, size_t{1} << 30}) {
    T *a = reinterpret_cast<T*>(first), *b = reinterpret_cast<T*>(second), *c = reinterpret_cast<T*>(result);
    const double bytes = 3. * n * sizeof(T);
    const auto copyable = cuda::proclaim_copyable_arguments(function);
    double gridfit_us = 1e30, reference_us = 1e30;
    // A minimum falls with the sample count, so `map` is timed once per reference call.
    const auto measure_pair = [&](auto call) {
      reference_us = std::min(reference_us, measure_call(call, bytes));
      gridfit_us = std::min(
          gridfit_us,
          measure_call(
              [&] { gridfit::map(stream, cs::span(c, n), function, cs::span(a, n), cs::span(b, n)); },
              bytes));
    };
    for (int round = 0; round < (n < 1 << 30 ? 3 : 1); ++round) {
      measure_pair([&] { cub::DeviceTransform::Transform(cs::make_tuple(a, b), c, n, function); });
      measure_pair([&] { cub::DeviceTransform::Transform(cs::make_tuple(a, b), c, n, copyable); });
      measure_pair([&] { thrust::transform(thrust::cuda::par_nosync, a, a + n, b, c, copyable); });
    }
    printf(" %.2f |", reference_us / gridfit_us);
    if (n == 1 << 30) printf(" %.0f |\n", bytes / gridfit_us / 1e3);
  }
}

template <class Matrix>
struct AddAt {
  Matrix to, x, y;
  int side;
  __device__ void operator()(int i) const {
    to(i / side, i % side) = x(i / side, i % side) + y(i / side, i % side);
  }
};

template <class T>
void benchmark_strided(const char* type, int side, double copy_rate) {
  T *a = reinterpret_cast<T*>(first), *b = reinterpret_cast<T*>(second), *c = reinterpret_cast<T*>(result);
  const auto make_matrix = [&](T* data, int row_step, int step) {
    return cs::mdspan(
        data, cs::layout_stride::mapping(cs::dextents<size_t, 2>(side, side), cs::array{row_step, step}));
  };
  const auto print_row = [&](const char* name, int arrays, auto to, auto x, auto y) {
    const double bytes = 1. * arrays * side * side * sizeof(T);
    const double gridfit_us = measure_call([&] { gridfit::map(stream, to, Add{}, x, y); }, bytes);
    const double cub =
        measure_call([&] { cub::DeviceFor::Bulk(side * side, AddAt<decltype(to)>{to, x, y, side}); }, bytes);
    printf("| %s, %s, %d | %.0f | %.0f%% | %.2f |\n", name, type, side, bytes / gridfit_us / 1e3,
           100 * bytes / gridfit_us / copy_rate, cub / gridfit_us);
  };
  print_row("a + transposed b", 3, make_matrix(c, side, 1), make_matrix(a, side, 1), make_matrix(b, 1, side));
  print_row("a + row vector", 2, make_matrix(c, side, 1), make_matrix(a, side, 1),
            cs::mdspan(b, cs::layout_stride::mapping(cs::dextents<size_t, 2>(side, side), cs::array{0, 1})));
  print_row("a + column vector", 2, make_matrix(c, side, 1), make_matrix(a, side, 1),
            cs::mdspan(b, cs::layout_stride::mapping(cs::dextents<size_t, 2>(side, side), cs::array{1, 0})));
  print_row("unaligned sub-matrices", 3, make_matrix(c + 1, side + 7, 1), make_matrix(a + 2, side + 5, 1),
            make_matrix(b + 3, side + 2, 1));
}

template <int K, int Rounds>
struct Step {
  __host__ __device__ float operator()(float x) const {
    for (int i = 0; i < Rounds; ++i)
      x = fmaf(x, 0.5f + K * 0.01f, Rounds == 1 ? K : (K % 2 != 0 ? sqrtf(x + K) : 1 / (x + K + 1)));
    return x;
  }
};

template <int Rounds, int... K>
__global__ void plain_switch(const int* tags, float* out, const float* in, int n) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i >= n) return;
  const int tag = tags[i];
  float x = in[i];
  (void)((tag == K && (x = Step<K, Rounds>{}(x), true)) || ...);
  out[i] = x;
}

template <int Rounds, int... K>
void benchmark_dispatch(std::integer_sequence<int, K...>) {
  int *random = reinterpret_cast<int*>(first), *sorted = random + (1 << 24);
  float *in = reinterpret_cast<float*>(second), *out = reinterpret_cast<float*>(result);
  for (const size_t n : {300, 10000, 300000, 1 << 24}) {
    gridfit::for_each(stream, n, [=] __device__(size_t i) {
      const unsigned mixed = (unsigned(i) * 2654435761u ^ unsigned(i) * 2654435761u >> 15) * 0x846CA68Bu;
      random[i] = mixed >> 28, sorted[i] = 16 * i / n, in[i] = 0.5f;
    });
    const auto make_switch_call = [&](const int* tags) {
      return [=] { plain_switch<Rounds, K...><<<(n + 255) / 256, 256>>>(tags, out, in, n); };
    };
    const auto make_dispatch_call = [&](const int* tags) {
      const auto call = [=] {
        gridfit::dispatch(stream, cs::span(tags, n), cs::span(out, n), cs::span(in, n), Step<K, Rounds>{}...);
      };
      for (int warm = 0; warm < 10; ++warm) call(), cudaDeviceSynchronize();
      return call;
    };
    printf("| %s | %zu |", Rounds > 1 ? "costly" : "cheap", n);
    print_interleaved_times([&](auto call) { return measure_call(call, n * Rounds * 12.); },
                            make_dispatch_call(random), make_switch_call(random), make_dispatch_call(sorted),
                            make_switch_call(sorted));
  }
}

template <class Function>
void benchmark_host(const char* name, Function function) {
  for (const size_t n : {300, 10000, 300000, 1 << 22, 1 << 26}) {
    std::vector<float> a(n, 0.5f), b(n, 0.25f), c(n);
    const auto make_map_call = [&](auto where) {
      const auto call = [&, where] { gridfit::map(where, c, function, a, b); };
      for (int warm = 0; warm < 12; ++warm) call();
      return call;
    };
    const auto run_openmp_loop = [&, x = a.data(), y = b.data(), z = c.data()] {
#pragma omp parallel for simd
      for (size_t i = 0; i < n; ++i) z[i] = function(x[i], y[i]);
    };
    const auto run_with_copies = [&] {
      cudaMemcpy(first, a.data(), 4 * n, cudaMemcpyHostToDevice);
      cudaMemcpy(second, b.data(), 4 * n, cudaMemcpyHostToDevice);
      cub::DeviceTransform::Transform(
          cs::make_tuple(reinterpret_cast<float*>(first), reinterpret_cast<float*>(second)),
          reinterpret_cast<float*>(result), n, function);
      cudaMemcpy(c.data(), result, 4 * n, cudaMemcpyDeviceToHost);
    };
    printf("| %s | %zu |", name, n);
    print_interleaved_times([](auto call) { return measure_median_microseconds(call); }, run_openmp_loop,
                            make_map_call(gridfit::cpu), run_with_copies, make_map_call(stream),
                            make_map_call(gridfit::automatic));
  }
}

int main(int argc, char** argv) {
  const auto is_selected = [&](const char* part) {
    return argc == 1 || std::count(argv + 1, argv + argc, std::string(part)) > 0;
  };
  constexpr size_t kBytes = size_t{8} << 30;
  for (char** array : {&first, &second, &result}) {
    if (cudaMalloc(array, kBytes) != cudaSuccess) return 1;
    gridfit::for_each(stream, kBytes / 4, [data = reinterpret_cast<float*>(*array)] __device__(size_t i) {
      data[i] = (i * 2654435761u % 1000003) * 1e-6f;
    });
  }
  const double copy_rate =
      2e9 / measure_call([] { cudaMemcpyAsync(result, first, 1e9, cudaMemcpyDeviceToDevice); }, 2e9);
  printf("A copy moves %.0f GB/s.\n", copy_rate / 1e3);
  if (is_selected("flat")) {
    printf(
        "\n| speed over the faster of CUB and Thrust | 300 | 2^16 | 2^20 | 2^24 | 2^30 | GB/s at 2^30 "
        "|\n|---|--:|--:|--:|--:|--:|--:|\n");
    benchmark_flat<unsigned char>("a + b, 1 byte", Add{});
    benchmark_flat<short>("a + b, 2 bytes", Add{});
    benchmark_flat<float>("a + b, 4 bytes", Add{});
    benchmark_flat<double>("a + b, 8 bytes", Add{});
    benchmark_flat<float>("sqrt(exp(a)) * sin(b)", Fused{});
  }
  if (is_selected("strided")) {
    printf("\n| operands, type, side | GB/s | of a copy | speed over CUB DeviceFor |\n|---|--:|--:|--:|\n");
    for (const int side : {16384, 10001}) benchmark_strided<float>("float", side, copy_rate);
    for (const int side : {32768, 20001}) benchmark_strided<unsigned char>("byte", side, copy_rate);
  }
  if (is_selected("dispatch")) {
    printf(
        "\n| 16 functions | elements | random tags: dispatch, us | switch | sorted tags: dispatch | switch "
        "|\n|---|--:|--:|--:|--:|--:|\n");
    benchmark_dispatch<64>(std::make_integer_sequence<int, 16>{});
    benchmark_dispatch<1>(std::make_integer_sequence<int, 16>{});
  }
  if (is_selected("host")) {
    printf(
        "\n| pageable data | elements | OpenMP loop, us | `cpu` | copy, kernel, copy | stream | `automatic` "
        "|\n|---|--:|--:|--:|--:|--:|--:|\n");
    benchmark_host("a + b", Add{});
    benchmark_host("sqrt(exp(a)) * sin(b)", Fused{});
  }
}
