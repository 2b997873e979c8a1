// Grid-stride loops, atomics, and kernels with one thread per row.
#include "case.cuh"

namespace {

__global__ void scale(int n, double factor, double* a) {
  for (int i = global_x(); i < n; i += gridDim.x * blockDim.x) a[i] *= factor;
}

__global__ void sines(int n, const float* x, float* y) {
  for (int i = global_x(); i < n; i += gridDim.x * blockDim.x) y[i] = sinf(x[i]) * expf(x[i]);
}

__global__ void histogram(int n, const int* x, int* bins) {
  for (int i = global_x(); i < n; i += gridDim.x * blockDim.x) atomicAdd(bins + x[i], 1);
}

__global__ void total(int n, const float* x, float* out) {
  float sum = 0;
  for (int i = global_x(); i < n; i += gridDim.x * blockDim.x) sum += x[i];
  atomicAdd(out, sum);
}

__global__ void matvec(int n, const float* a, const float* x, float* y) {
  int row = global_x();
  if (row >= n) return;
  float sum = 0;
  for (int column = 0; column < n; ++column) sum += a[row * n + column] * x[column];
  y[row] = sum;
}

__global__ void matvec_t(int n, const float* a, const float* x, float* y) {
  int column = global_x();
  if (column >= n) return;
  float sum = 0;
  for (int row = 0; row < n; ++row) sum += a[row * n + column] * x[row];
  y[column] = sum;
}

__global__ void nbody(int n, const float4* bodies, float4* forces) {
  int i = global_x();
  if (i >= n) return;
  float4 me = bodies[i], force{};
  for (int j = 0; j < n; ++j) {
    float4 other = bodies[j];
    float dx = other.x - me.x, dy = other.y - me.y, dz = other.z - me.z;
    float r = rsqrtf(dx * dx + dy * dy + dz * dz + 1e-3f), pull = other.w * r * r * r;
    force.x += dx * pull;
    force.y += dy * pull;
    force.z += dz * pull;
  }
  forces[i] = force;
}

__global__ void spmv(int n, int k, const int* columns, const float* values, const float* x, float* y) {
  int row = global_x();
  if (row >= n) return;
  float sum = 0;
  for (int j = row * k; j < (row + 1) * k; ++j) sum += values[j] * x[columns[j]];
  y[row] = sum;
}

__global__ void row_softmax(int n, int k, const float* x, float* y) {
  int row = global_x();
  if (row >= n) return;
  float most = -1e30f, sum = 0;
  for (int j = 0; j < k; ++j) most = fmaxf(most, x[row * k + j]);
  for (int j = 0; j < k; ++j) sum += expf(x[row * k + j] - most);
  for (int j = 0; j < k; ++j) y[row * k + j] = expf(x[row * k + j] - most) / sum;
}

Launch run_scale(DeviceArrays& a, int n) {
  return make_launch(scale, n, n, 1.0000001, a.make_doubles(n)).grid_stride();
}
Launch run_sines(DeviceArrays& a, int n) {
  return make_launch(sines, n, n, a.make_floats(n), a.make_floats(n)).grid_stride();
}

Launch run_nbody(DeviceArrays& a, int n) {
  return make_launch(nbody, n, n, reinterpret_cast<float4*>(a.make_floats(4 * n)),
                     reinterpret_cast<float4*>(a.make_floats(4 * n)));
}

/// Zeros and ones, so that the sum is exact in any order and the outputs can be compared.
Launch run_total(DeviceArrays& a, int n) {
  std::vector<float> values(n);
  for (int i = 0; i < n; ++i) values[i] = i * 2654435761u >> 31;
  return make_launch(total, n, n, static_cast<float*>(a.copy(values.data(), 4 * n)), a.make_floats(1, 0, 0))
      .grid_stride();
}

}  // namespace

std::vector<Case> get_more_cases() {
  constexpr int k1 = 1 << 20, k16 = 1 << 24, k64 = 1 << 26;
  return {
      {"more", "scale_1M", [](DeviceArrays& a) { return run_scale(a, k1); }},
      {"more", "scale", [](DeviceArrays& a) { return run_scale(a, k64); }},
      {"more", "sines_1M", [](DeviceArrays& a) { return run_sines(a, k1); }},
      {"more", "sines", [](DeviceArrays& a) { return run_sines(a, k64); }},
      {"more", "histogram",
       [](DeviceArrays& a) {
         return make_launch(histogram, k16, k16, a.make_ints(k16, 1 << 16), a.make_ints(1 << 16, 2))
             .grid_stride();
       }},
      {"more", "total", [](DeviceArrays& a) { return run_total(a, 4 * k1); }},
      {"more", "matvec",
       [](DeviceArrays& a) {
         return make_launch(matvec, 4096, 4096, a.make_floats(k16), a.make_floats(4096), a.make_floats(4096));
       }},
      {"more", "matvec_t",
       [](DeviceArrays& a) {
         return make_launch(matvec_t, 4096, 4096, a.make_floats(k16), a.make_floats(4096),
                            a.make_floats(4096));
       }},
      {"more", "nbody_8k", [](DeviceArrays& a) { return run_nbody(a, 8192); }},
      {"more", "nbody_50k", [](DeviceArrays& a) { return run_nbody(a, 50000); }},
      {"more", "spmv",
       [](DeviceArrays& a) {
         return make_launch(spmv, k1, k1, 32, a.make_ints(32 * k1, 1 << 16), a.make_floats(32 * k1),
                            a.make_floats(1 << 16), a.make_floats(k1));
       }},
      {"more", "row_softmax",
       [](DeviceArrays& a) {
         return make_launch(row_softmax, 16384, 16384, 512, a.make_floats(8 * k1), a.make_floats(8 * k1));
       }},
  };
}
