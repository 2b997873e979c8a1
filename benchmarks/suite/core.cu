// Ten basic kernels: streaming, stencils, matrix operations and one that is compute-bound.
#include "case.cuh"

namespace {

__global__ void saxpy(int n, float a, const float* x, float* y) {
  int i = global_x();
  if (i < n) y[i] = a * x[i] + y[i];
}

__global__ void brighten(int n, const uint8_t* x, uint8_t* y) {
  int i = global_x();
  if (i < n) y[i] = min(255, x[i] + 7);
}

__global__ void jacobi(int w, int h, const float* a, float* b) {
  int x = global_x(), y = global_y();
  if (x < 1 || y < 1 || x >= w - 1 || y >= h - 1) return;
  int i = y * w + x;
  b[i] = .25f * (a[i - 1] + a[i + 1] + a[i - w] + a[i + w]);
}

__global__ void add_xy(int w, int h, const float* a, const float* b, float* c) {
  int x = global_x(), y = global_y();
  if (x < w && y < h) c[x * h + y] = a[x * h + y] + b[x * h + y];
}

__global__ void transpose(int w, int h, const float* a, float* b) {
  int x = global_x(), y = global_y();
  if (x < w && y < h) b[x * h + y] = a[y * w + x];
}

__global__ void blur(int w, int h, const uint8_t* a, uint8_t* b) {
  int x = global_x(), y = global_y();
  if (x < 2 || y < 2 || x >= w - 2 || y >= h - 2) return;
  int sum = 0;
  for (int j = -2; j <= 2; ++j)
    for (int i = -2; i <= 2; ++i) sum += a[(y + j) * w + x + i];
  b[y * w + x] = sum / 25;
}

__global__ void matmul(int n, const float* a, const float* b, float* c) {
  int x = global_x(), y = global_y();
  if (x >= n || y >= n) return;
  float sum = 0;
  for (int k = 0; k < n; ++k) sum += a[y * n + k] * b[k * n + x];
  c[y * n + x] = sum;
}

__global__ void syrk(int n, const float* a, float* c) {
  int x = global_x(), y = global_y();
  if (x >= n || y >= n) return;
  float sum = 0;
  for (int k = 0; k < n; ++k) sum += a[y * n + k] * a[x * n + k];
  c[y * n + x] = sum;
}

__global__ void heat3(int n, const float* a, float* b) {
  int x = global_x(), y = global_y(), z = global_z();
  if (x < 1 || y < 1 || z < 1 || x >= n - 1 || y >= n - 1 || z >= n - 1) return;
  int i = (z * n + y) * n + x;
  b[i] = a[i] + .1f * (a[i - 1] + a[i + 1] + a[i - n] + a[i + n] + a[i - n * n] + a[i + n * n] - 6 * a[i]);
}

__global__ void mandel(int w, int h, int* out) {
  int x = global_x(), y = global_y();
  if (x >= w || y >= h) return;
  float cr = 3.f * x / w - 2, ci = 2.f * y / h - 1, r = 0, i = 0;
  int k = 0;
  for (; k < 512 && r * r + i * i < 4; ++k) {
    float t = r * r - i * i + cr;
    i = 2 * r * i + ci;
    r = t;
  }
  out[y * w + x] = k;
}

Launch run_saxpy(DeviceArrays& a, int n) {
  return make_launch(saxpy, n, n, 1e-6f, a.make_floats(n), a.make_floats(n));
}
Launch run_brighten(DeviceArrays& a, int n) {
  return make_launch(brighten, n, n, a.make_bytes(n), a.make_bytes(n));
}
Launch run_jacobi(DeviceArrays& a, int w, int h) {
  return make_launch(jacobi, dim3(w, h), w, h, a.make_floats(w * h), a.make_floats(w * h));
}

}  // namespace

std::vector<Case> get_core_cases() {
  constexpr int k1 = 1 << 20, k16 = 1 << 24, k64 = 1 << 26, kFrame = 3840 * 2160, kCube = 384 * 384 * 384;
  return {
      {"core", "saxpy", [](DeviceArrays& a) { return run_saxpy(a, k64); }},
      {"core", "brighten", [](DeviceArrays& a) { return run_brighten(a, k64); }},
      {"core", "jacobi", [](DeviceArrays& a) { return run_jacobi(a, 8192, 8192); }},
      {"core", "add_xy",
       [](DeviceArrays& a) {
         return make_launch(add_xy, dim3(4096, 4096), 4096, 4096, a.make_floats(k16), a.make_floats(k16),
                            a.make_floats(k16));
       }},
      {"core", "transpose",
       [](DeviceArrays& a) {
         return make_launch(transpose, dim3(8192, 8192), 8192, 8192, a.make_floats(k64), a.make_floats(k64));
       }},
      {"core", "blur",
       [](DeviceArrays& a) {
         return make_launch(blur, dim3(3840, 2160), 3840, 2160, a.make_bytes(kFrame), a.make_bytes(kFrame));
       }},
      {"core", "matmul",
       [](DeviceArrays& a) {
         return make_launch(matmul, dim3(1024, 1024), 1024, a.make_floats(k1), a.make_floats(k1),
                            a.make_floats(k1));
       }},
      {"core", "syrk",
       [](DeviceArrays& a) {
         return make_launch(syrk, dim3(1024, 1024), 1024, a.make_floats(k1), a.make_floats(k1));
       }},
      {"core", "heat3",
       [](DeviceArrays& a) {
         return make_launch(heat3, dim3(384, 384, 384), 384, a.make_floats(kCube), a.make_floats(kCube));
       }},
      {"core", "mandel",
       [](DeviceArrays& a) {
         return make_launch(mandel, dim3(3840, 2160), 3840, 2160, a.make_ints(kFrame, 2));
       }},
      {"extremes", "saxpy_300", [](DeviceArrays& a) { return run_saxpy(a, 300); }},
      {"extremes", "saxpy_1GiB", [](DeviceArrays& a) { return run_saxpy(a, 4 * k64); }},
      {"extremes", "jacobi_20x15", [](DeviceArrays& a) { return run_jacobi(a, 20, 15); }},
      {"extremes", "jacobi_1GiB", [](DeviceArrays& a) { return run_jacobi(a, 16384, 16384); }},
      {"more", "saxpy_1M", [](DeviceArrays& a) { return run_saxpy(a, k1); }},
      {"more", "brighten_1M", [](DeviceArrays& a) { return run_brighten(a, k1); }},
      {"more", "jacobi_1080p", [](DeviceArrays& a) { return run_jacobi(a, 1920, 1080); }},
      {"more", "jacobi_narrow", [](DeviceArrays& a) { return run_jacobi(a, 10, 60000); }},
  };
}
