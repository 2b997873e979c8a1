#include "tuner/replay/replay.hpp"

#include <algorithm>

#include "report/skip_reason.hpp"

namespace gridfit::tuner {
namespace {

/// Consecutive launches hide the cost of timing, and find the cache as a loop in the program would.
unsigned get_batch_size(double microseconds) { return microseconds < 30 ? 8 : (microseconds < 300 ? 3 : 1); }

std::vector<gpu::Allocation> locate_variables(const KernelSummary& summary, const LaunchRequest& request) {
  std::vector<gpu::Allocation> allocations;
  for (const auto& [name, is_managed, effects] : summary.variables) {
    if (is_managed && effects.written)
      throw Skip(SkipReason::unsaved_memory, "writes the managed variable {}, which the host can write too",
                 name);
    allocations.push_back({request.memory.find_variable(name), gpu::Residence::device, !is_managed});
  }
  return allocations;
}

std::vector<uint64_t> get_addresses(const std::vector<gpu::Allocation>& allocations) {
  std::vector<uint64_t> addresses(allocations.size());
  std::ranges::transform(allocations, addresses.begin(),
                         [](const gpu::Allocation& allocation) { return allocation.range.begin; });
  return addresses;
}

}  // namespace

Replay::Replay(const KernelSummary& summary, const LaunchRequest& request, const gpu::WorkStream& stream)
    : summary(summary),
      request(request),
      stream(stream),
      variables(locate_variables(summary, request)),
      launcher(request, get_addresses(variables), stream),
      arguments(request),
      timer_(stream),
      snapshot(stream) {}

gpu::Snapshot::Buffer& Replay::save_allocation(const gpu::Allocation& allocation) try {
  if (gpu::Snapshot::Buffer* saved = find_saved(allocation.range.begin)) return *saved;
  AddressRange range = allocation.range;
  if (!allocation.is_exclusive) {
    constexpr uint64_t kAlignment = 256;
    range.begin = private_copies_.emplace_back(range.size + kAlignment, allocation.residence).get_address() +
                  range.begin % kAlignment;
    stream.copy(range.begin, allocation.range.begin, range.size);
  }
  gpu::Snapshot::Buffer& buffer = snapshot.add(range);
  saved_[allocation.range.begin] = &buffer;
  return buffer;
} catch (const gpu::DriverError& error) {
  if (error.get_status() != CUDA_ERROR_OUT_OF_MEMORY) throw;
  throw Skip(SkipReason::out_of_memory,
             "writes a buffer of {} MiB, and the GPU has no room for two copies of it",
             ceil_div(allocation.range.size, 1 << 20));
}

gpu::Snapshot::Buffer* Replay::find_saved(uint64_t address) const {
  const auto found = saved_.find(address);
  return found != saved_.end() ? found->second : nullptr;
}

std::optional<gpu::Allocation> Replay::locate(uint64_t address) const {
  const auto variable = std::ranges::find_if(
      variables, [&](const gpu::Allocation& own) { return own.range.contains(address); });
  return variable != variables.end() ? *variable : request.memory.locate(address);
}

void Replay::record_reference() {
  snapshot.restore_all();
  launcher.launch(launcher.get_original(), request.shape, arguments);
  snapshot.save_reference_output();
}

gpu::Difference Replay::compare_with_reference(const Launchable& launchable) {
  snapshot.restore_all();
  launcher.launch(launchable, request.shape, arguments);
  return snapshot.compare_with_reference();
}

std::vector<double> Replay::measure(const std::vector<Launchable>& launchables, double expected_us) {
  std::vector<std::function<void()>> launches;
  launches.reserve(launchables.size());
  for (const Launchable& launchable : launchables)
    launches.emplace_back([this, &launchable] { launcher.launch(launchable, request.shape, arguments); });
  // A kernel that reads its own output never runs on it: it could get slower, or leave its buffers.
  return timer_.measure(launches, snapshot.has_inputs() ? 1 : get_batch_size(expected_us),
                        [this] { snapshot.restore_inputs(); });
}

}  // namespace gridfit::tuner
