#pragma once

namespace gridfit::calls {

/// Counts the driver calls that this thread is inside. The hooks leave a nested call alone: it comes from
/// another interposer or a signal handler, and the thread may hold a lock.
class CallDepth {
 public:
  CallDepth() { ++depth; }
  CallDepth(const CallDepth&) = delete;
  CallDepth& operator=(const CallDepth&) = delete;
  ~CallDepth() { --depth; }

  static int get() { return depth; }

 private:
  static inline thread_local constinit int depth = 0;
};

}  // namespace gridfit::calls
