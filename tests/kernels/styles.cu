// Kernels in the styles that real programs use, for comparing variants with their originals.
//
// Problem, in harness/pairs.hpp, describes the arguments.
// A name ends in the number of axes that the kernel uses.
#include <cuda_bf16.h>
#include <cuda_fp16.h>

#define KERNEL(name)                                                                                    \
  extern "C" __global__ void name(const float* a, const unsigned* b, float* out, unsigned* sums, int w, \
                                  int h, int d, int k)
#define X (blockIdx.x * blockDim.x + threadIdx.x)
#define Y (blockIdx.y * blockDim.y + threadIdx.y)
#define Z (blockIdx.z * blockDim.z + threadIdx.z)

KERNEL(saxpy_1d) {
  int i = X;
  if (i < w) out[i] += k * a[i];
}

KERNEL(empty_guard_1d) {
  int i = X;
  if (i < k - 8) out[0] = a[i];
}

KERNEL(bytes_1d) {
  size_t i = size_t{blockIdx.x} * blockDim.x + threadIdx.x;
  if (i < w)
    reinterpret_cast<unsigned char*>(out)[i] = min(255, reinterpret_cast<const signed char*>(b)[i] + 7);
}

KERNEL(constant_block_by64_1d) {
  int i = blockIdx.x * 64 + threadIdx.x;
  if (i < w) out[i] = a[i] * a[i] + blockIdx.x;
}

KERNEL(stride_1d) {
  for (int i = X; i < w; i += gridDim.x * blockDim.x) out[i] = sinf(a[i] * 1e6f) + out[i];
}

KERNEL(stride_unrolled_1d) {
#pragma unroll 4
  for (int i = X; i < w; i += gridDim.x * blockDim.x) out[i] *= a[i];
}

KERNEL(stride_count_1d) {
  unsigned count = 0;
  for (size_t i = X; i < w; i += size_t{gridDim.x} * blockDim.x) count += b[i] % 3 == 0;
  atomicAdd(sums, count);
}

KERNEL(histogram_1d) {
  int i = X;
  if (i < w) atomicAdd(sums + b[i] % 32, 1);
  if (i < w) atomicAdd(sums + 5, 2);
}

KERNEL(doubles_1d) {
  int i = X;
  if (i < w)
    reinterpret_cast<double*>(out)[i] = sin(a[i] * 1e12) * exp(double{a[i]}) + pow(fabs(double{a[i]}), 1.3);
}

KERNEL(multiples_1d) {
  int i = X;
  if (i < w) out[i] = (a[i] - 5 * out[i]) * (k - 0.3f * a[i]) + (out[w + i] - 1.5 * a[i]);
}

KERNEL(halves_1d) {
  int i = X;
  if (i >= w) return;
  auto* halves = reinterpret_cast<__half*>(out);
  halves[i] = __float2half(a[i]) * __float2half(0.5f) + hsqrt(__float2half(2 + a[i]));
  reinterpret_cast<__nv_bfloat162*>(out + w)[i] =
      __floats2bfloat162_rn(a[i], 3) * __floats2bfloat162_rn(k, a[i]);
}

KERNEL(vectors_1d) {
  int i = X;
  if (i >= w) return;
  const uchar4 pixel = reinterpret_cast<const uchar4*>(b)[i];
  const uint4 words = reinterpret_cast<const uint4*>(b)[i];
  reinterpret_cast<uint2*>(out)[i] = {words.x + words.w, words.y ^ pixel.z};
  reinterpret_cast<uchar4*>(out + 2 * w)[i] = {pixel.w, pixel.x, 9, pixel.y};
}

__constant__ float weights[5] = {1, 4, 6, 4, 1};
__device__ unsigned salt[3] = {11, 22, 33};

KERNEL(variables_1d) {
  int i = X;
  if (i < w) out[i] = a[i] * weights[i % 5] + weights[2] + salt[b[i] % 3];
}

struct Record {
  double value;
  char tag;
  float samples[6];
};

__device__ __noinline__ Record adjust(Record record, int which) {
  record.samples[which % 6] += record.tag;
  record.value *= record.samples[(which + 1) % 6];
  return record;
}

KERNEL(struct_call_1d) {
  int i = X;
  if (i >= w) return;
  const Record record = adjust({a[i], char(i), {1, 2, 3, 4, 5, a[i]}}, b[i] % 100);
  out[i] = record.value + record.samples[k % 6];
}

// Unrolled, these loops are what ptxas 13.0 gets wrong as `mul.hi` and `mad.hi`.
KERNEL(repeated_high_product_1d) {
  int i = X;
  if (i >= w) return;
  unsigned u = i;
  int v = w;
  for (int j = 0; j < k; ++j) {
    u += __umulhi(b[i], 0x9E3779B9);
    asm("mad.hi.s32 %0, %1, %1, %0;" : "+r"(v) : "r"(b[i]));
    atomicMax(sums, j);
  }
  out[i] = __uint_as_float(u);
  out[w + i] = __int_as_float(v);
}

KERNEL(local_sort_1d) {
  int i = X;
  if (i >= w) return;
  unsigned own[4];
  for (int j = 0; j < 4; ++j) {
    int at = j;
    for (; at > 0 && own[at - 1] > b[4 * i + j]; --at) own[at] = own[at - 1];
    own[at] = b[4 * i + j];
  }
  out[i] = own[k % 4];
}

