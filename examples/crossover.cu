// Finds the size from which the GPU is faster than the CPU. Each element's tag
// selects one of three functions.
#include <gridfit/crossover.cuh>
#include <iostream>

struct ByTag {
  __host__ __device__ float operator()(int tag, float x) const {
    if (tag == 0) return sqrtf(expf(x)) * sinf(x);
    return tag == 1 ? logf(1 + x * x) : x * x + 1;
  }
};

int main() {
  std::vector<int> tags;
  std::vector<float> values;
  for (unsigned i = 0; i < 300; ++i) {
    tags.push_back((i * 2654435761u >> 16) % 3);
    values.push_back(i / 100.f);
  }
  std::cout << gridfit::crossover<float>(ByTag{}, tags, values);
}
