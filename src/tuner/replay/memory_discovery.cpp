#include "tuner/replay/memory_discovery.hpp"

#include <algorithm>
#include <ranges>

namespace gridfit::tuner {
namespace {

constexpr int kMaxProbeRounds = 16;
constexpr std::string_view kNotRestorable = "memory that the host or another process can write too";

class MemoryDiscovery {
 public:
  MemoryDiscovery(Replay& replay, const ProbeSummary& probe_summary, const std::vector<BufferRule>& buffers)
      : replay_(replay),
        probe_summary_(probe_summary),
        buffers_(buffers),
        original_arguments_(replay.request) {
    for (const BufferRule& rule : buffers) {
      const uint64_t pointer = original_arguments_.read(rule.field);
      const auto own = std::ranges::find(replay.summary.pointers, rule.field,
                                         [](const auto& entry) { return entry.first; });
      roots_.push_back({pointer, own->second, replay.locate(pointer)});
    }
    for (const auto& [variable, allocation] : std::views::zip(replay.summary.variables, replay.variables))
      roots_.push_back({allocation.range.begin, variable.effects, allocation});
    // The guess is nearly always right, which saves a round.
    for (const Root& root : roots_) {
      if (root.effects.written && root.allocation && root.allocation->is_exclusive)
        replay.save_allocation(*root.allocation);
      if (root.allocation && probe_summary.has_unresolved_access)
        searched_.try_emplace(root.allocation->range.begin, *root.allocation);
    }
    if (!probe_summary.has_unresolved_access) return;
    for (const AddressRange& range : replay.request.memory.list_exclusive())
      searched_.try_emplace(range.begin, gpu::Allocation{range, gpu::Residence::device, true});
  }

  MemoryMap run(ProbeRunner& probe, const TimeBudget& budget) {
    for (int round = 0; round < kMaxProbeRounds; ++round) {
      const ProbeResult result =
          probe.run(build_input(budget), replay_.arguments, [this] { replay_.snapshot.restore_all(); });
      replay_.snapshot.restore_all();
      if (result.has(probe_table::kTimedOut)) TimeBudget::throw_exhausted();
      const bool has_new_searched_range = update_searched_ranges(result);
      if (update_roots(result) || has_new_searched_range) {
        relocate_arguments();
        continue;
      }
      check_result(result);
      return build_memory_map(result);
    }
    throw Skip(SkipReason::unsaved_memory, "still writes outside the saved memory after {} instrumented runs",
               kMaxProbeRounds);
  }

 private:
  struct Root {
    uint64_t original_pointer = 0;
    MemoryEffects effects;
    std::optional<gpu::Allocation> allocation;
    OffsetRange extent{};
    uint64_t displacement = 0;  ///< from the allocation to its private copy
  };

  gpu::Snapshot::Buffer* find_saved(const Root& root) const {
    if (!root.allocation || (!root.allocation->is_exclusive && root.displacement == 0)) return nullptr;
    return replay_.find_saved(root.allocation->range.begin);
  }

  static probe_table::Entry make_entry(const AddressRange& loadable, const gpu::Snapshot::Buffer* saved) {
    return saved != nullptr
               ? probe_table::Entry{loadable, saved->range, saved->reference_output.get_address()}
               : probe_table::Entry{loadable};
  }

  ProbeInput build_input(const TimeBudget& budget) const {
    // A thread exits at its first stray store, so its loads are those that the program makes anyway.
    ProbeInput input{
        .shape = replay_.request.shape, .exits_on_stray = true, .timeout = budget.get_remaining() / 8};
    const bool is_relocated =
        std::ranges::any_of(roots_, [](const Root& root) { return root.displacement != 0; });
    for (const Root& root : roots_) {
      const uint64_t pointer = input.root_pointers.emplace_back(root.original_pointer + root.displacement);
      AddressRange loadable{0, UINT64_MAX};
      // That no longer holds once arguments have moved: a loop over [first, last) might not end. Nor does it
      // if other threads wait for this one's data.
      if (is_relocated || replay_.summary.freedom == TransformLevel::merge)
        loadable = root.allocation
                       ? AddressRange{root.allocation->range.begin + pointer - root.original_pointer,
                                      root.allocation->range.size}
                       : AddressRange{};
      input.root_entries.push_back(make_entry(loadable, find_saved(root)));
    }
    for (const auto& [begin, allocation] : searched_)
      input.searched_entries.push_back(
          make_entry(allocation.range, allocation.is_exclusive ? replay_.find_saved(begin) : nullptr));
    return input;
  }

