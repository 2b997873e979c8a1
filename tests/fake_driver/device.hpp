// The state of a simulated GPU. Kernels run in the PTX interpreter, and time
// is the number of instructions run.
#pragma once

#include <cuda.h>

#include <deque>
#include <functional>
#include <list>
#include <memory>
#include <mutex>
#include <optional>

#include "harness/interpreter.hpp"
#include "support/error.hpp"

/// Work runs only when something waits for it, so a missing dependency gives a wrong result.
struct CUstream_st {
  std::deque<std::function<void()>> pending;
  uint64_t completed_count = 0;
  CUgraph capture = nullptr;
  bool is_capture_reported = true;
  bool is_blocking = false;  ///< it and the default stream wait for each other
};

namespace gridfit::fake {

/// A point in a stream.
struct Marker {
  CUstream stream = nullptr;
  uint64_t count = 0;

  bool is_reached() const { return stream == nullptr || stream->completed_count >= count; }
};

struct Allocation {
  uint64_t size = 0;
  CUmemorytype type = CU_MEMORYTYPE_DEVICE;
};

/// Ends a call with this status.
struct Failure {
  CUresult status;
};

inline void require(bool condition, CUresult status = CUDA_ERROR_INVALID_VALUE) {
  if (!condition) throw Failure{status};
}

struct Device {
  test::Interpreter interpreter;
  std::map<uint64_t, Allocation, std::greater<>> allocations;
  std::list<CUstream_st> streams{1};  ///< the first is the default stream
  CUresult fault = CUDA_SUCCESS;      ///< sticky, as on a GPU
  uint64_t stack_limit = 1024;
  uint64_t context_id = 1;

  CUstream resolve_stream(CUstream stream);
  /// With FAKE_CUDA_EAGER=1 the work runs at once, for a program that polls memory.
  Marker enqueue(CUstream stream, std::function<void()> work);
  void run_until(const Marker& marker);
  void synchronize(CUstream stream);
  /// Runs the newest stream first. Fails during a capture.
  void synchronize_all();
};

Device& get_device();

/// Runs the body of a driver function under the device's lock.
CUresult run_call(const std::function<void()>& body) noexcept;

/// Fails on a thread with no current context.
void require_context();

/// An environment variable's value, by which tests choose the simulated GPU and driver.
int get_setting(const char* name, int default_value);

}  // namespace gridfit::fake
