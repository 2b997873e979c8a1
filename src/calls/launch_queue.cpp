#include "calls/launch_queue.hpp"

namespace gridfit::calls {

void QueuedLaunch::assign(const KernelLayout& layout, const Shape& launch_shape, uint64_t dynamic_bytes,
                          void* const* arguments) {
  kernel = &layout;
  shape = launch_shape;
  shared_bytes = dynamic_bytes;
  argument_bytes.clear();
  for (const size_t byte_count : layout.parameter_bytes) {
    const auto* argument = static_cast<const char*>(*arguments++);
    argument_bytes.insert(argument_bytes.end(), argument, argument + byte_count);
  }
}

CUDA_KERNEL_NODE_PARAMS QueuedLaunch::get_parameters() {
  argument_pointers.clear();
  char* argument = argument_bytes.data();
  for (const size_t byte_count : kernel->parameter_bytes)
    argument_pointers.push_back(std::exchange(argument, argument + byte_count));
  const auto narrow = [](uint64_t value) { return static_cast<unsigned>(value); };
  return {kernel->function,
          narrow(shape.grid[0]),
          narrow(shape.grid[1]),
          narrow(shape.grid[2]),
          narrow(shape.block[0]),
          narrow(shape.block[1]),
          narrow(shape.block[2]),
          narrow(shared_bytes),
          argument_pointers.empty() ? nullptr : argument_pointers.data()};
}

CUresult QueuedLaunch::submit(CUstream stream) {
  return gpu::launch(kernel->function, shape, shared_bytes, stream, get_parameters().kernelParams);
}

bool QueuedLaunch::has_parameters_of(const QueuedLaunch& other) const {
  return shape == other.shape && shared_bytes == other.shared_bytes && argument_bytes == other.argument_bytes;
}

void LaunchQueue::push(const KernelLayout& kernel, const Shape& shape, uint64_t shared_bytes,
                       void* const* arguments) {
  launches_.at(count_).assign(kernel, shape, shared_bytes, arguments);
  ++count_;
}

}  // namespace gridfit::calls
