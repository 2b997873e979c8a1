#include "support/parallel_copier.hpp"

#include <algorithm>
#include <atomic>
#include <condition_variable>
#include <csignal>
#include <cstring>
#include <mutex>
#include <thread>

#include "support/background_thread.hpp"
#include "support/error.hpp"

namespace gridfit {

struct ParallelCopier::State {
  static constexpr size_t kChunkBytes = size_t{128} << 10;
  static constexpr std::chrono::milliseconds kIdleTimeout{500};

  std::mutex mutex;
  std::condition_variable woken;
  unsigned worker_count = 0;
  unsigned polling_count = 0;
  std::atomic<unsigned> max_polling_count = 0;

  // These three change only while no chunk is unfinished.
  char* destination = nullptr;
  const char* source = nullptr;
  size_t byte_count = 0;
  std::atomic<size_t> unclaimed_count = 0;
  std::atomic<size_t> unfinished_count = 0;

  /// False if every chunk is claimed.
  bool copy_chunk() {
    size_t count = unclaimed_count;
    while (count > 0 && !unclaimed_count.compare_exchange_weak(count, count - 1)) continue;
    if (count == 0) return false;
    const size_t offset = (count - 1) * kChunkBytes;
    std::memcpy(destination + offset, source + offset, std::min(kChunkBytes, byte_count - offset));
    --unfinished_count;
    return true;
  }

  /// Yielding is a system call, so it is done only now and then.
  static void pause_briefly(unsigned& poll_count) {
    ++poll_count % 1024 == 0 ? std::this_thread::yield() : __builtin_ia32_pause();
  }

  void run_worker() {
    // The program may map its buffer on demand in a handler, and a blocked fault would end the process.
    sigset_t faults;
    sigemptyset(&faults);
    for (const int number : {SIGSEGV, SIGBUS}) sigaddset(&faults, number);
    pthread_sigmask(SIG_UNBLOCK, &faults, nullptr);
    std::unique_lock lock(mutex);
    while (woken.wait_for(lock, kIdleTimeout, [this] { return polling_count < max_polling_count; })) {
      const unsigned index = polling_count++;
      lock.unlock();
      for (unsigned poll_count = 0; index < max_polling_count;) {
        if (!copy_chunk()) pause_briefly(poll_count);
      }
      lock.lock();
      --polling_count;
    }
    --worker_count;
  }
};

ParallelCopier::ParallelCopier() : state_(std::make_shared<State>()) {}

void ParallelCopier::wake_workers(unsigned thread_count) try {
  const std::scoped_lock lock(state_->mutex);
  state_->max_polling_count = std::max(thread_count, 1U) - 1;
  state_->woken.notify_all();
  for (; state_->worker_count < state_->max_polling_count; ++state_->worker_count)
    start_background_thread([state = state_] { state->run_worker(); });
} catch (const Error&) {
  return;  // the caller copies the chunks that no worker claims
}

void ParallelCopier::park_workers() { state_->max_polling_count = 0; }

void ParallelCopier::copy_bytes(void* destination, const void* source, size_t byte_count) {
  State& state = *state_;
  state.destination = static_cast<char*>(destination);
  state.source = static_cast<const char*>(source);
  state.byte_count = byte_count;
  const size_t chunk_count = (byte_count + State::kChunkBytes - 1) / State::kChunkBytes;
  state.unfinished_count = chunk_count;
  state.unclaimed_count = chunk_count;
  for (unsigned poll_count = 0; state.unfinished_count > 0;) {
    if (!state.copy_chunk()) State::pause_briefly(poll_count);
  }
}

}  // namespace gridfit
