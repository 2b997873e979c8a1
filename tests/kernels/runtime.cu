// The kernels of tests/programs/driver_scenarios.cpp. All take (out, in, n).
#include <cassert>

#define KERNEL(name) extern "C" __global__ void name(unsigned* out, const unsigned* in, int n)

constexpr int kRowLength = 1000;

__device__ int get_index() { return static_cast<int>(blockIdx.x * blockDim.x + threadIdx.x); }

KERNEL(advance) {
  const int i = get_index();
  if (i < n) out[i] = in[i] * 3 + i;
}

// On zeros, each of the next three gives the right result with the wrong row, guard or operand order.

KERNEL(add_next_row) {
  const int i = get_index();
  if (i < n) out[i] = in[i] + in[i + kRowLength];
}

KERNEL(copy_guarded) {
  const int i = get_index();
  if (i < n && __brev(i) >= 0x40000000) out[i] = in[i];
}

KERNEL(subtract_floats) {
  const int i = get_index();
  if (i < n) out[i] = __float_as_uint(__fsub_rn(__uint2float_rn(in[i]), __uint2float_rn(in[i] >> 4)));
}

/// `in` is past the end of the input. Each thread has its own column, so an in-place launch does not race.
KERNEL(advance_rows) {
  const int column = get_index();
  if (column >= n / 4) return;
  for (int row = 1; row < 4; ++row)
    out[row * (n / 4) + column] = in[(row - 1) * (n / 4) + column - n] * 3 + 1;
}

/// `out` and `in` are the ends of one range.
KERNEL(advance_range) {
  for (unsigned* element = out + get_index(); element < in; element += gridDim.x * blockDim.x)
    *element = *element * 3 + n;
}

KERNEL(gather) {
  const int i = get_index();
  if (i < n) out[i] = in[in[i]] + 1;
}

KERNEL(count_in_local_array) {
  const int i = get_index();
  unsigned bins[512];
  const unsigned used_count = n % 3 + 2;
  if (i >= n) return;
  for (unsigned bin = 0; bin < used_count; ++bin) bins[bin] = in[i] + bin * i;
  out[i] = bins[(in[i] + i) % used_count];
}

__constant__ unsigned __const_gain = 1;

KERNEL(apply_gain) {
  const int i = get_index();
  if (i < n) out[i] = in[i] + i * __const_gain;
}

KERNEL(shift_left) {
  const int i = get_index();
  if (i + 1 < n) out[i] = out[i + 1] / 2;
}

/// Its blocks have 32 threads. With its tags, the probe needs more shared memory than the default limit.
KERNEL(reverse_block) {
  __shared__ unsigned tile[32][129];
  const int i = get_index();
  tile[threadIdx.x][0] = i < n ? in[i] : 0;
  __syncthreads();
  const unsigned value = __shfl_xor_sync(~0U, tile[31 - threadIdx.x][0], 1);
  if (i < n) out[i] = value;
}

KERNEL(reverse_without_barrier) {
  __shared__ unsigned tile[32];
  tile[threadIdx.x] = in[get_index()];
  out[get_index()] = tile[31 - threadIdx.x];
}

KERNEL(read_unwritten) {
  __shared__ unsigned tile[33];
  tile[threadIdx.x] = in[get_index()];
  __syncthreads();
  out[get_index()] = min(tile[threadIdx.x + 1], in[n] / n);
}

KERNEL(assert_size) {
  assert(n % 4 == 0);
  if (const int i = get_index(); i < n) out[i] = in[i] * 3 + i;
}

KERNEL(assert_data) {
  const int i = get_index();
  if (i >= n) return;
  assert(in[i] != ~0U);
  out[i] = in[i] * 3 + i;
}
