// Each comment gives a kernel's name and the freedom that the analysis must find. Many are near misses of the
// level above. The labels are model-labelled.
#include <cassert>
#include <cstdio>

#define KERNEL extern "C" __global__ void
#define X (blockIdx.x * blockDim.x + threadIdx.x)
#define TOTAL (gridDim.x * blockDim.x)

// plain_loop: stride.
KERNEL plain_loop(float* y, const float* x, int n) {
  for (int i = X; i < n; i += TOTAL) y[i] += x[i] * x[i + 1];
}

// offset_and_pairs: stride.
KERNEL offset_and_pairs(float* y, int first, long n) {
  for (long i = first + long{X}; i <= n; i += TOTAL) y[2 * i] = y[2 * i + 1];
}

// inner_loop: stride.
KERNEL inner_loop(float* y, const float* x, int n, int m) {
  for (int i = X; i < n; i += TOTAL) {
    float sum = 0;
    for (int j = 0; j < m; ++j) sum += x[i * m + j];
    y[i] = sum;
  }
}

// dot: stride.
KERNEL dot(const float* x, const float* y, float* total, int n) {
  float sum = 0;
  for (int i = X; i < n; i += TOTAL) sum += x[i] * y[i];
  atomicAdd(total, sum);
}

// sum_from_one: regroup. Each thread adds an extra 1.
KERNEL sum_from_one(const int* x, int* total, int n) {
  int sum = 1;
  for (int i = X; i < n; i += TOTAL) sum += x[i];
  atomicAdd(total, sum);
}

// sum_plus_one: regroup.
KERNEL sum_plus_one(const int* x, int* total, int n) {
  int sum = 0;
  for (int i = X; i < n; i += TOTAL) sum += x[i];
  atomicAdd(total, sum + 1);
}

// running_sum: regroup. The partial sum is seen.
KERNEL running_sum(const int* x, int* y, int* total, int n) {
  int sum = 0;
  for (int i = X; i < n; i += TOTAL) y[i] = sum += x[i];
  atomicAdd(total, sum);
}

// decaying_sum: regroup.
KERNEL decaying_sum(const float* x, float* total, int n) {
  float sum = 0;
  for (int i = X; i < n; i += TOTAL) sum = sum * 0.5f + x[i];
  atomicAdd(total, sum);
}

// largest_sum: regroup.
KERNEL largest_sum(const int* x, int* most, int n) {
  int sum = 0;
  for (int i = X; i < n; i += TOTAL) sum += x[i];
  atomicMax(most, sum);
}

// count_threads: regroup.
KERNEL count_threads(float* y, int* threads, int n) {
  for (int i = X; i < n; i += TOTAL) y[i] = 0;
  atomicAdd(threads, 1);
}

// untested_first: regroup.
KERNEL untested_first(float* y, int n) {
  int i = X;
  do y[i] = 1;
  while ((i += TOTAL) < n);
}

// early_exit: regroup.
KERNEL early_exit(float* y, const float* x, int n) {
  for (int i = X; i < n && x[i] >= 0; i += TOTAL) y[i] = 1;
}

// double_step: regroup.
KERNEL double_step(float* y, int n) {
  for (int i = X; i < n; i += 2 * TOTAL) y[i] = 1;
}

// stores_thread: regroup.
KERNEL stores_thread(int* y, int n) {
  for (int i = X; i < n; i += TOTAL) y[i] = X;
}

// stores_lap: regroup.
KERNEL stores_lap(int* y, int n) {
  for (int i = X, lap = 0; i < n; i += TOTAL) y[i] = lap++;
}

// reads_last_lap: regroup.
KERNEL reads_last_lap(int* y, int n, int back) {
  for (int i = X; i < n; i += TOTAL) y[i] += y[i - back];
}

// scatter: regroup. Two iterations may write one place.
KERNEL scatter(int* y, const int* where, int n) {
  for (int i = X; i < n; i += TOTAL) y[where[i]] = i;
}

// uneven_halves: regroup.
KERNEL uneven_halves(int* y, int n) {
  for (int i = X; i < n; i += TOTAL) {
    y[i] = 1;
    if ((i += TOTAL) >= n) break;
    y[i] = 2;
  }
}

// carried_array: regroup.
KERNEL carried_array(float* y, const int* x, int n) {
  float seen[8] = {};
  for (int i = X; i < n; i += TOTAL) y[i] = seen[x[i] & 7] += sinf(y[i]);
}

