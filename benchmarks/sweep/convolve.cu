// A 7x7 convolution through a shared-memory tile, with a halo of 3. Compilation dominates its sweep time.
extern "C" __global__ void convolve(float* out, const float* in, const float* filter, int n) {
  constexpr int side = 7, width = block_size_x * tile_x, height = block_size_y * tile_y;
  __shared__ float patch[height + side - 1][width + side - 1], weights[side * side];
  const int left = blockIdx.x * width, top = blockIdx.y * height;
  for (int y = threadIdx.y; y < height + side - 1; y += block_size_y) {
    for (int x = threadIdx.x; x < width + side - 1; x += block_size_x)
      patch[y][x] = in[(top + y) * (n + side - 1) + left + x];
  }
  for (int i = threadIdx.y * block_size_x + threadIdx.x; i < side * side; i += block_size_x * block_size_y)
    weights[i] = filter[i];
  __syncthreads();

  float sums[tile_y][tile_x] = {};
#pragma unroll
  for (int i = 0; i < side * side; ++i) {
    for (int y = 0; y < tile_y; ++y) {
      for (int x = 0; x < tile_x; ++x)
        sums[y][x] += weights[i] *
                      patch[threadIdx.y * tile_y + y + i / side][threadIdx.x + x * block_size_x + i % side];
    }
  }
  for (int y = 0; y < tile_y; ++y) {
    for (int x = 0; x < tile_x; ++x)
      out[(top + threadIdx.y * tile_y + y) * n + left + threadIdx.x + x * block_size_x] = sums[y][x];
  }
}
