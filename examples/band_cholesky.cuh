// Cholesky factorisation of a symmetric band matrix in LAPACK's lower band storage: A(j + i, j) is at
// band[j * (bandwidth + 1) + i].
#pragma once

#include <algorithm>
#include <gridfit/gridfit.hpp>

// A grid-stride loop, so that any launch configuration covers the range.
#define FOR_EACH(i, axis, count) \
  for (int i = blockIdx.axis * blockDim.axis + threadIdx.axis; i < (count); i += gridDim.axis * blockDim.axis)

/// Scales the column by the pivot's reciprocal square root. Every block reads the pivot, so overwriting it
/// here would be a data race; `update_triangle` does that.
__global__ void scale_column(double* column, int subdiagonal_count) {
  const double factor = rsqrt(column[0]);
  FOR_EACH(i, x, subdiagonal_count) column[1 + i] *= factor;
}

/// Subtracts the column's outer product from the trailing triangle. Only thread 0 accesses the pivot.
__global__ void update_triangle(double* column, int subdiagonal_count, int stride, int order,
                                int* failed_at) {
  FOR_EACH(k, y, max(subdiagonal_count, 1)) FOR_EACH(i, x, max(subdiagonal_count, 1)) {
    if (i + k < subdiagonal_count) column[(k + 1) * stride + i] -= column[1 + k + i] * column[1 + k];
    if (i + k > 0) continue;
    if (!(column[0] > 0) && *failed_at == 0) *failed_at = order;
    column[0] = sqrt(column[0]);
  }
}

/// Like `dpbtrf`, sets `*failed_at`, initially 0, to the order of the first leading minor that is not
/// positive definite. `launch_step` launches each kernel.
template <class Launcher>
void factorise(double* band, int n, int bandwidth, int* failed_at, Launcher launch_step) {
  for (int j = 0; j < n; ++j) {
    double* column = band + size_t(j) * (bandwidth + 1);
    const int subdiagonal_count = std::min(bandwidth, n - 1 - j);
    launch_step(scale_column, gridfit::extent{subdiagonal_count}, column, subdiagonal_count);
    launch_step(update_triangle,
                gridfit::extent{std::max(subdiagonal_count, 1), std::max(subdiagonal_count, 1)}, column,
                subdiagonal_count, bandwidth + 1, j + 1, failed_at);
  }
}

const auto launch_with_gridfit = [](auto kernel, gridfit::extent size, auto... arguments) {
  gridfit::launch(kernel, size, cudaStreamLegacy, arguments...);
};
