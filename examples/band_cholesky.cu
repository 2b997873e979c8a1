// band_cholesky [N [BANDWIDTH...]]: checks the factorisation against LAPACK's dpbtrf, and times both. The
// environment variable LAPACK may name the library.
#include <dlfcn.h>

#include <chrono>
#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <vector>

#include "band_cholesky.cuh"

using Matrix = std::vector<double>;
using Dpbtrf = void (*)(const char*, const int*, const int*, double*, const int*, int*, size_t);

/// A common hand-written launch: at most 112 blocks of 128 threads for any size.
const auto launch_with_fixed_cap = [](auto kernel, gridfit::extent size, auto... arguments) {
  if (size.x == 0) return;
  const unsigned grid_x = std::min<unsigned>(112, (size.x + 127) / 128);
  kernel<<<dim3(grid_x, std::min<unsigned>(112 / grid_x, size.y)), 128>>>(arguments...);
};

Dpbtrf find_dpbtrf() {
  void* library = dlopen(getenv("LAPACK") != nullptr ? getenv("LAPACK") : "liblapack.so.3", RTLD_NOW);
  void* function = library != nullptr ? dlsym(library, "dpbtrf_") : nullptr;
  return reinterpret_cast<Dpbtrf>(
      function != nullptr || library == nullptr ? function : dlsym(library, "scipy_dpbtrf_"));
}

template <class Action>
double measure_milliseconds(Action action) {
  const auto start = std::chrono::steady_clock::now();
  action();
  return std::chrono::duration<double, std::milli>(std::chrono::steady_clock::now() - start).count();
}

/// Diagonally dominant, so positive definite.
Matrix make_matrix(int n, int bandwidth) {
  Matrix band(size_t(n) * (bandwidth + 1));
  for (size_t i = 0; i < band.size(); ++i)
    band[i] = i % (bandwidth + 1) == 0 ? 2 * bandwidth + 1 : (i * 2654435761u % 2001) / 1000. - 1;
  return band;
}

/// Returns the time in milliseconds, excluding the transfers of `band`.
template <class Launcher>
double factorise_on_gpu(Matrix& band, int n, int bandwidth, int& failed_at, Launcher launch_step) {
  double* device;
  int* flag;
  if (cudaMalloc(&device, band.size() * sizeof(double)) != cudaSuccess ||
      cudaMalloc(&flag, sizeof(int)) != cudaSuccess)
    exit(1);
  cudaMemcpy(device, band.data(), band.size() * sizeof(double), cudaMemcpyHostToDevice);
  cudaMemset(flag, 0, sizeof(int));
  const double time = measure_milliseconds([&] {
    factorise(device, n, bandwidth, flag, launch_step);
    if (cudaMemcpy(&failed_at, flag, sizeof(int), cudaMemcpyDeviceToHost) != cudaSuccess) exit(1);
  });
  cudaMemcpy(band.data(), device, band.size() * sizeof(double), cudaMemcpyDeviceToHost);
  cudaFree(device);
  cudaFree(flag);
  return time;
}

int main(int argc, char** argv) {
  const int n = argc > 1 ? atoi(argv[1]) : 20000;
  std::vector<int> bandwidths{32, 128, 512, 1024, 2048};
  if (argc > 2) bandwidths.clear();
  for (int i = 2; i < argc; ++i) bandwidths.push_back(atoi(argv[i]));

  int failed_at = 0;
  Matrix indefinite = make_matrix(50, 4);
  indefinite[20 * 5] = -1;
  factorise_on_gpu(indefinite, 50, 4, failed_at, launch_with_gridfit);
  printf("With a negative diagonal element, the leading minor of order %d is not positive definite.\n",
         failed_at);

  const Dpbtrf dpbtrf = find_dpbtrf();
  if (dpbtrf == nullptr) printf("No LAPACK was found, so there is nothing to compare with.\n");
  printf(
      "| bandwidth | gridfit::launch, ms | 112 blocks of 128, ms | dpbtrf, ms | largest difference "
      "|\n|--:|--:|--:|--:|--:|\n");
  for (const int bandwidth : bandwidths) {
    Matrix planned = make_matrix(n, bandwidth), capped = planned, reference = planned;
    const double time = factorise_on_gpu(planned, n, bandwidth, failed_at, launch_with_gridfit);
    const double capped_time = factorise_on_gpu(capped, n, bandwidth, failed_at, launch_with_fixed_cap);
    const int stride = bandwidth + 1;
    const double lapack_time = dpbtrf == nullptr ? NAN : measure_milliseconds([&] {
      dpbtrf("L", &n, &bandwidth, reference.data(), &stride, &failed_at, 1);
    });
    double difference = 0;
    for (size_t i = 0; dpbtrf != nullptr && i < planned.size(); ++i) {
      if (const double error = fabs(planned[i] - reference[i]); !(error <= difference)) difference = error;
    }
    printf("| %d | %.0f | %.0f | %.0f | %.0e |\n", bandwidth, time, capped_time, lapack_time,
           dpbtrf != nullptr ? difference : NAN);
    if (failed_at != 0 || planned != capped || !(difference < 1e-10)) return 1;
  }
}
