#include <gridfit/gridfit.hpp>
#include <gridfit/loops.cuh>
#include <iostream>
#include <vector>

int main() {
  std::cout << gridfit::plan_for({"A100"}, {}, {1920, 1080}) << "\n";
  std::vector<float> values(1000, 3);
  gridfit::map(gridfit::automatic, values, [] __host__ __device__(float x) { return x * x; }, values);
  std::cout << "squared: " << values[999] << "\n";
}
