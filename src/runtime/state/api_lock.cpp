#include "runtime/state/api_lock.hpp"

#include <atomic>
#include <thread>

#include "support/clock.hpp"

namespace gridfit::runtime {
namespace {

std::atomic<bool> is_locked_exclusively = false;
std::atomic<int> active_call_count = 0;
thread_local int lock_depth = 0;

}  // namespace

SharedApiLock::SharedApiLock() {
  if (lock_depth++ > 0) return;
  for (++active_call_count; is_locked_exclusively; ++active_call_count) {
    --active_call_count;
    is_locked_exclusively.wait(true);
  }
}

SharedApiLock::~SharedApiLock() {
  if (--lock_depth == 0) --active_call_count;
}

ExclusiveApiLock::ExclusiveApiLock() {
  ++lock_depth;
  is_locked_exclusively = true;
}

ExclusiveApiLock::~ExclusiveApiLock() {
  --lock_depth;
  is_locked_exclusively = false;
  is_locked_exclusively.notify_all();
}

bool ExclusiveApiLock::wait_for_active_calls(std::chrono::milliseconds timeout) {
  const auto deadline = Clock::now() + timeout;
  while (active_call_count > 0 && Clock::now() < deadline)
    std::this_thread::sleep_for(std::chrono::microseconds(200));
  return active_call_count == 0;
}

}  // namespace gridfit::runtime
