// Kernels from other domains: structs, templates, constant memory, calls, half
// and double precision, odd sizes.
#include <cuda_fp16.h>

#include "case.cuh"

namespace {

// Dense linear algebra that accumulates through memory.
__global__ void gemm(int rows, int columns, int depth, float alpha, float beta, float* a, float* b,
                     float* c) {
  int j = global_x(), i = global_y();
  if (i < rows && j < columns) {
    c[i * columns + j] *= beta;
    for (int k = 0; k < depth; ++k) c[i * columns + j] += alpha * a[i * depth + k] * b[k * columns + j];
  }
}

// Statistics: one thread for each column.
__global__ void column_mean(int rows, int columns, double* data, double* mean) {
  int j = global_x();
  if (j >= columns) return;
  mean[j] = 0;
  for (int i = 0; i < rows; ++i) mean[j] += data[i * columns + j];
  mean[j] /= rows;
}

// Finance.
__device__ float normal_cdf(float d) {
  float k = 1 / (1 + 0.2316419f * fabsf(d));
  float tail =
      0.39894228f * expf(-0.5f * d * d) *
      (k * (0.31938153f + k * (-0.356563782f + k * (1.781477937f + k * (-1.821255978f + k * 1.330274429f)))));
  return d > 0 ? 1 - tail : tail;
}

__global__ void black_scholes(float* call, float* put, const float* price, const float* strike,
                              const float* years, float rate, float volatility, int n) {
  int i = global_x();
  if (i >= n) return;
  float spread = volatility * sqrtf(years[i]);
  float d1 = (logf(price[i] / strike[i]) + (rate + 0.5f * volatility * volatility) * years[i]) / spread;
  float discounted = strike[i] * expf(-rate * years[i]);
  call[i] = price[i] * normal_cdf(d1) - discounted * normal_cdf(d1 - spread);
  put[i] = discounted * (1 - normal_cdf(d1 - spread)) - price[i] * (1 - normal_cdf(d1));
}

// Imaging: a struct by value, with a pitch.
struct Image {
  uint8_t* pixels;
  int width, height;
  size_t pitch;
};

__global__ void to_grey(Image colour, Image grey) {
  int x = global_x(), y = global_y();
  if (x >= colour.width || y >= colour.height) return;
  const uint8_t* rgb = colour.pixels + y * colour.pitch + 3 * x;
  grey.pixels[y * grey.pitch + x] = 0.299f * rgb[0] + 0.587f * rgb[1] + 0.114f * rgb[2];
}

// Imaging: clamped borders.
__global__ void sobel(const uint8_t* in, uint8_t* out, int w, int h) {
  int x = global_x(), y = global_y();
  if (x >= w || y >= h) return;
  auto at = [&](int dx, int dy) -> int {
    return in[min(max(y + dy, 0), h - 1) * w + min(max(x + dx, 0), w - 1)];
  };
  int gx = at(1, -1) + 2 * at(1, 0) + at(1, 1) - at(-1, -1) - 2 * at(-1, 0) - at(-1, 1);
  int gy = at(-1, 1) + 2 * at(0, 1) + at(1, 1) - at(-1, -1) - 2 * at(0, -1) - at(1, -1);
  out[y * w + x] = min(255, abs(gx) + abs(gy));
}

// Imaging: a run-time radius, constant memory, and a test inside the loop.
__constant__ float weights[49];

__global__ void convolve(const float* in, float* out, int w, int h, int radius) {
  int x = global_x(), y = global_y();
  if (x >= w || y >= h) return;
  float sum = 0;
  for (int j = -radius; j <= radius; ++j)
    for (int i = -radius; i <= radius; ++i)
      if (x + i >= 0 && x + i < w && y + j >= 0 && y + j < h)
        sum += in[(y + j) * w + x + i] * weights[(j + radius) * (2 * radius + 1) + i + radius];
  out[y * w + x] = sum;
}

// Signal processing.
__global__ void fir(const float* __restrict__ signal, const float* __restrict__ taps, float* __restrict__ out,
                    int n, int length) {
  int i = blockIdx.x * 256 + threadIdx.x;
  if (i >= n) return;
  float sum = 0;
  for (int k = 0; k < length; ++k) sum += signal[i + k] * taps[k];
  out[i] = sum;
}

// Machine learning: an optimiser step with 64-bit indices.
__global__ void adam(float* weight, const float* gradient, float* m, float* v, float rate, size_t n) {
  size_t i = size_t{blockIdx.x} * blockDim.x + threadIdx.x;
  if (i >= n) return;
  m[i] = 0.9f * m[i] + 0.1f * gradient[i];
  v[i] = 0.999f * v[i] + 0.001f * gradient[i] * gradient[i];
  weight[i] -= rate * m[i] / (sqrtf(v[i]) + 1e-8f);
}

// Machine learning: a half-precision template with a delinearized index.
template <class T>
__global__ void bias_relu(const T* in, const T* bias, T* out, int n, int channels) {
  int i = global_x();
  if (i < n) out[i] = __hmax(in[i] + bias[i % channels], T(0.f));
}

// Machine learning: one block for each row.
__global__ void embedding(const int* tokens, const float* table, float* out, int width) {
  const float* row = table + size_t(tokens[blockIdx.x]) * width;
  for (int j = threadIdx.x; j < width; j += blockDim.x) out[size_t(blockIdx.x) * width + j] = row[j];
}

// Machine learning: pooling over a flat index.
__global__ void max_pool(const float* in, float* out, int planes, int h, int w) {
  int i = global_x(), half_w = w / 2, half_h = h / 2;
  if (i >= planes * half_h * half_w) return;
  int x = i % half_w, y = i / half_w % half_h, plane = i / half_w / half_h;
  const float* corner = in + (plane * h + 2 * y) * w + 2 * x;
  out[i] = fmaxf(fmaxf(corner[0], corner[1]), fmaxf(corner[w], corner[w + 1]));
}

// Data mining.
__global__ void nearest_centre(const float* points, const float* centres, int* nearest, int n, int k,
                               int dimensions) {
  int i = global_x();
  if (i >= n) return;
  float best = 1e30f;
  for (int c = 0; c < k; ++c) {
    float distance = 0;
    for (int d = 0; d < dimensions; ++d) {
      float gap = points[i * dimensions + d] - centres[c * dimensions + d];
      distance += gap * gap;
    }
    if (distance < best) best = distance, nearest[i] = c;
  }
}

// Graphs: rows of uneven length.
__global__ void page_rank(int n, const int* starts, const int* sources, const float* share, float* rank) {
  int v = global_x();
  if (v >= n) return;
  float sum = 0;
  for (int e = starts[v]; e < starts[v + 1]; ++e) sum += share[sources[e]];
  rank[v] = 0.15f / n + 0.85f * sum;
}

// Electromagnetics: double precision, with sizes that are not multiples of the block.
__global__ void fdtd(int nx, int ny, const double* ex, const double* ey, double* hz) {
  int j = global_x(), i = global_y();
  if (i < nx - 1 && j < ny - 1)
    hz[i * ny + j] -= 0.7 * (ex[i * ny + j + 1] - ex[i * ny + j] + ey[(i + 1) * ny + j] - ey[i * ny + j]);
}

// Particles: an array of structs, and a branch on the data.
struct Particle {
  float x, y, z, vx, vy, vz;
};

__global__ void advance(Particle* particles, int n, float dt) {
  int i = global_x();
  if (i >= n) return;
  Particle& p = particles[i];
  p.vz -= 9.81f * dt;
  p.x += p.vx * dt, p.y += p.vy * dt, p.z += p.vz * dt;
  if (p.z < 0.5f) p.vz = fabsf(p.vz) * 0.8f;
}

// Chemistry: a potential on a lattice, with a call that is not inlined.
__device__ __noinline__ float screened(float squared) { return __expf(-squared) * rsqrtf(squared + 0.01f); }

__global__ void potential(const float4* atoms, int count, float* lattice, int side) {
  int x = global_x(), y = global_y();
  if (x >= side || y >= side) return;
  float sum = 0;
  for (int a = 0; a < count; ++a) {
    float dx = x * 0.001f - atoms[a].x, dy = y * 0.001f - atoms[a].y;
    sum += atoms[a].w * screened(dx * dx + dy * dy + atoms[a].z * atoms[a].z);
  }
  lattice[y * side + x] = sum;
}

// Cellular automata: bytes on a torus.
__global__ void life(const uint8_t* now, uint8_t* next, int w, int h) {
  int x = global_x(), y = global_y();
  if (x >= w || y >= h) return;
  int alive = 0;
  for (int dy = -1; dy <= 1; ++dy)
    for (int dx = -1; dx <= 1; ++dx)
      if (dx || dy) alive += now[(y + dy + h) % h * w + (x + dx + w) % w] & 1;
  next[y * w + x] = alive == 3 || (alive == 2 && now[y * w + x] & 1);
}

// Databases: a count on a small fixed grid.
__global__ void count_between(const int* column, int low, int high, unsigned long long* count, int n) {
  unsigned long long own = 0;
  for (int i = global_x(); i < n; i += blockDim.x * gridDim.x) own += column[i] >= low && column[i] < high;
  atomicAdd(count, own);
}

// Cryptography: integer rounds, with little memory traffic.
__global__ void encipher(uint2* blocks, uint4 key, int n) {
  int i = global_x();
  if (i >= n) return;
  uint2 v = blocks[i];
  for (unsigned round = 1; round <= 32; ++round) {
    v.x += ((v.y << 4) + key.x) ^ (v.y + round * 0x9E3779B9) ^ ((v.y >> 5) + key.y);
    v.y += ((v.x << 4) + key.z) ^ (v.x + round * 0x9E3779B9) ^ ((v.x >> 5) + key.w);
  }
  blocks[i] = v;
}

// A shared-memory reduction, which gridfit must not transform.
__global__ void block_sums(const float* in, float* sums) {
  __shared__ float part[256];
  part[threadIdx.x] = in[global_x()];
  for (unsigned half = 128; half > 0; half /= 2) {
    __syncthreads();
    if (threadIdx.x < half) part[threadIdx.x] += part[threadIdx.x + half];
  }
  if (threadIdx.x == 0) sums[blockIdx.x] = part[0];
}

Launch run_convolve(DeviceArrays& a) {
  check_cuda(cudaMemcpyToSymbol(weights, a.make_floats(49), sizeof weights, 0, cudaMemcpyDeviceToDevice));
  return make_launch(convolve, dim3(2560, 1440), a.make_floats(2560 * 1440), a.make_floats(2560 * 1440), 2560,
                     1440, 3);
}

Launch run_bias_relu(DeviceArrays& a) {
  constexpr int n = 768 * 50000;
  const auto make_halves = [&](int count) { return reinterpret_cast<__half*>(a.make_floats(count / 2)); };
  return make_launch(bias_relu<__half>, n, make_halves(n), make_halves(768), make_halves(n), n, 768);
}

Launch run_page_rank(DeviceArrays& a) {
  constexpr int n = 2000003;
  std::vector<int> starts(n + 1);
  for (int v = 0; v < n; ++v) starts[v + 1] = starts[v] + 1 + (v * 2654435761u >> 28);
  return make_launch(page_rank, n, n, static_cast<int*>(a.copy(starts.data(), 4 * starts.size())),
                     a.make_ints(starts[n], n), a.make_floats(n), a.make_floats(n));
}

Launch fix_launch_config(Launch launch) {
  return std::move(launch).with_config(BlockConstraint::as_written, launch.grid, launch.block);
}

}  // namespace

