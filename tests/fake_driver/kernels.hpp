#pragma once

#include "fake_driver/device.hpp"

struct CUfunc_st {
  CUmodule module = nullptr;
  std::string name;
  std::vector<size_t> parameter_bytes;
  uint64_t context_id = gridfit::fake::get_device().context_id;
  int local_bytes = 0;
  int max_dynamic_shared_bytes = 48 << 10;
};

namespace gridfit::fake {

/// A launch with a copy of its arguments.
class KernelLaunch {
 public:
  /// Fails if the launch is illegal.
  explicit KernelLaunch(const CUDA_KERNEL_NODE_PARAMS& parameters);

  /// Valid while this or a copy of it exists.
  const CUDA_KERNEL_NODE_PARAMS& get_parameters() const { return parameters_; }
  /// Fails if the kernel is of a context that has been reset.
  void require_live_kernel() const;
  void operator()() const;

 private:
  struct Arguments {
    std::vector<std::string> values;
    std::vector<void*> pointers;
  };

  CUDA_KERNEL_NODE_PARAMS parameters_;
  std::shared_ptr<Arguments> arguments_ = std::make_shared<Arguments>();
};

void add_captured_launch(CUgraph graph, const KernelLaunch& launch);

}  // namespace gridfit::fake
