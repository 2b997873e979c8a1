// A wide use of Thrust and CUB, for the parser and the analysis.
#include <thrust/copy.h>
#include <thrust/device_vector.h>
#include <thrust/inner_product.h>
#include <thrust/merge.h>
#include <thrust/scan.h>
#include <thrust/sequence.h>
#include <thrust/sort.h>
#include <thrust/transform.h>
#include <thrust/unique.h>

#include <cub/cub.cuh>

struct IsOdd {
  __device__ bool operator()(int value) const { return value % 2 != 0; }
};

double use_thrust(thrust::device_vector<int>& keys, thrust::device_vector<double>& values) {
  thrust::device_vector<int> other(keys.size());
  thrust::sequence(other.begin(), other.end());
  thrust::sort_by_key(keys.begin(), keys.end(), values.begin());
  thrust::inclusive_scan(values.begin(), values.end(), values.begin());
  thrust::copy_if(keys.begin(), keys.end(), other.begin(), IsOdd{});
  thrust::merge(keys.begin(), keys.end(), other.begin(), other.end(), other.begin());
  thrust::transform(keys.begin(), thrust::unique(keys.begin(), keys.end()), values.begin(),
                    cuda::std::negate<double>{});
  return thrust::inner_product(values.begin(), values.end(), values.begin(), 0.0);
}

void use_cub(void* scratch, size_t bytes, float* samples, int* counts, int n) {
  cub::DeviceHistogram::HistogramEven(scratch, bytes, samples, counts, 65, 0.f, 1.f, n);
  cub::DeviceSegmentedReduce::Max(scratch, bytes, samples, samples, n, counts, counts + 1);
  cub::DeviceRunLengthEncode::Encode(scratch, bytes, samples, samples, counts, counts, n);
}
