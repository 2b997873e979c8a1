// A 2D image kernel launched with gridfit::launch, which takes the problem size instead of a grid and block.
#include <cstdio>
#include <gridfit/gridfit.hpp>

__global__ void edges(const float* in, float* out, int width, int height) {
  const int x = blockIdx.x * blockDim.x + threadIdx.x;
  const int y = blockIdx.y * blockDim.y + threadIdx.y;
  if (x >= width || y >= height) return;
  const float centre = in[y * width + x];
  out[y * width + x] = fabsf(in[y * width + min(x + 1, width - 1)] - centre) +
                       fabsf(in[min(y + 1, height - 1) * width + x] - centre);
}

int main() {
  const int width = 1921, height = 1081;
  float *in, *out;
  if (cudaMallocManaged(&in, width * height * sizeof *in) != cudaSuccess ||
      cudaMallocManaged(&out, width * height * sizeof *out) != cudaSuccess)
    return 1;
  for (int i = 0; i < width * height; ++i) in[i] = i % width < 100 ? 0 : 1;

  gridfit::launch(edges, {width, height}, cudaStreamLegacy, in, out, width, height);

  if (cudaDeviceSynchronize() != cudaSuccess) return 1;
  int edge_count = 0;
  for (int i = 0; i < width * height; ++i) edge_count += out[i] > 0;
  printf("%d edge pixels\n", edge_count);
}
