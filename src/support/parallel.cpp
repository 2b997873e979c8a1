#include "support/parallel.hpp"

#include <sched.h>

#include <algorithm>
#include <atomic>
#include <condition_variable>
#include <exception>
#include <mutex>
#include <queue>
#include <thread>
#include <vector>

namespace gridfit {

unsigned get_core_count() {
  cpu_set_t cores;
  if (sched_getaffinity(0, sizeof cores, &cores) != 0)
    return std::max(1U, std::thread::hardware_concurrency());
  return static_cast<unsigned>(CPU_COUNT(&cores));
}

void parallel_for(size_t count, const std::function<void(size_t)>& work,
                  const std::function<void(size_t)>& done) {
  std::atomic<size_t> next = 0;
  std::mutex mutex;
  std::condition_variable changed;
  std::queue<std::pair<size_t, std::exception_ptr>> finished;

  const auto serve = [&](const std::stop_token& stop) {
    for (size_t i = next++; i < count && !stop.stop_requested(); i = next++) {
      std::exception_ptr error;
      try {
        work(i);
      } catch (...) {
        error = std::current_exception();
      }
      const std::lock_guard lock(mutex);
      finished.emplace(i, error);
      changed.notify_one();
    }
  };
  std::vector<std::jthread> workers;
  while (workers.size() < std::min<size_t>(count, get_core_count())) workers.emplace_back(serve);

  try {
    for (size_t seen = 0; seen < count; ++seen) {
      std::unique_lock lock(mutex);
      changed.wait(lock, [&] { return !finished.empty(); });
      const auto [index, error] = finished.front();
      finished.pop();
      lock.unlock();
      if (error) std::rethrow_exception(error);
      if (done) done(index);
    }
  } catch (...) {
    for (std::jthread& worker : workers) worker.request_stop();
    throw;
  }
}

}  // namespace gridfit
