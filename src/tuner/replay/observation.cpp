#include "tuner/replay/observation.hpp"

#include <algorithm>

namespace gridfit::tuner {

Observation observe_launch(const KernelSummary& summary, const LaunchRequest& request) {
  void* const* arguments = request.arguments.data();
  Observation observation{
      request.shape.block, request.shape.grid, request.shape.grid, request.shared_bytes, {}, {}};
  for (const auto& [field, effects] : summary.pointers) {
    const int64_t value = field.read(arguments);
    // Zero may be a pointer or an offset, and is harmless as a pointer.
    if (value == 0 || value >= kLowestAddress)
      observation.buffers.push_back({field, get_alignment(value), effects.written});
  }
  for (const ArgumentField& field : summary.index_scalars) {
    const int64_t value = field.read(arguments);
    const bool is_pointer = std::ranges::contains(observation.buffers, field, &BufferRule::field) ||
                            (field.bytes == 8 && value >= kLowestAddress);
    if (!is_pointer) observation.scalars.push_back({field, value, value, get_alignment(value)});
  }
  observation.distinct = observation.padded = true;
  observation.drop_false_allocation_facts(arguments, request.memory.find);
  return observation;
}

}  // namespace gridfit::tuner
