#include "runtime/run/context_stagers.hpp"

#include "runtime/state/process.hpp"
#include "support/core_limit.hpp"

namespace gridfit::runtime {
namespace {

bool is_staged_size(size_t byte_count, uint64_t min_bytes) {
  return min_bytes > 0 && byte_count >= min_bytes;
}

unsigned get_copy_thread_count(const CallPolicy& policy) {
  return std::min(static_cast<unsigned>(policy.copy_thread_count), get_core_limit());
}

/// The driver may queue a small asynchronous upload behind running work, where staging would have to wait.
bool can_wait_for_stream(const CopyCall& copy, bool is_upload) {
  constexpr size_t kMinWaitingUploadBytes = size_t{32} << 20;
  return copy.is_blocking || !is_upload || copy.byte_count >= kMinWaitingUploadBytes ||
         gpu::get_driver().cuStreamQuery(copy.stream) == CUDA_SUCCESS;
}

}  // namespace

void ContextStagers::prepare_context(size_t byte_count, const CallPolicy& policy) noexcept {
  if (!is_staged_size(byte_count, policy.min_upload_bytes) &&
      !is_staged_size(byte_count, policy.min_download_bytes))
    return;
  log_exceptions([&] {
    const std::unique_lock lock(mutex_, std::try_to_lock);
    if (!lock || !get_process().is_ordinary() || get_copy_thread_count(policy) < 2) return;
    const RelaxedCapture relaxed;
    const auto [entry, is_new] = stagers_.try_emplace(gpu::get_context_id(gpu::get_current_context()));
    if (is_new) entry->second.emplace();
  });
}

bool ContextStagers::stage_copy(const CopyCall& copy, const CallPolicy& policy) noexcept try {
  const std::unique_lock lock(mutex_, std::try_to_lock);
  const std::optional<calls::PageableCopy> pageable = lock ? find_pageable_copy(copy) : std::nullopt;
  if (!pageable || !is_staged_size(copy.byte_count,
                                   pageable->is_upload ? policy.min_upload_bytes : policy.min_download_bytes))
    return false;
  const auto entry = stagers_.find(gpu::get_context_id(gpu::get_current_context()));
  const unsigned thread_count = get_copy_thread_count(policy);
  if (entry == stagers_.end() || !entry->second || thread_count < 2) return false;
  const RelaxedCapture relaxed;
  if (!can_wait_for_stream(copy, pageable->is_upload)) return false;
  entry->second->copy(*pageable, copy.stream, thread_count);
  if (is_tracing())
    log_trace(format_text("a copy of {} bytes is staged on {} threads", copy.byte_count, thread_count));
  return true;
} catch (const std::exception& error) {
  log_trace(error.what());
  return false;
}

}  // namespace gridfit::runtime