  /// Returns whether the next round will differ.
  bool update_roots(const ProbeResult& result) {
    bool has_changed = false;
    for (auto [root, extent, static_root] :
         std::views::zip(roots_, result.root_extents, probe_summary_.roots)) {
      if (extent.is_empty()) continue;
      root.extent = extent;
      const AddressRange accessed = extent.add_to(root.original_pointer);
      // The middle, as some kernels load a little outside their buffers.
      const std::optional<gpu::Allocation> allocation = replay_.locate(accessed.begin + accessed.size / 2);
      if (!allocation)
        throw Skip(SkipReason::unsaved_memory, "accesses {:#x}, which is in no allocation of CUDA's",
                   accessed.begin + accessed.size / 2);
      has_changed |= !root.allocation || root.allocation->range != allocation->range;
      root.allocation = allocation;
      if ((static_root.usage & kStored) == 0 || replay_.find_saved(allocation->range.begin) != nullptr)
        continue;
      if (!allocation->is_exclusive && probe_summary_.has_unresolved_access)
        throw Skip(SkipReason::unsaved_memory, "follows stored pointers and writes {}", kNotRestorable);
      replay_.save_allocation(*allocation);
      has_changed = true;
    }
    for (Root& root : roots_) {
      const gpu::Snapshot::Buffer* saved = root.allocation && !root.extent.is_empty()
                                               ? replay_.find_saved(root.allocation->range.begin)
                                               : nullptr;
      const uint64_t displacement = saved != nullptr ? saved->range.begin - root.allocation->range.begin : 0;
      if (!root.extent.is_empty())
        has_changed |= std::exchange(root.displacement, displacement) != displacement;
    }
    return has_changed;
  }

  bool update_searched_ranges(const ProbeResult& result) {
    bool has_changed = false;
    for (const auto& [allocation, usage] :
         std::views::zip(searched_ | std::views::values, result.searched_usage)) {
      if ((usage & kStored) == 0 || replay_.find_saved(allocation.range.begin) != nullptr) continue;
      if (!allocation.is_exclusive)
        throw Skip(SkipReason::unsaved_memory, "writes, through a stored pointer, {}", kNotRestorable);
      replay_.save_allocation(allocation);
      has_changed = true;
    }
    const std::optional<gpu::Allocation> allocation =
        result.stray_address != 0 ? replay_.locate(result.stray_address) : std::nullopt;
    return (allocation && searched_.try_emplace(allocation->range.begin, *allocation).second) || has_changed;
  }

  /// A pointer that is only compared with a root, such as `last`, moves with that root.
  void relocate_arguments() {
    std::map<ArgumentField, uint64_t> displacements;
    for (const auto& [rule, root] : std::views::zip(buffers_, roots_)) {
      if (!root.extent.is_empty()) displacements[rule.field] = root.displacement;
    }
    const std::map<ArgumentField, uint64_t> accessed = displacements;
    for (const auto& [first, second] : probe_summary_.related_fields) {
      for (const auto& [leader, follower] : {std::pair{first, second}, {second, first}}) {
        if (accessed.contains(leader) &&
            follower.read(original_arguments_.get_pointers().data()) >= kLowestAddress)
          displacements.try_emplace(follower, accessed.at(leader));
      }
    }
    for (const auto& [field, displacement] : displacements)
      replay_.arguments.write(field, original_arguments_.read(field) + displacement);
    for (auto [rule, root] : std::views::zip(buffers_, roots_))
      root.displacement = replay_.arguments.read(rule.field) - root.original_pointer;
  }

  static void check_result(const ProbeResult& result) {
    if (result.has(probe_table::kStray))
      throw Skip(SkipReason::unsaved_memory,
                 "makes an access that is misaligned or outside its buffer; compute-sanitizer can find it");
    if (result.has(probe_table::kTrapped))
      throw Skip(SkipReason::crash, "executes a trap or fails an assertion");
    if (result.has(probe_table::kSharedStray))
      throw Skip(SkipReason::unsaved_memory,
                 "makes an access that is misaligned or outside its shared array");
    if (result.has(probe_table::kSharedRace))
      throw Skip(SkipReason::data_race,
                 "races: one thread reads shared memory that another writes, with no barrier between them");
    if (result.has(probe_table::kUninitializedShared))
      throw Skip(SkipReason::data_race, "reads shared memory that its block has not written");
    if (result.has(probe_table::kReadRace))
      throw Skip(SkipReason::data_race, "races: one thread reads what another writes, at {:#x}",
                 result.race_address);
  }

