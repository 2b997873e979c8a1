#include "calls/reuse_tracker.hpp"

namespace gridfit::calls {

bool ReuseTracker::record_allocation(CUdeviceptr address, size_t byte_count) {
  live_sizes_[address] = byte_count;
  const auto freed = freed_sizes_.find(byte_count);
  if (freed == freed_sizes_.end()) return false;
  freed_sizes_.erase(freed);
  reused_sizes_.insert(byte_count);
  return true;
}

std::optional<size_t> ReuseTracker::record_free(CUdeviceptr address) {
  const auto live = live_sizes_.extract(address);
  if (live.empty()) return std::nullopt;
  freed_sizes_.insert(live.mapped());
  return live.mapped();
}

std::optional<size_t> ReuseTracker::find_size(CUdeviceptr address) const {
  const auto live = live_sizes_.find(address);
  return live != live_sizes_.end() ? std::optional(live->second) : std::nullopt;
}

void ReuseTracker::record_release() {
  for (const size_t byte_count : freed_sizes_) reused_sizes_.erase(byte_count);
  freed_sizes_.clear();
}

}  // namespace gridfit::calls
