// Kernels from twelve fields whose threads cooperate through shared memory or warp operations.
#include "case.cuh"

namespace {

constexpr unsigned kAllLanes = ~0U;

/// Audio: a filter of 32 taps.
__global__ void fir_filter(int n, const float* samples, const float* taps, float* out) {
  __shared__ float window[256 + 32], weights[32];
  const int t = threadIdx.x, i = global_x();
  window[t] = i < n ? samples[i] : 0;
  if (t < 32) {
    window[256 + t] = i + 256 < n ? samples[i + 256] : 0;
    weights[t] = taps[t];
  }
  __syncthreads();
  float sum = 0;
  for (int tap = 0; tap < 32; ++tap) sum += weights[tap] * window[t + tap];
  if (i < n) out[i] = sum;
}

/// Databases: sorts each block's keys.
__global__ void bitonic_sort(const int* keys, int* out) {
  __shared__ int sorted[256];
  const unsigned t = threadIdx.x;
  sorted[t] = keys[global_x()];
  __syncthreads();
  for (unsigned size = 2; size <= 256; size *= 2) {
    for (unsigned distance = size / 2; distance > 0; distance /= 2) {
      const unsigned other = t ^ distance;
      if (other > t && (sorted[t] > sorted[other]) == ((t & size) == 0)) {
        const int key = sorted[t];
        sorted[t] = sorted[other];
        sorted[other] = key;
      }
      __syncthreads();
    }
  }
  out[global_x()] = sorted[t];
}

/// Machine learning: one block for each row.
__global__ void block_softmax(int columns, const float* logits, float* out) {
  __shared__ float warp_sums[8];
  const float* row = logits + blockIdx.x * columns;
  float sum = 0;
  for (int i = threadIdx.x; i < columns; i += blockDim.x) sum += __expf(row[i]);
  for (int distance = 16; distance > 0; distance /= 2) sum += __shfl_down_sync(kAllLanes, sum, distance);
  if (threadIdx.x % 32 == 0) warp_sums[threadIdx.x / 32] = sum;
  __syncthreads();
  sum = 0;
  for (int warp = 0; warp < blockDim.x / 32; ++warp) sum += warp_sums[warp];
  for (int i = threadIdx.x; i < columns; i += blockDim.x)
    out[blockIdx.x * columns + i] = __expf(row[i]) / sum;
}

/// Finance: one block for each option, and one thread for each leaf.
__global__ void binomial_tree(const float* spots, const float* strikes, float* prices) {
  __shared__ float values[256];
  const int t = threadIdx.x;
  values[t] = fmaxf(spots[blockIdx.x] * __expf(0.01f * (2 * t - 255)) - strikes[blockIdx.x], 0);
  for (int level = 255; level > 0; --level) {
    __syncthreads();
    const float value = t < level ? 0.497f * values[t] + 0.502f * values[t + 1] : 0;
    __syncthreads();
    if (t < level) values[t] = value;
  }
  if (t == 0) prices[blockIdx.x] = values[0];
}

/// Clustering: the nearest of 64 centroids in three dimensions.
__global__ void nearest_centroid(int n, const float* points, const float* centroids, int* labels) {
  __shared__ float own[64 * 3];
  if (threadIdx.x < 64 * 3) own[threadIdx.x] = centroids[threadIdx.x];
  __syncthreads();
  const int i = global_x();
  if (i >= n) return;
  float least = 1e30f;
  int label = 0;
  for (int c = 0; c < 64; ++c) {
    float distance = 0;
    for (int axis = 0; axis < 3; ++axis) {
      const float difference = points[axis * n + i] - own[3 * c + axis];
      distance += difference * difference;
    }
    if (distance < least) least = distance, label = c;
  }
  labels[i] = label;
}

/// Graphs: one step of all-pairs shortest paths.
__global__ void min_plus(int n, const int* lengths, int* out) {
  __shared__ int from[16][16], to[16][16];
  int least = INT32_MAX;
  for (int first = 0; first < n; first += 16) {
    from[threadIdx.y][threadIdx.x] = lengths[global_y() * n + first + threadIdx.x];
    to[threadIdx.y][threadIdx.x] = lengths[(first + threadIdx.y) * n + global_x()];
    __syncthreads();
    for (int k = 0; k < 16; ++k) least = min(least, from[threadIdx.y][k] + to[k][threadIdx.x]);
    __syncthreads();
  }
  out[global_y() * n + global_x()] = least;
}

/// Image coding: a separable transform of each 8x8 tile.
__global__ void tile_transform(int width, const float* image, const float* basis, float* out) {
  __shared__ float tile[8][8], rows[8][8], weights[8][8];
  const int tx = threadIdx.x, ty = threadIdx.y, i = global_y() * width + global_x();
  tile[ty][tx] = image[i];
  weights[ty][tx] = basis[8 * ty + tx];
  __syncthreads();
  float sum = 0;
  for (int k = 0; k < 8; ++k) sum += tile[ty][k] * weights[tx][k];
  rows[ty][tx] = sum;
  __syncthreads();
  sum = 0;
  for (int k = 0; k < 8; ++k) sum += weights[ty][k] * rows[k][tx];
  out[i] = sum;
}

/// Seismology: every level of a Haar wavelet transform.
__global__ void haar_wavelet(const float* signal, float* out) {
  __shared__ float means[256];
  const int t = threadIdx.x, first = blockIdx.x * 256;
  means[t] = signal[first + t];
  for (int count = 128; count > 0; count /= 2) {
    __syncthreads();
    const float left = t < count ? means[2 * t] : 0, right = t < count ? means[2 * t + 1] : 0;
    __syncthreads();
    if (t < count) means[t] = left + right, out[first + count + t] = left - right;
  }
  if (t == 0) out[first] = means[0];
}

/// Particle physics: moves each block's events above a threshold to its front.
__global__ void compact_events(const float* energies, float threshold, float* out) {
  __shared__ int warp_counts[8];
  const float energy = energies[global_x()];
  const unsigned lane = threadIdx.x % 32, kept = __ballot_sync(kAllLanes, energy > threshold);
  if (lane == 0) warp_counts[threadIdx.x / 32] = __popc(kept);
  __syncthreads();
  int index = __popc(kept & ((1U << lane) - 1));
  for (int warp = 0; warp < threadIdx.x / 32; ++warp) index += warp_counts[warp];
  if (energy > threshold) out[blockIdx.x * blockDim.x + index] = energy;
}

/// Chemistry: the potential of all atoms at each point of a line.
__global__ void coulomb_potential(int atom_count, const float4* atoms, float* out) {
  __shared__ float4 tile[256];
  const float x = 1e-5f * global_x();
  float potential = 0;
  for (int first = 0; first < atom_count; first += 256) {
    tile[threadIdx.x] = atoms[first + threadIdx.x];
    __syncthreads();
    for (const float4& atom : tile)
      potential += atom.w * rsqrtf((atom.x - x) * (atom.x - x) + atom.y * atom.y + atom.z * atom.z);
    __syncthreads();
  }
  out[global_x()] = potential;
}

/// Genomics: the Hamming distance of every pair of sequences.
__global__ void hamming_distances(int n, int word_count, const int* sequences, int* out) {
  __shared__ int rows[16][16], columns[16][16];
  const int tx = threadIdx.x, ty = threadIdx.y;
  int distance = 0;
  for (int first = 0; first < word_count; first += 16) {
    rows[ty][tx] = sequences[global_y() * word_count + first + tx];
    columns[ty][tx] = sequences[(blockIdx.x * 16 + ty) * word_count + first + tx];
    __syncthreads();
    for (int k = 0; k < 16; ++k) distance += __popc(rows[ty][k] ^ columns[tx][k]);
    __syncthreads();
  }
  out[global_y() * n + global_x()] = distance;
}

/// Fluid dynamics: one tridiagonal system for each block, by parallel cyclic reduction.
__global__ void tridiagonal(const double* lower, const double* upper, const double* right, double* out) {
  __shared__ double a[256], c[256], d[256];
  const int t = threadIdx.x, i = global_x();
  double own_a = t > 0 ? -lower[i] / 4 : 0, own_c = t < 255 ? -upper[i] / 4 : 0, own_d = right[i];
  for (int distance = 1; distance < 256; distance *= 2) {
    a[t] = own_a, c[t] = own_c, d[t] = own_d;
    __syncthreads();
    const int before = max(t - distance, 0), after = min(t + distance, 255);
    const double scale = 1 / (1 - own_a * c[before] - own_c * a[after]);
    own_d = scale * (own_d - own_a * d[before] - own_c * d[after]);
    own_a *= -scale * a[before];
    own_c *= -scale * c[after];
    __syncthreads();
  }
  out[i] = own_d;
}

Case make_case(const char* name, Launch (*prepare)(DeviceArrays&), dim3 block = {0, 0, 0}) {
  return {"cooperative", name, [=](DeviceArrays& arrays) {
            Launch launch = prepare(arrays);
            const dim3 threads = block.x != 0 ? block : launch.block;
            const dim3 grid = compute_grid(launch.extent, threads);
            return std::move(launch).with_config(BlockConstraint::as_written, grid, threads);
          }};
}

}  // namespace

