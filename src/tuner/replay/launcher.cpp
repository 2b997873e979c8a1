#include "tuner/replay/launcher.hpp"

#include <algorithm>

#include "report/skip_reason.hpp"
#include "variant/argument_buffer.hpp"

namespace gridfit::tuner {

LaunchArguments::LaunchArguments(const LaunchRequest& request) {
  for (size_t i = 0; i < request.arguments.size(); ++i) {
    const auto* bytes = static_cast<const char*>(request.arguments[i]);
    pointers_.push_back(bytes_.emplace_back(bytes, bytes + request.argument_bytes[i]).data());
  }
}

LaunchArguments::LaunchArguments(const LaunchArguments& other) : bytes_(other.bytes_) {
  for (std::vector<char>& argument : bytes_) pointers_.push_back(argument.data());
}

Launchable Launcher::wrap_uncoarsened(CUfunction variant, uint64_t shared_bytes) const {
  if (const uint64_t limit = stream_.get_device().shared_opt_in; shared_bytes > limit)
    throw Skip(SkipReason::too_large,
               "needs {} bytes of shared memory to be checked for races; the limit is {}", shared_bytes,
               limit);
  gpu::allow_shared_memory(variant, shared_bytes);
  const uint64_t max_threads = gpu::get_resources(variant).launch_bound;
  Launchable launchable{variant, {.block = request_.shape.block, .shared_bytes = shared_bytes}};
  while (get_volume(launchable.geometry.block) > max_threads)
    *std::ranges::max_element(launchable.geometry.block) /= 2;
  return launchable;
}

void Launcher::launch(const Launchable& launchable, const Shape& shape, const LaunchArguments& arguments,
                      uint64_t probe_table) const {
  const auto& [rewritten, geometry, declared] = launchable;
  const std::optional<Shape> physical =
      declared ? declared->shape : geometry.get_shape(shape, rewritten != nullptr);
  if (!physical)
    throw Skip(SkipReason::too_large, "has a grid of {}, which blocks of {} cannot cover",
               to_string(shape.grid), to_string(geometry.block));
  std::vector<void*> pointers = arguments.get_pointers();
  if (rewritten == nullptr) {
    return gpu::check(
        gpu::launch(request_.function, *physical, declared ? declared->shared_bytes : request_.shared_bytes,
                    stream_.get_handle(), pointers.data()),
        "launch a trial");
  }
  VariantArguments extended;
  gpu::check(
      gpu::launch(rewritten, *physical, geometry.shared_bytes, stream_.get_handle(),
                  extended.assemble(pointers, geometry.get_logical_grid(shape), variables_, probe_table)),
      "launch a trial");
}

}  // namespace gridfit::tuner
