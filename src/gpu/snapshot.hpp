#pragma once

#include <deque>

#include "gpu/memory_compare.hpp"

namespace gridfit::gpu {

/// Backups of memory ranges. The destructor restores them, unless the context has crashed.
class Snapshot {
 public:
  struct Buffer {
    AddressRange range;
    Memory backup;
    Memory reference_output;  ///< also the probe's shadow memory
    bool is_input = false;    ///< its contents affect the next launch
    unsigned sum_bits = 0;    ///< as in BufferPair

    BufferPair get_pair() const { return {range, reference_output.get_address(), sum_bits}; }
  };

  explicit Snapshot(const WorkStream& stream) : stream_(stream), comparator_(stream) {}
  Snapshot(const Snapshot&) = delete;
  Snapshot& operator=(const Snapshot&) = delete;
  ~Snapshot();

  /// Allocates the range's size in GPU memory, and as much again if it is an output.
  Buffer& add(const AddressRange& range, bool is_output = true);
  /// Null if no buffer contains `address`.
  Buffer* find(uint64_t address);
  const std::deque<Buffer>& get_buffers() const { return buffers_; }
  uint64_t get_byte_count() const;
  bool has_inputs() const;

  void restore(const Buffer& buffer) const;
  void restore_all() const;
  void restore_inputs() const;
  void save_reference_output() const;
  Difference compare_with_reference() const;
  const MemoryComparator& get_comparator() const { return comparator_; }

 private:
  const WorkStream& stream_;
  MemoryComparator comparator_;
  std::deque<Buffer> buffers_;
};

}  // namespace gridfit::gpu
