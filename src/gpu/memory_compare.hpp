#pragma once

#include <span>

#include "gpu/work_stream.hpp"

namespace gridfit::gpu {

struct BufferPair {
  AddressRange actual;
  CUdeviceptr expected = 0;
  unsigned sum_bits = 0;  ///< if not 0, it holds floating-point sums of this width, which have a tolerance
};

class MemoryComparator {
 public:
  explicit MemoryComparator(const WorkStream& stream) : stream_(stream) {}

  /// The worst difference in any pair.
  Difference compare(std::span<const BufferPair> pairs) const;

 private:
  const WorkStream& stream_;
  Memory result_{sizeof(unsigned)};
};

}  // namespace gridfit::gpu
