// Common styles of cooperation within a block. Problem in harness/pairs.hpp describes the arguments.
#include <cooperative_groups.h>
#include <cooperative_groups/reduce.h>

#include <cassert>
#include <cub/block/block_radix_sort.cuh>
#include <cub/block/block_reduce.cuh>
#include <cub/block/block_scan.cuh>
#include <cub/warp/warp_reduce.cuh>
#include <cub/warp/warp_scan.cuh>

#define KERNEL(name)                                                                                    \
  extern "C" __global__ void name(const float* a, const unsigned* b, float* out, unsigned* sums, int w, \
                                  int h, int d, int k)

namespace cg = cooperative_groups;

namespace {

__device__ int get_column() { return blockIdx.x * blockDim.x + threadIdx.x; }
__device__ int get_row() { return blockIdx.y * blockDim.y + threadIdx.y; }

__device__ float sum_warp(float value) {
  for (int distance = 16; distance > 0; distance /= 2) value += __shfl_xor_sync(~0U, value, distance);
  return value;
}

/// Its shared variable is the same in every call.
__device__ __noinline__ float broadcast_first(float value) {
  __shared__ float first;
  __syncthreads();
  if (threadIdx.x == 0) first = value;
  __syncthreads();
  return first;
}

}  // namespace

KERNEL(tiled_product_cooperative_2d) {
  __shared__ float left[8][8], right[8][32];
  const int x = get_column(), y = get_row(), tx = threadIdx.x, ty = threadIdx.y;
  float sum = 0;
  for (int first = 0; first < 2 * k; first += blockDim.y) {
    if (tx < blockDim.y) left[ty][tx] = a[min(y, h - 1) * w + (first + tx) % w];
    right[ty][tx] = a[(first + ty) % h * w + min(x, w - 1)];
    __syncthreads();
    for (int j = 0; j < blockDim.y; ++j) sum += left[ty][j] * right[j][tx];
    __syncthreads();
  }
  if (x < w && y < h) out[y * w + x] = sum;
}

KERNEL(transpose_cooperative_2d) {
  __shared__ float tile[8][32];
  if (get_column() < w && get_row() < h) tile[threadIdx.y][threadIdx.x] = a[get_row() * w + get_column()];
  __syncthreads();
  const int rank = threadIdx.y * blockDim.x + threadIdx.x, tx = rank / blockDim.y, ty = rank % blockDim.y;
  const int x = blockIdx.x * blockDim.x + tx, y = blockIdx.y * blockDim.y + ty;
  if (x < w && y < h) out[x * h + y] = tile[ty][tx];
}

KERNEL(early_return_cooperative_2d) {
  __shared__ float tile[8][32];
  const int x = get_column(), y = get_row();
  if (x >= w || y >= h) {
    tile[threadIdx.y][threadIdx.x] = 0;
    return;
  }
  float value = a[y * w + x];
  for (int step = 0; step < k; ++step) {
    tile[threadIdx.y][threadIdx.x] = value;
    __syncthreads();
    for (int j = 0; j != threadIdx.x; ++j) value -= tile[threadIdx.y][blockDim.x - 1 - j];
    __syncthreads();
  }
  out[y * w + x] = value;
}

KERNEL(tree_sum_cooperative_1d) {
  extern __shared__ float partial_sums[];
  partial_sums[threadIdx.x] = get_column() < w ? a[get_column()] : 0;
  __syncthreads();
  for (int distance = blockDim.x / 2; distance > 0; distance /= 2) {
    if (threadIdx.x < distance) partial_sums[threadIdx.x] += partial_sums[threadIdx.x + distance];
    __syncthreads();
  }
  if (threadIdx.x == 0) out[blockIdx.x] = partial_sums[0];
}

KERNEL(warp_synchronous_cooperative_1d) {
  __shared__ float partial_sums[128];
  partial_sums[threadIdx.x] = get_column() < w ? a[get_column()] : 0;
  __syncthreads();
  if (threadIdx.x >= 16) return;
  volatile float* own = partial_sums + threadIdx.x;
  for (int distance = 16; distance > 0; distance /= 2) *own += own[distance];
  if (threadIdx.x == 0) out[blockIdx.x] = *own;
}