// shrinking_bound: regroup.
KERNEL shrinking_bound(int* y, int n) {
  for (int i = X; i < n--; i += TOTAL) y[i] = 1;
}

// The kernels named counted_* have an index that cannot wrap, so nvcc computes their trip count and unrolls
// them.
#define FOR_EACH(Index, i, n)                                                                        \
  for (Index i = Index(blockIdx.x) * blockDim.x + threadIdx.x, step = Index(gridDim.x) * blockDim.x; \
       i < (n); i += step)

// counted_long: stride.
KERNEL counted_long(float* y, const float* x, long n) { FOR_EACH(long, i, n) y[i] += x[i] * x[i + 1]; }

// counted_int: stride.
KERNEL counted_int(float* y, const float* x, const float* scale, int n) {
  const float factor = *scale;
  FOR_EACH(int, i, n) y[i] = factor * x[i];
}

// counted_by_eight: stride.
KERNEL counted_by_eight(long* y, long n) {
#pragma unroll 8
  FOR_EACH(long, i, n) y[i] = i;
}

// counted_by_two: stride.
KERNEL counted_by_two(int* y, const int* x, long n) {
#pragma unroll 2
  FOR_EACH(long, i, n) {
    if (x[i] > 0) y[i] = 1;
  }
}

// counted_dot: stride.
KERNEL counted_dot(const float* x, const float* y, float* total, long n) {
  float sum = 0;
  FOR_EACH(long, i, n) sum += x[i] * y[i];
  atomicAdd(total, sum);
}

// counted_sum_from_one: regroup.
KERNEL counted_sum_from_one(const int* x, int* total, long n) {
  int sum = 1;
  FOR_EACH(long, i, n) sum += x[i];
  atomicAdd(total, sum);
}

// counted_running_sum: regroup.
KERNEL counted_running_sum(const int* x, int* y, int* total, long n) {
  int sum = 0;
  FOR_EACH(long, i, n) y[i] = sum += x[i];
  atomicAdd(total, sum);
}

// counted_decaying_sum: regroup.
KERNEL counted_decaying_sum(const float* x, float* total, long n) {
  float sum = 0;
  FOR_EACH(long, i, n) sum = sum * 0.5f + x[i];
  atomicAdd(total, sum);
}

// counted_sum_of_busy_threads: regroup. Threads with one iteration add nothing.
KERNEL counted_sum_of_busy_threads(const int* x, int* total, long n) {
  int sum = 0;
  FOR_EACH(long, i, n) sum += x[i];
  if (long{X} + TOTAL < n) atomicAdd(total, sum);
}

// counted_threads: regroup.
KERNEL counted_threads(float* y, int* threads, long n) {
  FOR_EACH(long, i, n) y[i] = 0;
  atomicAdd(threads, 1);
}

// counted_previous: regroup. It stores the previous iteration's load.
KERNEL counted_previous(int* y, const int* x, long n) {
  int previous = 0;
  FOR_EACH(long, i, n) {
    const int current = x[i];
    y[i] = previous;
    previous = current;
  }
}

// counted_last: regroup. It sees which iteration is the last.
KERNEL counted_last(int* y, long n) { FOR_EACH(long, i, n) y[i] = i + step < n; }

// counted_late_iteration: regroup. Only the hundredth iteration differs.
KERNEL counted_late_iteration(int* y, long n) {
  int iteration = 0;
  FOR_EACH(long, i, n) y[i] = ++iteration == 100;
}

// counted_neighbor: regroup.
KERNEL counted_neighbor(int* y, long n) { FOR_EACH(long, i, n) y[i] += y[i + 1]; }

// counted_halved_index: regroup. Two iterations write each element.
KERNEL counted_halved_index(int* y, const int* x, int n) { FOR_EACH(int, i, n) y[i >> 1] = x[i]; }

// counted_double_step: regroup.
KERNEL counted_double_step(int* y, long n) {
  for (long i = X; i < n; i += 2 * long{TOTAL}) y[i] = 1;
}

// A trip count in the source, which differs from the right one if `rounding` or `limit` is wrong.
__device__ void fill_counted(int* y, long n, long rounding, long limit = 0) {
  if (X >= n) return;
  const long count = (n - X + rounding) / TOTAL;
#pragma unroll 1
  for (long k = 0; k < (limit > 0 ? min(count, limit) : count); ++k) y[X + k * TOTAL] += 1;
}

