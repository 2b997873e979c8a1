#pragma once

#include "runtime/state/process.hpp"
#include "support/direct_mapped_cache.hpp"

namespace gridfit::runtime {

/// Maps the handle of a launch to what `tune` or `run` keeps about its kernel. Thread-safe, and lock-free
/// once the calling thread has seen the handle. There is one registry for each type of entry.
template <class Entry>
class KernelRegistry {
 public:
  /// `create` is called for a new handle, and must not throw. The result is
  /// valid until this thread's next call.
  template <class Create>
  const Entry& find(CUfunction handle, CUcontext context, Create create) {
    const Key key{handle, context, get_process().generation};
    CacheEntry& cached = DirectMappedCache<CacheEntry, 7>::get_entry(reinterpret_cast<uint64_t>(handle));
    if (cached.key != key) [[unlikely]] {
      const std::scoped_lock lock(mutex_);
      if (!entries_.empty() && entries_.begin()->first.generation != key.generation) entries_.clear();
      auto found = entries_.find(key);
      if (found == entries_.end())
        found = entries_.emplace(key, std::make_shared<const Entry>(create())).first;
      cached = {key, found->second};
    }
    return *cached.entry;
  }

 private:
  struct Key {
    CUfunction handle;
    CUcontext context;
    uint64_t generation;
    auto operator<=>(const Key&) const = default;
  };
  struct CacheEntry {
    Key key;
    std::shared_ptr<const Entry> entry;
  };

  std::recursive_mutex mutex_;
  std::map<Key, std::shared_ptr<const Entry>> entries_;
};

}  // namespace gridfit::runtime
