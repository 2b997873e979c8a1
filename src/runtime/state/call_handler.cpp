#include "runtime/state/call_handler.hpp"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>

#include "runtime/state/process.hpp"

namespace gridfit::runtime {
namespace {

bool is_unknown_to_driver(uint64_t address) {
  unsigned memory_type = 0;
  CUpointer_attribute attribute = CU_POINTER_ATTRIBUTE_MEMORY_TYPE;
  void* value = &memory_type;
  return gpu::get_driver().cuPointerGetAttributes(1, &attribute, &value, address) == CUDA_SUCCESS &&
         memory_type == 0;
}

bool is_mapped(uint64_t address, size_t byte_count) {
  const uint64_t page_offset = address % static_cast<uint64_t>(getpagesize());
  const int saved_errno = errno;
  // With MS_ASYNC, this only checks the range.
  const int result =
      msync(reinterpret_cast<void*>(address - page_offset), byte_count + page_offset, MS_ASYNC);
  errno = saved_errno;
  return result == 0;
}

}  // namespace

std::string describe_restriction(Restriction restriction, std::string_view cause) {
  constexpr std::array kEffects{"Launches are not batched", "Allocations are not kept",
                                "Launches are not batched and allocations are not kept"};
  return format_text("{}, because {}.", kEffects.at(std::to_underlying(restriction)), cause);
}

CUcontext find_batching_context(const LaunchCall& launch) {
  // The timer's thread cannot name another thread's default stream.
  const bool is_batchable = launch.handle != nullptr && launch.pass_through_reason == nullptr &&
                            launch.extra == nullptr && launch.stream != CU_STREAM_PER_THREAD &&
                            get_process().is_ordinary();
  return is_batchable ? get_process().get_launch_context(launch.stream) : nullptr;
}

std::optional<calls::PageableCopy> find_pageable_copy(const CopyCall& copy) {
  const Process& process = get_process();
  CUcontext context = process.is_ordinary() ? process.get_launch_context(copy.stream) : nullptr;
  if (context == nullptr) return std::nullopt;
  const bool is_upload = copy.direction == CopyDirection::by_address
                             ? process.allocations.is_exclusive(copy.destination)
                             : copy.direction == CopyDirection::upload;
  const uint64_t device = is_upload ? copy.destination : copy.source;
  const uint64_t host = is_upload ? copy.source : copy.destination;
  const std::optional<gpu::Allocation> allocation =
      process.allocations.is_exclusive(device) ? process.allocations.locate(device, context) : std::nullopt;
  if (!allocation || !allocation->is_exclusive || copy.byte_count > allocation->range.end() - device ||
      !is_unknown_to_driver(host) || !is_unknown_to_driver(host + copy.byte_count - 1) ||
      !is_mapped(host, copy.byte_count))
    return std::nullopt;
  return calls::PageableCopy{device, reinterpret_cast<char*>(host), copy.byte_count, is_upload};
}

std::string get_program_name() {
  std::error_code ignored;
  std::string name = fs::read_symlink("/proc/self/exe", ignored).filename();
  // JSON holds only valid UTF-8.
  std::ranges::replace_if(name, [](unsigned char byte) { return byte >= 0x80; }, '?');
  return name;
}

}  // namespace gridfit::runtime
