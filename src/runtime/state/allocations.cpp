#include "runtime/state/allocations.hpp"

#include "support/direct_mapped_cache.hpp"

namespace gridfit::runtime {
namespace {

using gpu::get_driver;

template <class Value>
std::optional<Value> get_pointer_attribute(CUpointer_attribute attribute, uint64_t address) {
  Value value{};
  return get_driver().cuPointerGetAttribute(&value, attribute, address) == CUDA_SUCCESS ? std::optional(value)
                                                                                        : std::nullopt;
}

std::optional<AddressRange> find_mapping(uint64_t address) {
  CUdeviceptr begin = 0;
  size_t size = 0;
  if (get_driver().cuMemGetAddressRange(&begin, &size, address) != CUDA_SUCCESS) return std::nullopt;
  return AddressRange{begin, size};
}

/// With virtual memory, one buffer may be many mappings side by side in one reservation.
std::optional<AddressRange> find_contiguous_mappings(uint64_t address) {
  const auto begin = get_pointer_attribute<uint64_t>(CU_POINTER_ATTRIBUTE_RANGE_START_ADDR, address);
  const auto size = get_pointer_attribute<uint64_t>(CU_POINTER_ATTRIBUTE_RANGE_SIZE, address);
  if (!begin || !size) return std::nullopt;
  const AddressRange reserved{*begin, *size};
  std::optional<AddressRange> range = find_mapping(address);
  if (!range) return reserved.contains(address) ? std::optional(reserved) : std::nullopt;
  const auto find_neighbor = [&](uint64_t at) {
    return reserved.contains(at) ? find_mapping(at) : std::nullopt;
  };
  while (const std::optional<AddressRange> next = find_neighbor(range->end()))
    range->size = next->end() - range->begin;
  while (const std::optional<AddressRange> before = find_neighbor(range->begin - 1))
    range = {before->begin, range->end() - before->begin};
  return range;
}

}  // namespace

void Allocations::add(const AddressRange& range, bool is_exclusive) {
  CUcontext context = gpu::get_current_context();
  const auto lock = lock_for_change();
  // Whatever was here has been freed in a way that no hook sees, such as by a graph.
  for (auto old = records_.upper_bound(range.end());
       old != records_.end() && old->second.range.end() > range.begin;)
    old = records_.erase(old);
  records_[range.begin] = {range, context, is_exclusive};
}

void Allocations::remove(uint64_t begin) {
  const auto lock = lock_for_change();
  records_.erase(begin);
}

void Allocations::mark_shared(uint64_t address) {
  const auto lock = lock_for_change();
  if (const Record* record = find_record(address)) records_.at(record->range.begin).is_exclusive = false;
}

void Allocations::remove_freed() {
  const auto lock = lock_for_change();
  std::erase_if(records_, [](const auto& entry) {
    return !get_pointer_attribute<uint64_t>(CU_POINTER_ATTRIBUTE_BUFFER_ID, entry.first);
  });
}

const Allocations::Record* Allocations::find_record(uint64_t address) const {
  const auto below = records_.lower_bound(address);
  return below != records_.end() && below->second.range.contains(address) ? &below->second : nullptr;
}

std::unique_lock<std::shared_mutex> Allocations::lock_for_change() {
  std::unique_lock lock(mutex_);
  ++version_;
  return lock;
}

/// Every launch looks up its buffers, so each thread caches the results.
Allocations::Record Allocations::find_cached_record(uint64_t address) const {
  struct CacheEntry {
    uint64_t address, version;
    Record record;
  };
  CacheEntry& entry = DirectMappedCache<CacheEntry, 6>::get_entry(address);
  if (entry.address != address || entry.version != version_) {
    const std::shared_lock lock(mutex_);
    const Record* record = find_record(address);
    entry = {address, version_, record != nullptr ? *record : Record{}};
  }
  return entry.record;
}

std::optional<AddressRange> Allocations::find(uint64_t address) const {
  const AddressRange range = find_cached_record(address).range;
  return range.size != 0 ? std::optional(range) : std::nullopt;
}

bool Allocations::is_exclusive(uint64_t address) const { return find_cached_record(address).is_exclusive; }

std::optional<gpu::Allocation> Allocations::locate(uint64_t address, CUcontext context) const {
  const std::shared_lock lock(mutex_);
  if (const Record* record = find_record(address)) {
    return gpu::Allocation{record->range, gpu::Residence::device,
                           record->is_exclusive && record->context == context};
  }
  const auto type = get_pointer_attribute<unsigned>(CU_POINTER_ATTRIBUTE_MEMORY_TYPE, address);
  const std::optional<AddressRange> range = type ? find_contiguous_mappings(address) : std::nullopt;
  if (!range) return std::nullopt;
  return gpu::Allocation{*range, type == CU_MEMORYTYPE_HOST ? gpu::Residence::host : gpu::Residence::device,
                         false};
}

std::vector<AddressRange> Allocations::list_exclusive(CUcontext context) const {
  const std::shared_lock lock(mutex_);
  std::vector<AddressRange> ranges;
  for (const auto& [begin, record] : records_) {
    if (record.is_exclusive && record.context == context) ranges.push_back(record.range);
  }
  return ranges;
}

std::set<CUcontext> Allocations::list_contexts() const {
  const std::shared_lock lock(mutex_);
  std::set<CUcontext> found;
  for (const auto& [begin, record] : records_) found.insert(record.context);
  found.erase(nullptr);
  return found;
}

}  // namespace gridfit::runtime
