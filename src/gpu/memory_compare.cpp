#include "gpu/memory_compare.hpp"

namespace gridfit::gpu {

Difference MemoryComparator::compare(std::span<const BufferPair> pairs) const {
  const Shape shape = stream_.get_filling_shape();
  stream_.clear({result_.get_address(), sizeof(unsigned)});
  for (const auto& [actual, expected, sum_bits] : pairs) {
    if (sum_bits == 0) {
      stream_.launch_helper("compare_bits", shape, actual.begin, expected, actual.size,
                            result_.get_address());
    } else {
      stream_.launch_helper("compare_sums", shape, actual.begin, expected, actual.size / (sum_bits / 8),
                            sum_bits, result_.get_address());
    }
  }
  unsigned worst = 0;
  stream_.download(&worst, result_.get_address(), sizeof worst);
  return static_cast<Difference>(worst);
}

}  // namespace gridfit::gpu
