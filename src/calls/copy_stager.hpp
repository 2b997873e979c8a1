#pragma once

#include <array>

#include "gpu/handles.hpp"
#include "support/parallel_copier.hpp"

namespace gridfit::calls {

/// A copy between pageable host memory and the GPU.
struct PageableCopy {
  CUdeviceptr device_address = 0;
  char* host_address = nullptr;
  size_t byte_count = 0;
  bool is_upload = false;
};

/// Copies through a ring of pinned buffers, so that the host's part runs on several threads and overlaps the
/// transfers. It belongs to the context that is current at construction, and serves one caller at a time.
class CopyStager {
 public:
  CopyStager();

  /// Waits for the earlier work of `stream`, transfers on it, and returns when the data has arrived. After a
  /// DriverError, part of the data may have been copied.
  void copy(const PageableCopy& copy, CUstream stream, unsigned thread_count);

 private:
  static constexpr size_t kBufferCount = 3;
  static constexpr size_t kBufferBytes = size_t{4} << 20;

  /// The part of a copy that goes through one buffer.
  struct Segment {
    PageableCopy copy;
    char* buffer;
    CUevent transferred;
  };

  static size_t get_segment_bytes(const PageableCopy& copy);
  Segment get_segment(const PageableCopy& copy, size_t index) const;
  static void start_transfer(const Segment& segment, CUstream stream);
  void upload(const PageableCopy& copy, size_t segment_count, CUstream stream);
  void download(const PageableCopy& copy, size_t segment_count, CUstream stream);

  gpu::Memory buffers_{kBufferCount * kBufferBytes, gpu::Residence::host};
  std::array<gpu::Event, kBufferCount> events_;
  ParallelCopier copier_;
};

}  // namespace gridfit::calls
