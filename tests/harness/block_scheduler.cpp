#include "harness/block_scheduler.hpp"

#include <algorithm>

namespace gridfit::test {
namespace {

/// Completes `instruction` if every member of `threads` waits at it or has exited. Returns whether it did.
template <class IsMember>
bool try_collective(const LoadedKernel& kernel, std::span<ThreadState> threads,
                    const compiler::Instruction& instruction, IsMember is_member) {
  Participants participants;
  for (unsigned index = 0; index < threads.size(); ++index) {
    if (!is_member(index) || threads[index].has_exited()) continue;
    if (threads[index].pending != &instruction) return false;
    participants[index] = threads[index].inputs;
  }
  // A barrier's result is the same for all its threads.
  std::optional<Words> results;
  for (const auto& [index, inputs] : participants) {
    if (!results || !is_block_barrier(instruction))
      results = evaluate_collective(instruction, participants, index);
    kernel.finish_collective(threads[index], *results);
  }
  return true;
}

/// Runs until every thread has exited or waits at a barrier of the block.
void run_warp(LoadedKernel& kernel, std::span<ThreadState> warp, bool is_reversed) {
  const auto waits_for_warp = [](const ThreadState& thread) {
    return thread.pending != nullptr && !is_block_barrier(*thread.pending);
  };
  // The lanes that are furthest behind go first, so that a warp reconverges as early as it can.
  std::optional<std::pair<size_t, size_t>> earliest;
  while (true) {
    for (size_t i = 0; i < warp.size(); ++i) {
      ThreadState& thread = warp[is_reversed ? warp.size() - 1 - i : i];
      if (thread.pending == nullptr && thread.lockstep_position == earliest) kernel.resume(thread);
    }
    earliest.reset();
    for (const ThreadState& thread : warp) {
      if (thread.lockstep_position && (!earliest || thread.lockstep_position < earliest))
        earliest = thread.lockstep_position;
    }
    if (earliest) continue;
    const auto waiting = std::ranges::find_if(warp, waits_for_warp);
    if (waiting == warp.end()) return;
    const bool has_progress = std::ranges::any_of(warp, [&](const ThreadState& thread) {
      return waits_for_warp(thread) &&
             try_collective(kernel, warp, *thread.pending,
                            [mask = thread.member_mask](unsigned lane) { return (mask >> lane & 1) != 0; });
    });
    if (!has_progress) fail("the members of '{}' do not all reach it", print(*waiting->pending));
  }
}

}  // namespace

void run_block(LoadedKernel& kernel, std::span<ThreadState> threads, uint64_t seed) {
  const size_t warp_count = ceil_div(threads.size(), kWarpSize);
  for (;; ++seed) {
    const bool is_reversed = seed * 0x9E3779B97F4A7C15 >> 63 != 0;
    for (size_t i = 0; i < warp_count; ++i) {
      const size_t first = kWarpSize * (is_reversed ? warp_count - 1 - i : i);
      run_warp(kernel, threads.subspan(first, std::min<size_t>(kWarpSize, threads.size() - first)),
               is_reversed);
    }
    const auto waiting = std::ranges::find_if_not(threads, &ThreadState::has_exited);
    if (waiting == threads.end()) return;
    if (!try_collective(kernel, threads, *waiting->pending, [](unsigned) { return true; }))
      fail("threads of one block wait at different barriers");
  }
}

}  // namespace gridfit::test
