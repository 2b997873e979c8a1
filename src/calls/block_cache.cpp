#include "calls/block_cache.hpp"

#include <algorithm>

#include "gpu/handles.hpp"
#include "support/log.hpp"

namespace gridfit::calls {
namespace {

constexpr size_t kMaxBlockCount = 64;

}  // namespace

void BlockCache::begin_call(bool releases_blocks) {
  const std::scoped_lock lock(mutex_);
  if (is_stopped_) return;
  CUcontext current = gpu::get_current_context();
  if (context_ == nullptr) context_ = current;
  if (thread_ == std::thread::id()) thread_ = std::this_thread::get_id();
  is_context_current_ = current != nullptr;
  is_stopped_ = thread_ != std::this_thread::get_id() || (current != nullptr && current != context_);
  if (is_stopped_) log_trace("allocations are not kept: the program has a second thread or context");
  if (!releases_blocks && !is_stopped_) return;
  release_blocks();
  tracker_.record_release();
}

CUresult BlockCache::allocate(CUdeviceptr* address, size_t byte_count, const DriverCall& forward) {
  CUresult status = address != nullptr && take_block(address, byte_count) ? CUDA_SUCCESS : forward();
  std::unique_lock lock(mutex_);
  if (status == CUDA_ERROR_OUT_OF_MEMORY && release_blocks()) {
    lock.unlock();
    status = forward();
    lock.lock();
  }
  if (status == CUDA_SUCCESS && !is_stopped_ && tracker_.record_allocation(*address, byte_count))
    ++reusable_count_;
  return status;
}

CUresult BlockCache::free(CUdeviceptr address, size_t max_kept_bytes, const DriverCall& forward) {
  return keep_block(address, max_kept_bytes) ? CUDA_SUCCESS : forward();
}

bool BlockCache::take_block(CUdeviceptr* address, size_t byte_count) {
  const std::scoped_lock lock(mutex_);
  const auto block = std::ranges::find(blocks_, byte_count, &Block::byte_count);
  if (block == blocks_.end() || !is_context_current_) return false;
  if (!block->is_cleared && !clear_blocks()) {
    release_blocks();
    return false;
  }
  *address = block->address;
  blocks_.erase(block);
  if (is_tracing()) log_trace(format_text("a kept block of {} bytes is reused", byte_count));
  return true;
}

bool BlockCache::keep_block(CUdeviceptr address, size_t max_kept_bytes) {
  std::unique_lock lock(mutex_);
  if (is_stopped_) return false;
  const std::optional<size_t> byte_count = tracker_.record_free(address);
  // The driver must judge an unknown address, such as that of a second free, as if nothing were kept.
  if (!byte_count) release_blocks();
  if (!byte_count || !is_context_current_ || !tracker_.predicts_reuse(*byte_count)) return false;
  size_t kept_bytes = *byte_count;
  for (const Block& block : blocks_) kept_bytes += block.byte_count;
  if (kept_bytes > max_kept_bytes || blocks_.size() == kMaxBlockCount) return false;
  // A running kernel may be waiting for another thread's first call.
  lock.unlock();
  const bool is_idle = gpu::get_driver().cuCtxSynchronize() == CUDA_SUCCESS;
  lock.lock();
  if (!is_idle || is_stopped_) return false;
  blocks_.push_back({address, *byte_count});
  return true;
}

/// Pages that the driver maps anew are zero. CUDA does not promise that, but programs rely on it by mistake.
bool BlockCache::clear_blocks() {
  for (Block& block : blocks_) {
    if (!std::exchange(block.is_cleared, true) &&
        gpu::get_driver().cuMemsetD8Async(block.address, 0, block.byte_count, nullptr) != CUDA_SUCCESS)
      return false;
  }
  return gpu::get_driver().cuCtxSynchronize() == CUDA_SUCCESS;
}

/// False if there were none.
bool BlockCache::release_blocks() {
  if (blocks_.empty()) return false;
  const gpu::ContextScope scope(context_);
  for (const Block& block : blocks_) gpu::get_driver().cuMemFree(block.address);
  blocks_.clear();
  return true;
}

void BlockCache::forget_block(CUdeviceptr address) {
  const std::scoped_lock lock(mutex_);
  tracker_.record_free(address);
  tracker_.record_release();
}

void BlockCache::forget_context() {
  const std::scoped_lock lock(mutex_);
  context_ = nullptr;
  tracker_ = {};
}

void BlockCache::stop() {
  const std::scoped_lock lock(mutex_);
  is_stopped_ = true;
  release_blocks();
}

bool BlockCache::predicts_reuse(CUdeviceptr address) {
  const std::scoped_lock lock(mutex_);
  const std::optional<size_t> byte_count = tracker_.find_size(address);
  return !is_stopped_ && byte_count && tracker_.predicts_reuse(*byte_count);
}

uint64_t BlockCache::count_reusable_allocations() {
  const std::scoped_lock lock(mutex_);
  return reusable_count_;
}

}  // namespace gridfit::calls