KERNEL(wide_integers_1d) {
  int i = X;
  if (i >= w) return;
  unsigned __int128 value = b[i];
  for (int j = 0; j < k; ++j) value = value * 0xFEDCBA9876543211ULL + (value >> 70) + b[i + 1];
  reinterpret_cast<unsigned long long*>(out)[i] = value ^ value >> 64;
}

KERNEL(sum_of_products_2d) {
  int x = X, y = Y;
  if (x < w && y < h) out[y * w + x] = a[y] * a[h - 1 - y] - a[x] * a[w - 1 - x];
}

KERNEL(stencil_2d) {
  int x = X, y = Y, i = y * w + x;
  if (x < 1 || y < 1 || x >= w - 1 || y >= h - 1) return;
  out[i] = .25f * (a[i - 1] + a[i + 1] + a[i - w] + a[i + w]);
}

KERNEL(clamped_blur_2d) {
  int x = X, y = Y, sum = 0;
  if (x >= w || y >= h) return;
  for (int j = -k / 3; j <= k / 3; ++j)
    for (int i = -k / 3; i <= k / 3; ++i)
      sum += reinterpret_cast<const unsigned char*>(
          b)[min(max(y + j, 0), h - 1) * w + min(max(x + i, 0), w - 1)];
  reinterpret_cast<short*>(out)[y * w + x] = sum;
}

KERNEL(transpose_2d) {
  unsigned x = X, y = Y;
  if (x < w && y < h) out[x * h + y] = a[y * w + x];
}

KERNEL(accumulate_in_memory_2d) {
  int x = X, y = Y;
  if (x >= w || y >= h) return;
  out[y * w + x] *= 0.5f;
  for (int j = 0; j < min(w, h); ++j) out[y * w + x] += a[y * w + j] * a[j * w + x];
}

KERNEL(block_per_row_2d) {
  if (blockIdx.x != 0 || Y >= h) return;
  for (int x = threadIdx.x; x < w; x += blockDim.x) out[Y * w + x] = a[Y * w + x] + a[Y];
}

KERNEL(flat_index_1d) {
  int i = X, columns = k + 1;
  if (i < w) out[i] = a[i / columns * columns] + a[i % columns % w];
}

KERNEL(flat_planes_1d) {
  const int side = k + 4, x = X % side, y = X / side % 4, z = X / (4 * side);
  if (X < w) out[X] = a[((z * side + x) * 4 + y) % w] + a[x] * a[y];
}

KERNEL(flat_constants_1d) {
  for (int i = X; i < w; i += gridDim.x * blockDim.x) out[i] = a[i % 28] + a[i / 28 % 8] * (i / 224);
}

KERNEL(flat_wide_1d) {
  const size_t i = size_t{blockIdx.x} * blockDim.x + threadIdx.x;
  if (i < w) out[i] = a[i % 12] - a[i / 12 % 5] + (X / 6 & 5) + (X / 1000 ^ (int)X % 16);
}

KERNEL(shared_angle_2d) {
  int x = X, y = Y;
  if (x < w && y < h) out[y * w + x] = x * cosf(k * 1e6f) - y * sinf(a[y] * 1e6f);
}

KERNEL(chunks_1d) {
  const int first = X * k;
  for (int i = first; i < first + k && i < w; ++i) out[i] = a[i] * a[i];
}

KERNEL(escape_time_2d) {
  int x = X, y = Y, steps = 0;
  if (x >= w || y >= h) return;
  for (float z = a[y * w + x]; steps < 9 && z * z < 3; ++steps) z = z * z + 3.f * x / w - 1;
  out[y * w + x] = steps;
}

KERNEL(heat_3d) {
  int x = X, y = Y, z = Z, i = (z * h + y) * w + x;
  if (x >= w || y >= h || z >= d) return;
  out[i] = a[i] + (x > 0 ? a[i - 1] : 0) + (y + 1 < h ? a[i + w] : 0) + (z > 0 ? a[i - w * h] : 0);
}

KERNEL(stride_signed_1d) {
  const long step = long{gridDim.x} * blockDim.x;
  for (long i = long{blockIdx.x} * blockDim.x + threadIdx.x; i < w; i += step) out[i] += a[i] + i;
}

KERNEL(stride_from_offset_1d) {
  const int step = gridDim.x * blockDim.x;
  for (int i = k + X; i <= w - 1; i += step) out[2 * i] += a[i];
}

KERNEL(stride_signed_sum_1d) {
  const int step = gridDim.x * blockDim.x;
  unsigned sum = 0;
  for (int i = X; i < w; i += step) sum += b[i] >> 3;
  atomicAdd(sums, sum);
}

// As Numba compiles `for i in range(cuda.grid(1), w, cuda.gridsize(1))`, with its wrap of negative indices.
KERNEL(stride_range_1d) {
  const long step = long{gridDim.x} * blockDim.x;
  long next = long{blockIdx.x} * blockDim.x + threadIdx.x;
  const long distance = w - next;
  long count = distance > 0 ? distance / step + (distance % step > 0 ? 1 : 0) : 0;
  while (true) {
    const bool is_valid = count > 0;
    const long i = is_valid ? next : 0;
    count -= is_valid ? 1 : 0;
    next += is_valid ? step : 0;
    if (!is_valid) break;
    out[i < 0 ? i + w : i] += a[i];
  }
}
