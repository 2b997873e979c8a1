// Runs a dispatch with its elements sorted by tag.
#pragma once

#include <cuda_pipeline_primitives.h>

#include <gridfit/detail/dispatch_job.cuh>
#include <gridfit/launch.hpp>

namespace gridfit::detail {

inline constexpr unsigned grouping_threads = 1024;
inline constexpr unsigned tile_steps = 16;

/// A block's histogram of tags.
template <unsigned Tags>
struct tag_counts {
  unsigned counts[Tags], starts[Tags + 1];

  /// Exclusive prefix sum of `counts`, each rounded up to `multiple`. All threads of the block must call it.
  __device__ void compute_starts(unsigned multiple) {
    __syncthreads();
    if (threadIdx.x <= Tags) {
      unsigned start = 0;
#pragma unroll 16
      for (unsigned tag = 0; tag < Tags; ++tag)
        start += tag < threadIdx.x ? (counts[tag] + multiple - 1) / multiple * multiple : 0;
      starts[threadIdx.x] = start;
    }
    __syncthreads();
  }
};

/// Shared-memory layout of a tile: the elements sorted by tag, each element's slot
/// index, and each warp's tag.
template <class Out, class In>
struct grouping {
  union slot {
    In input;
    Out output;
  };
  __host__ __device__ static constexpr unsigned get_slot_count(unsigned tile, unsigned tags) {
    return tile + 32 * tags;
  }
  static constexpr std::size_t get_shared_bytes(unsigned tile, unsigned tags) {
    return get_slot_count(tile, tags) * sizeof(slot) +
           (tile + get_slot_count(tile, tags) / 32) * sizeof(std::uint16_t);
  }
};

/// Calls `action(step, i)` for this thread's elements of a tile. Unrolling lets `step` index register arrays.
template <class Action>
__device__ void for_each_step(unsigned length, Action action) {
#pragma unroll
  for (unsigned step = 0; step < tile_steps; ++step) {
    if (threadIdx.x + step * grouping_threads >= length) break;
    action(step, threadIdx.x + step * grouping_threads);
  }
}

/// Sets `lane_masks[tag]` to the lanes whose elements this block processes. The blocks along y take equal
/// ranges of a sorted sample. All threads of the block must call it.
template <unsigned Tags>
__device__ void partition_tags(unsigned sample_tag, tag_counts<Tags>& sampled, unsigned* lane_masks) {
  if (sample_tag < Tags) atomicAdd(&sampled.counts[sample_tag], 1);
  sampled.compute_starts(1);
  for (unsigned tag = threadIdx.x / 32; tag < Tags; tag += grouping_threads / 32) {
    const unsigned position = 32 * sampled.starts[tag] + threadIdx.x % 32 * sampled.counts[tag];
    const unsigned owner_block = min(position * gridDim.y / (32 * grouping_threads), gridDim.y - 1);
    const unsigned lanes = __ballot_sync(~0U, owner_block == blockIdx.y);
    if (threadIdx.x % 32 == 0) lane_masks[tag] = lanes;
  }
  __syncthreads();
}

/// An asynchronous copy uses no register, so many can be outstanding. Wait with `__pipeline_wait_prior`.
template <class T>
__device__ void start_copy(T& shared, const T& global) {
  if constexpr (sizeof(T) == alignof(T) && sizeof(T) >= 4 && sizeof(T) <= 16) {
    __pipeline_memcpy_async(&shared, &global, sizeof(T));
  } else {
    shared = global;
  }
}

/// Each block sorts a tile by tag and pads every group to whole warps. No warp then diverges, and an SM runs
/// few functions at a time, which limits instruction cache misses. For the same reason, when there are few
/// tiles, the blocks along y partition each tile by tag.
template <class Functions, class Tag, class Out, class In>
__global__ void __launch_bounds__(grouping_threads)
    dispatch_grouped(dispatch_job<Functions, Tag, Out, In> job, unsigned tile) {
  constexpr unsigned tags = Functions::count;
  using memory = grouping<Out, In>;
  extern __shared__ uint4 gridfit_tile[];
  __shared__ tag_counts<tags> sampled, histogram;
  __shared__ unsigned lane_masks[tags + 1];
  auto* const slots = reinterpret_cast<typename memory::slot*>(gridfit_tile);
  auto* const slot_indices = reinterpret_cast<std::uint16_t*>(slots + memory::get_slot_count(tile, tags));
  std::uint16_t* const warp_tags = slot_indices + tile;
  const std::size_t first = std::size_t{blockIdx.x} * tile;
  const auto length = static_cast<unsigned>(min(std::size_t{tile}, job.count - first));
  const auto load = [&](unsigned i) { return job.load(first + min(i, length - 1)); };

  if (threadIdx.x < tags) sampled.counts[threadIdx.x] = histogram.counts[threadIdx.x] = 0;
  if (threadIdx.x <= tags) lane_masks[threadIdx.x] = threadIdx.x < tags ? ~0U : 0;
  // Skip the sort if sampled adjacent tags are mostly equal. With few warps they must all be equal, because
  // one divergent warp would double the time. Loads are issued one iteration ahead.
  const unsigned sample = threadIdx.x * (length - 1) / grouping_threads, sample_tag = load(sample).tag;
  const unsigned elements_per_block = (length + 32 * gridDim.y - 1) / (32 * gridDim.y) * 32;
  const unsigned thread_start = blockIdx.y * elements_per_block + threadIdx.x;
  auto next = load(thread_start);
  if (__syncthreads_count(sample_tag != load(sample + 1).tag) <= (elements_per_block > 256 ? 4 : 0)) {
#pragma unroll 1
    for (unsigned i = thread_start; i < min(length, (blockIdx.y + 1) * elements_per_block);
         i += grouping_threads) {
      const auto current = next;
      next = load(i + grouping_threads);
      job.compute_and_store(first + i, current);
    }
    return;
  }

  Tag loaded[tile_steps];
  for_each_step(length, [&](unsigned step, unsigned i) { loaded[step] = job.tags[first + i]; });
  if (gridDim.y > 1) partition_tags(sample_tag, sampled, lane_masks);
  unsigned ranks[tile_steps];  // tag << 16 | rank within the tag
  for_each_step(length, [&](unsigned step, unsigned) {
    const unsigned tag = clamp_tag(loaded[step], tags);
    if (tag == tags) *job.invalid_tag_flag = 1;
    ranks[step] = (lane_masks[tag] >> threadIdx.x % 32 & 1) != 0
                      ? tag << 16 | atomicAdd(&histogram.counts[tag], 1)
                      : ~0U;
  });
  histogram.compute_starts(32);
  constexpr std::uint16_t no_slot = 0xFFFF;
  for_each_step(length, [&](unsigned step, unsigned i) {
    if (ranks[step] == ~0U) return void(slot_indices[i] = no_slot);
    const unsigned tag = ranks[step] >> 16, slot_index = histogram.starts[tag] + (ranks[step] & 0xFFFF);
    start_copy(slots[slot_index].input, job.in[first + i]);
    slot_indices[i] = static_cast<std::uint16_t>(slot_index);
    if (slot_index % 32 == 0) warp_tags[slot_index / 32] = static_cast<std::uint16_t>(tag);
  });
  __pipeline_commit();
  __pipeline_wait_prior(0);
  __syncthreads();
#pragma unroll 1
  for (unsigned slot_index = threadIdx.x; slot_index < histogram.starts[tags];
       slot_index += grouping_threads) {
    const unsigned tag = warp_tags[slot_index / 32];
    if (slot_index < histogram.starts[tag] + histogram.counts[tag])
      slots[slot_index].output = job.functions.template call<Out>(tag, slots[slot_index].input);
  }
  __syncthreads();
  for_each_step(length, [&](unsigned, unsigned i) {
    if (slot_indices[i] != no_slot) job.out[first + i] = slots[slot_indices[i]].output;
  });
}

template <class Functions, class Tag, class Out, class In>
void launch_grouped(cudaStream_t stream, const dispatch_job<Functions, Tag, Out, In>& job) {
  using memory = grouping<Out, In>;
  int device = 0, sm_count = 0, shared = 0;
  check_cuda(cudaGetDevice(&device));
  check_cuda(cudaDeviceGetAttribute(&sm_count, cudaDevAttrMultiProcessorCount, device));
  check_cuda(cudaDeviceGetAttribute(&shared, cudaDevAttrMaxSharedMemoryPerBlockOptin, device));
  std::size_t max_tile_size = tile_steps * grouping_threads;
  while (memory::get_shared_bytes(max_tile_size, Functions::count) +
             3 * sizeof(tag_counts<Functions::count>) >
         static_cast<std::size_t>(shared))
    max_tile_size /= 2;

  // Blocks that share a tile read tags while others write, so `tags` must not alias `out`.
  const bool can_split_tiles = static_cast<const void*>(job.tags) != job.out;
  const std::size_t min_tile_count = ceil_div(job.count, max_tile_size);
  const std::size_t blocks_per_tile =
      std::clamp<std::size_t>(sm_count / min_tile_count, 1, can_split_tiles ? Functions::count : 1);
  const std::size_t tiles_per_wave = sm_count / blocks_per_tile;
  const auto tile = static_cast<unsigned>(
      32 * ceil_div(job.count, 32 * tiles_per_wave * ceil_div(min_tile_count, tiles_per_wave)));
  const std::size_t bytes = memory::get_shared_bytes(tile, Functions::count);
  launch(dispatch_grouped<Functions, Tag, Out, In>, {1, ceil_div(job.count, tile), blocks_per_tile},
         options{}.block_per_row().blocks({grouping_threads}).shared_bytes([bytes](dim3) { return bytes; }),
         stream, job, tile);
}

}  // namespace gridfit::detail