std::vector<Case> get_field_cases() {
  constexpr int kFrame = 3840 * 2160, kMillion = 1000000;
  return {
      {"fields", "gemm",
       [](DeviceArrays& a) {
         return make_launch(gemm, dim3(1100, 1000), 1000, 1100, 1200, 1.5f, 0.5f, a.make_floats(1200000),
                            a.make_floats(1320000), a.make_floats(1100000));
       }},
      {"fields", "column_mean",
       [](DeviceArrays& a) {
         return make_launch(column_mean, 6000, 2000, 6000, a.make_doubles(12 * kMillion),
                            a.make_doubles(6000));
       }},
      {"fields", "black_scholes",
       [](DeviceArrays& a) {
         constexpr int n = 16 * kMillion;
         return make_launch(black_scholes, n, a.make_floats(n), a.make_floats(n), a.make_floats(n, 5, 30),
                            a.make_floats(n, 1, 100), a.make_floats(n, 0.25, 10), 0.02f, 0.3f, n);
       }},
      {"fields", "to_grey",
       [](DeviceArrays& a) {
         return make_launch(to_grey, dim3(6000, 4000), Image{a.make_bytes(18432 * 4000), 6000, 4000, 18432},
                            Image{a.make_bytes(6144 * 4000), 6000, 4000, 6144});
       }},
      {"fields", "sobel",
       [](DeviceArrays& a) {
         return make_launch(sobel, dim3(3840, 2160), a.make_bytes(kFrame), a.make_bytes(kFrame), 3840, 2160);
       }},
      {"fields", "convolve", run_convolve},
      {"fields", "fir",
       [](DeviceArrays& a) {
         constexpr int n = 8 * kMillion;
         return fix_launch_config(
             make_launch(fir, n, a.make_floats(n + 64), a.make_floats(64), a.make_floats(n), n, 64));
       }},
      {"fields", "adam",
       [](DeviceArrays& a) {
         constexpr size_t n = 25 * kMillion;
         return make_launch(adam, n, a.make_floats(n), a.make_floats(n), a.make_floats(n), a.make_floats(n),
                            1e-3f, n);
       }},
      {"fields", "bias_relu", run_bias_relu},
      {"fields", "embedding",
       [](DeviceArrays& a) {
         return fix_launch_config(make_launch(embedding, 32768 * 256, a.make_ints(32768, 50000),
                                              a.make_floats(50000 * 768), a.make_floats(32768 * 768), 768));
       }},
      {"fields", "max_pool",
       [](DeviceArrays& a) {
         return make_launch(max_pool, 4096 * 56 * 56, a.make_floats(4096 * 112 * 112),
                            a.make_floats(4096 * 56 * 56), 4096, 112, 112);
       }},
      {"fields", "nearest_centre",
       [](DeviceArrays& a) {
         return make_launch(nearest_centre, kMillion / 2, a.make_floats(8 * kMillion), a.make_floats(32 * 16),
                            a.make_ints(kMillion / 2, 2), kMillion / 2, 32, 16);
       }},
      {"fields", "page_rank", run_page_rank},
      {"fields", "fdtd",
       [](DeviceArrays& a) {
         constexpr int n = 4001 * 3001;
         return make_launch(fdtd, dim3(3001, 4001), 4001, 3001, a.make_doubles(n), a.make_doubles(n),
                            a.make_doubles(n));
       }},
      {"fields", "advance",
       [](DeviceArrays& a) {
         return make_launch(advance, 10 * kMillion, reinterpret_cast<Particle*>(a.make_floats(60 * kMillion)),
                            10 * kMillion, 1e-6f);
       }},
      {"fields", "potential",
       [](DeviceArrays& a) {
         return make_launch(potential, dim3(1000, 1000), reinterpret_cast<float4*>(a.make_floats(4 * 200)),
                            200, a.make_floats(kMillion), 1000);
       }},
      {"fields", "life",
       [](DeviceArrays& a) {
         return make_launch(life, dim3(4096, 4096), a.make_bytes(1 << 24), a.make_bytes(1 << 24), 4096, 4096);
       }},
      {"fields", "count_between",
       [](DeviceArrays& a) {
         constexpr int n = 50 * kMillion;
         return make_launch(count_between, n, a.make_ints(n, 1000), 100, 300,
                            reinterpret_cast<unsigned long long*>(a.make_ints(2, 1)), n)
             .with_config(BlockConstraint::grid_stride, 256, 256);
       }},
      {"fields", "encipher",
       [](DeviceArrays& a) {
         return make_launch(encipher, 8 * kMillion,
                            reinterpret_cast<uint2*>(a.make_ints(16 * kMillion, 1 << 30)), uint4{1, 2, 3, 4},
                            8 * kMillion);
       }},
      {"fields", "block_sums",
       [](DeviceArrays& a) {
         return fix_launch_config(
             make_launch(block_sums, 1 << 24, a.make_floats(1 << 24), a.make_floats(1 << 16)));
       }},
  };
}
