#include "calls/copy_stager.hpp"

#include <algorithm>
#include <bit>

namespace gridfit::calls {
namespace {

gpu::Event make_untimed_event() { return gpu::make_event(CU_EVENT_DISABLE_TIMING); }

void wait_for_event(CUevent event) {
  gpu::check(gpu::get_driver().cuEventSynchronize(event), "wait for a staged copy");
}

}  // namespace

CopyStager::CopyStager() : events_{make_untimed_event(), make_untimed_event(), make_untimed_event()} {}

/// A small copy gets small segments, so that it too has some to overlap.
size_t CopyStager::get_segment_bytes(const PageableCopy& copy) {
  return std::clamp(std::bit_floor(copy.byte_count / 4), kBufferBytes / 8, kBufferBytes);
}

CopyStager::Segment CopyStager::get_segment(const PageableCopy& copy, size_t index) const {
  const size_t offset = index * get_segment_bytes(copy);
  return {{copy.device_address + offset, copy.host_address + offset,
           std::min(get_segment_bytes(copy), copy.byte_count - offset), copy.is_upload},
          reinterpret_cast<char*>(buffers_.get_address() + index % kBufferCount * kBufferBytes),
          events_[index % kBufferCount].get()};
}

void CopyStager::start_transfer(const Segment& segment, CUstream stream) {
  CUdeviceptr destination = segment.copy.device_address;
  auto source = reinterpret_cast<CUdeviceptr>(segment.buffer);
  if (!segment.copy.is_upload) std::swap(destination, source);
  gpu::check(gpu::get_driver().cuMemcpyAsync(destination, source, segment.copy.byte_count, stream),
             "start a staged copy");
  gpu::check(gpu::get_driver().cuEventRecord(segment.transferred, stream), "mark a staged copy");
}

void CopyStager::upload(const PageableCopy& copy, size_t segment_count, CUstream stream) {
  for (size_t index = 0; index < segment_count; ++index) {
    const Segment segment = get_segment(copy, index);
    if (index >= kBufferCount) wait_for_event(segment.transferred);
    copier_.copy_bytes(segment.buffer, segment.copy.host_address, segment.copy.byte_count);
    start_transfer(segment, stream);
  }
  wait_for_event(get_segment(copy, segment_count - 1).transferred);
}

void CopyStager::download(const PageableCopy& copy, size_t segment_count, CUstream stream) {
  for (size_t index = 0, started_count = 0; index < segment_count; ++index) {
    while (started_count < std::min(segment_count, index + kBufferCount))
      start_transfer(get_segment(copy, started_count++), stream);
    const Segment segment = get_segment(copy, index);
    wait_for_event(segment.transferred);
    copier_.copy_bytes(segment.copy.host_address, segment.buffer, segment.copy.byte_count);
  }
}

void CopyStager::copy(const PageableCopy& copy, CUstream stream, unsigned thread_count) {
  // Earlier work may write the host memory. On the legacy stream, an event also follows every blocking
  // stream.
  gpu::check(gpu::get_driver().cuEventRecord(events_[0].get(), stream), "mark the work before a copy");
  wait_for_event(events_[0].get());
  copier_.wake_workers(thread_count);
  const std::shared_ptr<void> on_return(nullptr, [this](void*) { copier_.park_workers(); });
  const size_t segment_count = ceil_div(copy.byte_count, get_segment_bytes(copy));
  copy.is_upload ? upload(copy, segment_count, stream) : download(copy, segment_count, stream);
}

}  // namespace gridfit::calls
