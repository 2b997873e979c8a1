// While a launch is replayed, no other thread may give the GPU work, write its memory or free it.
#pragma once

#include <chrono>

namespace gridfit::runtime {

/// Held during a driver call. It is recursive, and waits while another thread holds the ExclusiveApiLock.
class SharedApiLock {
 public:
  SharedApiLock();
  SharedApiLock(const SharedApiLock&) = delete;
  SharedApiLock& operator=(const SharedApiLock&) = delete;
  ~SharedApiLock();
};

/// Blocks new driver calls of other threads. Only one may exist at a time.
class ExclusiveApiLock {
 public:
  ExclusiveApiLock();
  ExclusiveApiLock(const ExclusiveApiLock&) = delete;
  ExclusiveApiLock& operator=(const ExclusiveApiLock&) = delete;
  ~ExclusiveApiLock();

  /// Waits until the calls that had already started return. False on timeout.
  static bool wait_for_active_calls(std::chrono::milliseconds timeout);
};

}  // namespace gridfit::runtime
