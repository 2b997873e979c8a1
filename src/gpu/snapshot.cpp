#include "gpu/snapshot.hpp"

#include <algorithm>
#include <cstdlib>

#include "support/log.hpp"

namespace gridfit::gpu {

Snapshot::~Snapshot() {
  try {
    if (stream_.has_crashed()) return;
    stream_.synchronize();
    restore_all();
    stream_.synchronize();
  } catch (const Crash&) {
    return;  // the program cannot read the memory of a lost context
  } catch (const std::exception& error) {
    // Continuing would give the program memory that trials have changed.
    write_error_stream("gridfit: stopping the program, as its memory could not be restored after tuning: ");
    write_error_stream(error.what());
    std::abort();
  }
}

Snapshot::Buffer& Snapshot::add(const AddressRange& range, bool is_output) {
  Buffer buffer{range, Memory(range.size), is_output ? Memory(range.size) : Memory()};
  stream_.copy(buffer.backup.get_address(), range.begin, range.size);
  return buffers_.emplace_back(std::move(buffer));
}

Snapshot::Buffer* Snapshot::find(uint64_t address) {
  const auto found =
      std::ranges::find_if(buffers_, [&](const Buffer& buffer) { return buffer.range.contains(address); });
  return found != buffers_.end() ? &*found : nullptr;
}

uint64_t Snapshot::get_byte_count() const {
  uint64_t total = 0;
  for (const Buffer& buffer : buffers_) total += buffer.range.size;
  return total;
}

bool Snapshot::has_inputs() const { return std::ranges::any_of(buffers_, &Buffer::is_input); }

void Snapshot::restore(const Buffer& buffer) const {
  stream_.copy(buffer.range.begin, buffer.backup.get_address(), buffer.range.size);
}

void Snapshot::restore_all() const {
  for (const Buffer& buffer : buffers_) restore(buffer);
}

void Snapshot::restore_inputs() const {
  for (const Buffer& buffer : buffers_) {
    if (buffer.is_input) restore(buffer);
  }
}

void Snapshot::save_reference_output() const {
  for (const Buffer& buffer : buffers_)
    stream_.copy(buffer.reference_output.get_address(), buffer.range.begin, buffer.range.size);
}

Difference Snapshot::compare_with_reference() const {
  std::vector<BufferPair> pairs(buffers_.size());
  std::ranges::transform(buffers_, pairs.begin(), &Buffer::get_pair);
  return comparator_.compare(pairs);
}

}  // namespace gridfit::gpu
