// The gravitational potential at each of n bodies. Execution dominates its sweep time.
extern "C" __global__ void gravity(float* potentials, const float4* bodies, int n) {
  __shared__ float4 others[block_size_x];
  const int first = blockIdx.x * block_size_x * each + threadIdx.x;
  float4 own[each];
  float sums[each] = {};
  for (int i = 0; i < each; ++i) own[i] = bodies[first + i * block_size_x];
  for (int start = 0; start < n; start += block_size_x) {
    __syncthreads();
    if (staged) others[threadIdx.x] = bodies[start + threadIdx.x];
    __syncthreads();
    for (int j = 0; j < block_size_x; ++j) {
      const float4 other = staged ? others[j] : bodies[start + j];
      for (int i = 0; i < each; ++i) {
        const float x = other.x - own[i].x, y = other.y - own[i].y, z = other.z - own[i].z;
        sums[i] += other.w * rsqrtf(x * x + y * y + z * z + 1e-3f);
      }
    }
  }
  for (int i = 0; i < each; ++i) potentials[first + i * block_size_x] = sums[i];
}
