#pragma once

#include <atomic>
#include <map>
#include <mutex>
#include <set>
#include <shared_mutex>

#include "gpu/handles.hpp"

namespace gridfit::runtime {

/// The allocations whose memory is known to have only one address. Thread-safe.
class Allocations {
 public:
  /// Adds an allocation of the current context. Managed memory is not exclusive.
  void add(const AddressRange& range, bool is_exclusive);
  void remove(uint64_t begin);
  /// The allocation was exported to another process or device.
  void mark_shared(uint64_t address);
  /// Removes the allocations of destroyed contexts.
  void remove_freed();

  std::optional<AddressRange> find(uint64_t address) const;
  bool is_exclusive(uint64_t address) const;
  /// Queries the driver for memory that is not listed here.
  std::optional<gpu::Allocation> locate(uint64_t address, CUcontext context) const;
  std::vector<AddressRange> list_exclusive(CUcontext context) const;
  std::set<CUcontext> list_contexts() const;

 private:
  struct Record {
    AddressRange range;
    CUcontext context;
    bool is_exclusive = false;
  };

  const Record* find_record(uint64_t address) const;
  Record find_cached_record(uint64_t address) const;
  std::unique_lock<std::shared_mutex> lock_for_change();

  mutable std::shared_mutex mutex_;
  std::atomic<uint64_t> version_ = 1;
  std::map<uint64_t, Record, std::greater<>> records_;
};

}  // namespace gridfit::runtime