KERNEL(normalize_cooperative_1d) {
  __shared__ float warp_sums[4];
  float sum = 0;
  for (int i = get_column(); i < w; i += gridDim.x * blockDim.x) sum += a[i] * a[i];
  sum = sum_warp(sum);
  if (threadIdx.x % 32 == 0) warp_sums[threadIdx.x / 32] = sum;
  __syncthreads();
  if (threadIdx.x < 32) sum = sum_warp(threadIdx.x < blockDim.x / 32 ? warp_sums[threadIdx.x] : 0);
  const float scale = broadcast_first(sum) + broadcast_first(a[0]);
  for (int i = get_column(); i < w; i += gridDim.x * blockDim.x) out[i] = a[i] * scale;
}

KERNEL(warp_rows_cooperative_1d) {
  const int row = get_column() / 32;
  if (row >= w / 40) return;
  float sum = 0;
  for (int i = threadIdx.x % 32; i < 40; i += 32) sum += a[row * 40 + i] * a[i];
  sum = sum_warp(sum);
  if (threadIdx.x % 32 == 0) out[row] = sum;
}

KERNEL(histogram_cooperative_1d) {
  __shared__ unsigned bins[32];
  if (threadIdx.x < 32) bins[threadIdx.x] = 0;
  __syncthreads();
  if (get_column() < w) atomicAdd(bins + b[get_column()] % 32, 1);
  __syncthreads();
  if (threadIdx.x < 32) atomicAdd(sums + threadIdx.x, bins[threadIdx.x]);
}

KERNEL(ragged_rows_cooperative_1d) {
  __shared__ float tile[128];
  float sum = 0;
  for (unsigned step = 0; step < b[blockIdx.x % w] % 4; ++step) {
    tile[threadIdx.x] = a[(step + threadIdx.x) % w];
    __syncthreads();
    sum += tile[blockDim.x - 1 - threadIdx.x];
    __syncthreads();
  }
  if (get_column() < w) out[get_column()] = sum;
}

KERNEL(convergence_cooperative_1d) {
  unsigned value = b[min(get_column(), w - 1)] % 64;
  int step_count = 0;
  for (; __syncthreads_or(value > 1); ++step_count) value /= 2;
  while (__any_sync(~0U, step_count % 4 > value)) ++value;
  if (get_column() < w) out[get_column()] = step_count + value;
}

KERNEL(groups_cooperative_1d) {
  __shared__ float tile_sums[16];
  const cg::thread_block block = cg::this_thread_block();
  const cg::thread_block_tile<8> tile = cg::tiled_partition<8>(block);
  const float sum = cg::reduce(tile, get_column() < w ? a[get_column()] : 0, cg::plus<float>());
  if (tile.thread_rank() == 0) tile_sums[tile.meta_group_rank()] = sum;
  block.sync();
  if (get_column() < w) out[get_column()] = tile_sums[tile.meta_group_size() - 1 - tile.meta_group_rank()];
}

KERNEL(cub_block_by64_1d) {
  using Reduce = cub::BlockReduce<float, 64>;
  using Scan = cub::BlockScan<unsigned, 64>;
  __shared__ Reduce::TempStorage reduce_storage;
  __shared__ Scan::TempStorage scan_storage;
  const int i = min(get_column(), w - 1);
  const float sum = Reduce(reduce_storage).Sum(a[i]);
  unsigned prefix = 0;
  Scan(scan_storage).ExclusiveSum(b[i], prefix);
  if (get_column() < w) out[i] = threadIdx.x == 0 ? sum : __uint_as_float(prefix);
}

KERNEL(cub_warp_by64_1d) {
  using Reduce = cub::WarpReduce<float>;
  using Scan = cub::WarpScan<unsigned>;
  __shared__ Reduce::TempStorage reduce_storage[2];
  __shared__ Scan::TempStorage scan_storage[2];
  const int i = min(get_column(), w - 1);
  const float sum = Reduce(reduce_storage[threadIdx.x / 32]).Sum(a[i]);
  unsigned prefix = 0;
  Scan(scan_storage[threadIdx.x / 32]).InclusiveSum(b[i], prefix);
  if (get_column() < w) out[i] = threadIdx.x % 32 == 0 ? sum : __uint_as_float(prefix);
}

KERNEL(cub_sort_by64_1d) {
  using Sort = cub::BlockRadixSort<unsigned, 64, 1>;
  __shared__ Sort::TempStorage storage;
  unsigned keys[1] = {b[min(get_column(), w - 1)]};
  Sort(storage).Sort(keys, 0, 8);
  if (get_column() < w) out[get_column()] = __uint_as_float(keys[0]);
}

KERNEL(asserting_cooperative_1d) {
  assert(k >= 0 && blockDim.x % 32 == 0);
  const float sum = sum_warp(a[min(get_column(), w - 1)]);
  if (get_column() < w) out[get_column()] = sum;
}
