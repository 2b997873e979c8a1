#pragma once

#include <pthread.h>

#include <array>

#include "support/hash.hpp"

namespace gridfit {

/// The calling thread's cache of 2^IndexBits entries. Callers compare the entry's key themselves.
///
/// The entries are on the heap, because a preloaded library's thread-local storage is taken
/// from every thread's stack. They outlive the main thread's `thread_local` objects, as
/// programs call CUDA from static destructors.
template <class Entry, unsigned IndexBits>
class DirectMappedCache {
 public:
  static Entry& get_entry(uint64_t key) {
    if (entries == nullptr) [[unlikely]]
      allocate_entries();
    return (*entries)[top_hash_bits(key, IndexBits)];
  }

 private:
  using Entries = std::array<Entry, size_t{1} << IndexBits>;

  static void allocate_entries() {
    static const pthread_key_t owner = [] {
      pthread_key_t key{};
      pthread_key_create(&key, [](void* owned) {
        delete static_cast<Entries*>(owned);
        entries = nullptr;
      });
      return key;
    }();
    pthread_setspecific(owner, entries = new Entries{});
  }

  static inline thread_local Entries* entries = nullptr;
};

}  // namespace gridfit
