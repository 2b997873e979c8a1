#pragma once

#include <mutex>
#include <thread>
#include <vector>

#include "calls/driver_call.hpp"
#include "calls/reuse_tracker.hpp"

namespace gridfit::calls {

/// Keeps blocks from cuMemFree for cuMemAlloc, while the GPU is idle. It can know that only of a program with
/// one thread and one context, so it stops for good when it sees a second. Thread-safe.
class BlockCache {
 public:
  /// Must precede every driver call that can use the GPU or observe memory. Unless the call only allocates,
  /// frees or waits, `releases_blocks` must be set.
  void begin_call(bool releases_blocks);

  /// `forward` is the program's own call.
  CUresult allocate(CUdeviceptr* address, size_t byte_count, const DriverCall& forward);
  /// Keeps the block only if that leaves at most `max_kept_bytes` in the cache.
  CUresult free(CUdeviceptr address, size_t max_kept_bytes, const DriverCall& forward);

  /// Another function has freed this block.
  void forget_block(CUdeviceptr address);
  void forget_context();
  void stop();

  /// Whether `free` would keep this block, if it had room.
  bool predicts_reuse(CUdeviceptr address);
  /// The allocations so far that could have taken a kept block.
  uint64_t count_reusable_allocations();

 private:
  struct Block {
    CUdeviceptr address;
    size_t byte_count;
    bool is_cleared = false;
  };

  bool take_block(CUdeviceptr* address, size_t byte_count);
  bool keep_block(CUdeviceptr address, size_t max_kept_bytes);
  bool clear_blocks();
  bool release_blocks();

  std::mutex mutex_;
  bool is_stopped_ = false;
  std::thread::id thread_;
  CUcontext context_ = nullptr;
  bool is_context_current_ = false;
  ReuseTracker tracker_;
  std::vector<Block> blocks_;
  uint64_t reusable_count_ = 0;
};

}  // namespace gridfit::calls
