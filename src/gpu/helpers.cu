// The kernels that gridfit itself launches while it tunes.
#include <cuda_fp16.h>

#include "gpu/test_data.hpp"

using gridfit::gpu::Difference;

namespace {

__device__ size_t get_thread_index() { return size_t{blockIdx.x} * blockDim.x + threadIdx.x; }
__device__ size_t get_thread_count() { return size_t{gridDim.x} * blockDim.x; }

template <class Number>
__device__ bool exceeds_tolerance(const void* a, const void* b, size_t i, double tolerance) {
  const double x = static_cast<const Number*>(a)[i];
  const double y = static_cast<const Number*>(b)[i];
  return !(x == y || (isnan(x) && isnan(y)) || fabs(x - y) <= tolerance * fmax(1.0, fmax(fabs(x), fabs(y))));
}

__device__ void record_difference(unsigned* worst, Difference difference) {
  const auto value = static_cast<unsigned>(difference);
  if (value > *static_cast<volatile unsigned*>(worst)) atomicMax(worst, value);
}

}  // namespace

/// Keeps the GPU busy while the host queues the launches that are to be timed.
extern "C" __global__ void pause_for(long long cycles) {
  const long long start = clock64();
  while (clock64() - start < cycles) continue;
}

extern "C" __global__ void set_deadline(uint64_t* deadline, uint64_t timeout_ns) {
  uint64_t now = 0;
  asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(now));
  *deadline = now + timeout_ns;
}

extern "C" __global__ void fill_data(uint64_t begin, uint64_t end, gridfit::gpu::DataRecipe recipe) {
  for (uint64_t address = begin / 8 * 8 + 8 * get_thread_index(); address < end;
       address += 8 * get_thread_count()) {
    const uint64_t word = generate_word(recipe, address);
    if (address >= begin && address + 8 <= end) {
      *reinterpret_cast<uint64_t*>(address) = word;
      continue;
    }
    for (uint64_t byte = max(address, begin); byte < min(address + 8, end); ++byte)
      *reinterpret_cast<uint8_t*>(byte) = word >> 8 * (byte - address);
  }
}

extern "C" __global__ void compare_bits(const uint8_t* a, const uint8_t* b, size_t bytes, unsigned* worst) {
  const bool is_aligned = (reinterpret_cast<uintptr_t>(a) | reinterpret_cast<uintptr_t>(b)) % 8 == 0;
  const size_t word_count = is_aligned ? bytes / 8 : 0;
  Difference own = Difference::none;
#pragma unroll 4
  for (size_t i = get_thread_index(); i < word_count; i += get_thread_count()) {
    const Difference difference = gridfit::gpu::compare_words(reinterpret_cast<const uint64_t*>(a)[i],
                                                              reinterpret_cast<const uint64_t*>(b)[i]);
    if (difference > own) own = difference;
  }
  for (size_t i = 8 * word_count + get_thread_index(); i < bytes; i += get_thread_count()) {
    if (a[i] != b[i]) own = Difference::values;
  }
  if (own != Difference::none) record_difference(worst, own);
}

/// For sums whose order has changed. The tolerances allow for millions of terms.
extern "C" __global__ void compare_sums(const void* a, const void* b, size_t count, unsigned bits,
                                        unsigned* worst) {
  for (size_t i = get_thread_index(); i < count; i += get_thread_count()) {
    const bool differs = bits == 64 ? exceeds_tolerance<double>(a, b, i, 1e-9)
                                    : (bits == 32 ? exceeds_tolerance<float>(a, b, i, 1e-3)
                                                  : exceeds_tolerance<__half>(a, b, i, 5e-2));
    if (differs) record_difference(worst, Difference::values);
  }
}
