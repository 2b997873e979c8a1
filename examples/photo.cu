// A plain CUDA program, independent of gridfit, that sharpens and rotates an image. `make demo` tunes it.
#include <cstdio>
#include <cstdlib>
#include <string_view>
#include <vector>

__global__ void to_grey(const uchar4* colour, float* grey, int n) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n) grey[i] = 0.299f * colour[i].x + 0.587f * colour[i].y + 0.114f * colour[i].z;
}

__global__ void sharpen(const float* in, float* out, int width, int height, int radius) {
  int x = blockIdx.x * blockDim.x + threadIdx.x;
  int y = blockIdx.y * blockDim.y + threadIdx.y;
  if (x < radius || y < radius || x >= width - radius || y >= height - radius) return;
  float sum = 0;
  for (int dy = -radius; dy <= radius; ++dy)
    for (int dx = -radius; dx <= radius; ++dx) sum += in[(y + dy) * width + x + dx];
  out[y * width + x] = 2 * in[y * width + x] - sum / ((2 * radius + 1) * (2 * radius + 1));
}

__global__ void rotate(const float* in, unsigned char* out, int width, int height) {
  int x = blockIdx.x * blockDim.x + threadIdx.x;
  int y = blockIdx.y * blockDim.y + threadIdx.y;
  if (x < width && y < height) out[x * height + y] = fminf(fmaxf(in[y * width + x], 0), 255);
}

void check_cuda(cudaError_t status) {
  if (status == cudaSuccess) return;
  fprintf(stderr, "photo: %s\n", cudaGetErrorString(status));
  exit(1);
}

int main() {
  const int width = 7680, height = 4320, n = width * height;
  std::vector<unsigned> pixels(n);
  for (int i = 0; i < n; ++i) pixels[i] = i * 2654435761u;

  uchar4* colour;
  float *grey, *sharp;
  unsigned char* result;
  check_cuda(cudaMalloc(&colour, n * sizeof *colour));
  check_cuda(cudaMalloc(&grey, n * sizeof *grey));
  check_cuda(cudaMalloc(&sharp, n * sizeof *sharp));
  check_cuda(cudaMalloc(&result, n));
  check_cuda(cudaMemcpy(colour, pixels.data(), n * sizeof *colour, cudaMemcpyHostToDevice));
  check_cuda(cudaMemset(sharp, 0, n * sizeof *sharp));

  cudaEvent_t start, stop;
  check_cuda(cudaEventCreate(&start));
  check_cuda(cudaEventCreate(&stop));
  const int frames = 50;
  const dim3 block(16, 16), grid((width + 15) / 16, (height + 15) / 16);
  for (int frame = -1; frame < frames; ++frame) {
    if (frame == 0) check_cuda(cudaEventRecord(start));  // frame -1 is a warm-up
    to_grey<<<(n + 255) / 256, 256>>>(colour, grey, n);
    sharpen<<<grid, block>>>(grey, sharp, width, height, 2);
    rotate<<<grid, block>>>(sharp, result, width, height);
  }
  check_cuda(cudaEventRecord(stop));

  std::vector<char> image(n);
  check_cuda(cudaMemcpy(image.data(), result, n, cudaMemcpyDeviceToHost));
  float milliseconds = 0;
  check_cuda(cudaEventElapsedTime(&milliseconds, start, stop));
  printf("checksum %016zx, %.0f us a frame\n", std::hash<std::string_view>{}({image.data(), image.size()}),
         1e3 * milliseconds / frames);
}