// counted_by_source: stride.
KERNEL counted_by_source(int* y, long n) { fill_counted(y, n, long{TOTAL} - 1); }

// counted_too_few: regroup. The last iteration is missing if its index is n - 1.
KERNEL counted_too_few(int* y, long n) { fill_counted(y, n, long{TOTAL} - 2); }

// counted_too_many: regroup. It also runs the index n.
KERNEL counted_too_many(int* y, long n) { fill_counted(y, n, TOTAL); }

// counted_limited: regroup.
KERNEL counted_limited(int* y, long n) { fill_counted(y, n, long{TOTAL} - 1, 1000); }

// refilled_array: stride. Each iteration that reads the array overwrites it first.
KERNEL refilled_array(int* y, const int* x, int n) {
  for (int i = X; i < n; i += TOTAL) {
    const int key = x[i];
    if (key < 0) continue;
    const int multiples[3] = {key * 3, key * 5, key * 7};
    y[i] = multiples[key % 3];
  }
}

// partly_refilled_array: regroup. The last element is carried.
KERNEL partly_refilled_array(int* y, const int* x, int n) {
  int multiples[3];
  for (int i = X; i < n; i += TOTAL) {
    const int key = x[i];
    if (key < 0) continue;
    multiples[0] = key * 3;
    multiples[1] = key * 5;
    y[i] = multiples[key % 3];
    multiples[key % 5 % 3] = key;
  }
}

// image: regroup.
KERNEL image(float* y, int w, size_t pitch) {
  if (X < w) y[(size_t{blockIdx.y} * blockDim.y + threadIdx.y) * pitch + X] = TOTAL;
}

// crossed_axes: rewrite.
KERNEL crossed_axes(float* y) { y[blockIdx.x * blockDim.y + threadIdx.x] = 1; }

// stores_block_size: rewrite.
KERNEL stores_block_size(int* y) { y[X] = blockDim.x; }

// first_of_block: rewrite.
KERNEL first_of_block(int* y) {
  if (threadIdx.x == 0) y[X] = 1;
}

// two_per_thread: rewrite.
KERNEL two_per_thread(int* y) { y[blockIdx.x * blockDim.x * 2 + threadIdx.x] = 1; }

// flag_wait: fixed.
KERNEL flag_wait(volatile int* flag) {
  while (*flag == 0) continue;
}

// poll_uncached: fixed.
KERNEL poll_uncached(const int* flag, int* y) {
  while (__ldcv(flag) == 0) continue;
  y[X] = 1;
}

// poll_l2: fixed.
KERNEL poll_l2(const int* flag, int* y) {
  while (__ldcg(flag + blockIdx.x) == 0) continue;
  y[X] = 1;
}

// poll_several: fixed.
KERNEL poll_several(const int* flags, int* y, int n) {
  for (int ready = 0; ready < n;) {
    ready = 0;
    for (int j = 0; j < n; ++j) ready += __ldcg(flags + j);
  }
  y[X] = 1;
}

// search_l2: regroup. Each iteration loads another address.
KERNEL search_l2(const int* x, int* y) {
  int j = X;
  while (__ldcg(x + j) != 0) ++j;
  y[X] = j;
}

// block_atomic: fixed.
KERNEL block_atomic(int* y) { atomicAdd_block(y + X / 32, 1); }

// exchange: fixed.
KERNEL exchange(int* y) { atomicExch(y, X); }

// timed: fixed.
KERNEL timed(long long* y) { y[X] = clock64(); }

// voting: fixed.
KERNEL voting(int* y) { y[X] = __activemask(); }

// asserting: rewrite.
KERNEL asserting(const int* x) { assert(x[X] > 0); }

// indirect: fixed.
KERNEL indirect(int* y, int (*function)(int)) { y[X] = function(X); }

__device__ __noinline__ int fibonacci(int n) { return n < 2 ? n : fibonacci(n - 1) * fibonacci(n - 2) + 1; }

// recursive: fixed.
KERNEL recursive(int* y) { y[X] = fibonacci(y[X]); }

__device__ __noinline__ void wait_for_block() { __syncthreads(); }

// barrier_in_call: merge.
KERNEL barrier_in_call(int* y) {
  wait_for_block();
  y[X] = 1;
}
