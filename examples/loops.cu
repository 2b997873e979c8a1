// for_each, map and dispatch. `automatic` selects the faster processor, so this also runs without a GPU.
#include <cstdio>
#include <cuda/std/mdspan>
#include <gridfit/loops.cuh>
#include <vector>

struct Add {
  __host__ __device__ float operator()(float a, float b) const { return a + b; }
};

int main() {
  const int n = 1000;
  std::vector<float> a(n * n), sums(n * n);
  std::vector<int> tags(n * n);

  gridfit::for_each(gridfit::cpu, {n, n}, [&](size_t x, size_t y) {
    a[y * n + x] = y;
    tags[y * n + x] = x % 2;
  });

  using Sides = cuda::std::dextents<int, 2>;
  const cuda::std::mdspan<float, Sides> out(sums.data(), n, n), matrix(a.data(), n, n);
  const cuda::std::mdspan<float, Sides, cuda::std::layout_left> transposed(a.data(), n, n);
  gridfit::map(gridfit::automatic, out, Add{}, matrix, transposed);

  const auto root = [] __host__ __device__(float x) { return sqrtf(x); };
  const auto square = [] __host__ __device__(float x) { return x * x; };
  gridfit::dispatch(gridfit::automatic, tags, sums, sums, root, square);

  printf("%g %g\n", out(5, 4), out(5, 3));
}