std::vector<Case> get_cooperative_cases() {
  constexpr int k1 = 1 << 20, k16 = 1 << 24;
  using Arrays = DeviceArrays&;
  return {
      make_case("fir_filter",
                [](Arrays a) {
                  return make_launch(fir_filter, k16, k16, a.make_floats(k16), a.make_floats(32),
                                     a.make_floats(k16));
                }),
      make_case("bitonic_sort",
                [](Arrays a) {
                  return make_launch(bitonic_sort, 4 * k1, a.make_ints(4 * k1, k1), a.make_ints(4 * k1, 2));
                }),
      make_case("block_softmax",
                [](Arrays a) {
                  return make_launch(block_softmax, 16384 * 256, 1000, a.make_floats(k16),
                                     a.make_floats(k16));
                }),
      make_case("binomial_tree",
                [](Arrays a) {
                  return make_launch(binomial_tree, 8192 * 256, a.make_floats(8192), a.make_floats(8192),
                                     a.make_floats(8192));
                }),
      make_case("nearest_centroid",
                [](Arrays a) {
                  return make_launch(nearest_centroid, 4000000, 4000000, a.make_floats(12 * k1),
                                     a.make_floats(64 * 3), a.make_ints(4 * k1, 2));
                }),
      make_case("min_plus",
                [](Arrays a) {
                  return make_launch(min_plus, dim3(1024, 1024), 1024, a.make_ints(k1, 1000),
                                     a.make_ints(k1, 2));
                }),
      make_case(
          "tile_transform",
          [](Arrays a) {
            return make_launch(tile_transform, dim3(4096, 4096), 4096, a.make_floats(k16), a.make_floats(64),
                               a.make_floats(k16));
          },
          dim3(8, 8)),
      make_case(
          "haar_wavelet",
          [](Arrays a) { return make_launch(haar_wavelet, k16, a.make_floats(k16), a.make_floats(k16)); }),
      make_case("compact_events",
                [](Arrays a) {
                  return make_launch(compact_events, k16, a.make_floats(k16), 0.7f, a.make_floats(k16));
                }),
      make_case("coulomb_potential",
                [](Arrays a) {
                  return make_launch(coulomb_potential, k1, 1024,
                                     reinterpret_cast<float4*>(a.make_floats(4096)), a.make_floats(k1));
                }),
      make_case("hamming_distances",
                [](Arrays a) {
                  return make_launch(hamming_distances, dim3(2048, 2048), 2048, 128,
                                     a.make_ints(2048 * 128, INT32_MAX), a.make_ints(4 * k1, 2));
                }),
      make_case("tridiagonal",
                [](Arrays a) {
                  return make_launch(tridiagonal, 4 * k1, a.make_doubles(4 * k1), a.make_doubles(4 * k1),
                                     a.make_doubles(4 * k1), a.make_doubles(4 * k1));
                }),
  };
}