  MemoryMap build_memory_map(const ProbeResult& result) const {
    MemoryMap map{{}, {}, result.executed_stores, result.has(probe_table::kWriteConflict), result.duration};
    const auto describe_range = [](const gpu::Allocation& allocation, gpu::Snapshot::Buffer* saved,
                                   uint64_t usage, unsigned sum_bits) {
      if (saved == nullptr) return ReplayedRange{allocation.range, allocation.is_exclusive, usage};
      saved->is_input |= (usage & kLoaded) != 0;
      saved->sum_bits = std::max(saved->sum_bits, sum_bits);
      return ReplayedRange{saved->range, true, usage};
    };
    for (const auto& [root, static_root] : std::views::zip(roots_, probe_summary_.roots)) {
      map.roots.push_back({root.original_pointer + root.displacement, root.extent,
                           describe_range(root.allocation.value_or(gpu::Allocation{}), find_saved(root),
                                          static_root.usage, root.effects.sum_bits),
                           root.effects.sum_bits});
    }
    for (const auto& [allocation, usage] :
         std::views::zip(searched_ | std::views::values, result.searched_usage)) {
      if (usage != 0)
        map.searched_ranges.push_back(describe_range(allocation, replay_.find_saved(allocation.range.begin),
                                                     usage,
                                                     replay_.summary.unknown_pointer_effects.sum_bits));
    }
    return map;
  }

  Replay& replay_;
  const ProbeSummary& probe_summary_;
  const std::vector<BufferRule>& buffers_;
  const LaunchArguments original_arguments_;
  std::vector<Root> roots_;
  std::map<uint64_t, gpu::Allocation> searched_;
};

}  // namespace

MemoryMap discover_memory(Replay& replay, ProbeRunner& probe, const ProbeSummary& probe_summary,
                          const std::vector<BufferRule>& buffers, const TimeBudget& budget) {
  return MemoryDiscovery(replay, probe_summary, buffers).run(probe, budget);
}

void discover_outputs_by_comparison(Replay& replay) {
  unsigned sum_bits = 0;
  const auto save_output = [&](const gpu::Allocation& allocation) {
    gpu::Snapshot::Buffer& buffer = replay.save_allocation(allocation);
    buffer.is_input = true;
    buffer.sum_bits = sum_bits;
  };
  for (const auto& [field, effects] : replay.summary.pointers) {
    const uint64_t pointer = replay.arguments.read(field);
    if (!effects.written || pointer < kLowestAddress) continue;
    const std::optional<gpu::Allocation> allocation = replay.locate(pointer);
    if (!allocation || !allocation->is_exclusive)
      throw Skip(SkipReason::unsaved_memory,
                 "writes through parameter {} ({:#x}), which is not in memory from cudaMalloc",
                 field.parameter, pointer);
    sum_bits = effects.sum_bits;
    save_output(*allocation);
  }
  for (const auto& [variable, allocation] : std::views::zip(replay.summary.variables, replay.variables)) {
    sum_bits = variable.effects.sum_bits;
    if (variable.effects.written) save_output(allocation);
  }

  std::vector<AddressRange> changed;
  try {
    gpu::Snapshot others(replay.stream);
    for (const AddressRange& range : replay.request.memory.list_exclusive()) {
      if (replay.find_saved(range.begin) == nullptr) others.add(range, false);
    }
    replay.record_reference();
    for (const gpu::Snapshot::Buffer& buffer : others.get_buffers()) {
      if (others.get_comparator().compare(std::array{
              gpu::BufferPair{buffer.range, buffer.backup.get_address()}}) != gpu::Difference::none)
        changed.push_back(buffer.range);
    }
  } catch (const gpu::DriverError& error) {
    if (error.get_status() != CUDA_ERROR_OUT_OF_MEMORY) throw;
    throw Skip(SkipReason::out_of_memory,
               "may write any allocation, and the GPU has no room for a copy of them all");
  }
  sum_bits = 0;
  for (const AddressRange& range : changed) save_output({range, gpu::Residence::device, true});
}

}  // namespace gridfit::tuner
