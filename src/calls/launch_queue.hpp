#pragma once

#include <span>
#include <vector>

#include "gpu/handles.hpp"

namespace gridfit::calls {

/// What it takes to copy a launch and to put it in a graph.
struct KernelLayout {
  CUfunction function = nullptr;
  std::vector<size_t> parameter_bytes;
};

struct QueuedLaunch {
  const KernelLayout* kernel = nullptr;
  Shape shape;
  uint64_t shared_bytes = 0;
  std::vector<char> argument_bytes;
  std::vector<void*> argument_pointers;  ///< storage for `get_parameters`

  void assign(const KernelLayout& layout, const Shape& launch_shape, uint64_t dynamic_bytes,
              void* const* arguments);
  /// The result points into this launch.
  CUDA_KERNEL_NODE_PARAMS get_parameters();
  CUresult submit(CUstream stream);
  /// For two launches of one kernel.
  bool has_parameters_of(const QueuedLaunch& other) const;
};

/// Launches with copies of their arguments. It reuses its storage, so a loop allocates nothing.
class LaunchQueue {
 public:
  static constexpr size_t kCapacity = 64;

  void push(const KernelLayout& kernel, const Shape& shape, uint64_t shared_bytes, void* const* arguments);
  std::span<QueuedLaunch> get_launches() { return std::span(launches_).first(count_); }
  bool is_empty() const { return count_ == 0; }
  bool is_full() const { return count_ == kCapacity; }
  void clear() { count_ = 0; }

 private:
  std::vector<QueuedLaunch> launches_{kCapacity};
  size_t count_ = 0;
};

}  // namespace gridfit::calls
