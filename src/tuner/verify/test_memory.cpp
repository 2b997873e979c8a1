#include "tuner/verify/test_memory.hpp"

#include <algorithm>
#include <ranges>

namespace gridfit::tuner {
namespace {

constexpr uint64_t kRegionAlignment = 256;
constexpr uint64_t kMinGuardBytes = 64 << 10;
/// Larger launches take too long to allocate and fill, unless the tuned one is large too.
constexpr uint64_t kUsualMaxArenaBytes = uint64_t{8} << 30;
/// A table of integers up to this size is taken to hold parameters, such as sizes or a stencil's offsets.
constexpr uint64_t kMaxParameterTableBytes = 1024;

uint64_t align_up(uint64_t bytes) { return ceil_div(bytes, kRegionAlignment) * kRegionAlignment; }

gpu::DataRecipe make_recipe(const TestCase& test, uint64_t usage, uint64_t origin, uint64_t seed) {
  gpu::DataPattern pattern = test.pattern;
  if ((usage & kHoldsFlags) != 0) pattern = gpu::DataPattern::flags;
  if ((usage & kHoldsIndices) != 0)
    pattern = test.control_data == ControlData::permutation ? gpu::DataPattern::permutation
                                                            : gpu::DataPattern::small_integers;
  return {origin / 8 * 8, seed, pattern, get_element_bytes(usage)};
}

probe_table::Entry make_region_entry(const TestRegion& region) {
  const AddressRange& output = region.output.actual;
  if (output.size == 0) return {region.payload};
  return {region.payload, region.payload, region.output.expected + (region.payload.begin - output.begin)};
}

}  // namespace

TestMemory::TestMemory(Replay& replay, const MemoryMap& map, const ProbeSummary& probe_summary,
                       const Observation& launch)
    : replay_(replay), map_(map), probe_summary_(probe_summary), launch_(launch), snapshot_(replay.stream) {
  uint64_t tuned_bytes = 0;
  for (const RootMemory& root : map.roots) tuned_bytes += root.extent.add_to(0).size;
  max_arena_bytes_ = std::max(kUsualMaxArenaBytes, 4 * tuned_bytes);
  group_pointers();
}

void TestMemory::group_pointers() {
  const auto are_related = [&](const ArgumentField& a, const ArgumentField& b) {
    return std::ranges::contains(probe_summary_.related_fields, std::pair(a, b)) ||
           std::ranges::contains(probe_summary_.related_fields, std::pair(b, a));
  };
  for (size_t index = 0; index < launch_.buffers.size(); ++index) {
    const RootMemory& root = map_.roots[index];
    if (root.pointer == 0) continue;
    const auto is_tied_to = [&](size_t other_index) {
      const RootMemory& other = map_.roots[other_index];
      const bool may_share_allocation = other.allocation.range == root.allocation.range ||
                                        root.extent.is_empty() || other.extent.is_empty();
      return (other.pointer == root.pointer && other.allocation.range == root.allocation.range) ||
             (may_share_allocation &&
              are_related(launch_.buffers[index].field, launch_.buffers[other_index].field));
    };
    auto group = std::ranges::find_if(
        groups_, [&](const PointerGroup& known) { return std::ranges::any_of(known.roots, is_tied_to); });
    if (group == groups_.end()) group = groups_.insert(group, {root.pointer, {}, {}});
    group->roots.push_back(index);
  }
  for (const ArgumentField& field : probe_summary_.control_fields) {
    if (field.bytes != 8 || replay_.arguments.read(field) < kLowestAddress ||
        std::ranges::contains(launch_.buffers, field, &BufferRule::field))
      continue;
    const auto is_tied_to = [&](size_t index) { return are_related(field, launch_.buffers[index].field); };
    const auto group = std::ranges::find_if(
        groups_, [&](const PointerGroup& known) { return std::ranges::any_of(known.roots, is_tied_to); });
    if (group != groups_.end()) group->followers.push_back(field);
  }
}

bool TestMemory::keeps_program_data(const TestCase& test, uint64_t usage, uint64_t byte_count) const {
  const bool is_parameter_table = byte_count != 0 && byte_count <= kMaxParameterTableBytes &&
                                  (usage & (kHoldsIndices | kHoldsFlags)) != 0;
  return (usage & kHoldsPointers) != 0 ||
         (is_parameter_table && test.generated_arguments != GeneratedArguments::data_and_control) ||
         ((usage & kHoldsIndices) != 0 && test.control_data >= ControlData::own_indices) ||
         ((usage & kHoldsControl) != 0 && test.control_data == ControlData::own_control);
}

bool TestMemory::is_movable(const TestCase& test, const PointerGroup& group) const {
  // A stored pointer may alias any buffer.
  return !probe_summary_.has_unresolved_access && std::ranges::none_of(group.roots, [&](size_t index) {
    return keeps_program_data(test, map_.roots[index].allocation.usage,
                              map_.roots[index].extent.add_to(0).size);
  });
}

bool TestMemory::reserve_arena(uint64_t byte_count) {
  if (byte_count <= arena_bytes_) return true;
  if (byte_count > max_arena_bytes_) return false;
  arena_ = {};
  arena_bytes_ = 0;
  arena_ = gpu::Memory(byte_count);
  arena_bytes_ = byte_count;
  return true;
}

bool TestMemory::move_groups(const TestCase& test, const std::vector<OffsetRange>& extents,
                             TestLayout& layout) {
  struct Placement {
    const PointerGroup* group;
    OffsetRange extent{};  ///< from the leader
    OffsetRange tuned_extent{};
    uint64_t usage = 0, guard_bytes = 0, region_bytes = 0, arena_offset = 0;
    unsigned sum_bits = 0;
  };
  std::vector<Placement> placements;
  uint64_t total_bytes = 0;
  for (const PointerGroup& group : groups_) {
    if (!is_movable(test, group)) continue;
    Placement& placement = placements.emplace_back(&group);
    for (const size_t index : group.roots) {
      const RootMemory& root = map_.roots[index];
      const auto distance = static_cast<int64_t>(root.pointer - group.leader);
      if (extents[index].add_to(0).size > max_arena_bytes_) return false;
      placement.extent =
          placement.extent.merge({extents[index].begin + distance, extents[index].end + distance});
      placement.tuned_extent =
          placement.tuned_extent.merge({root.extent.begin + distance, root.extent.end + distance});
      placement.usage |= root.allocation.usage;
      placement.sum_bits = std::max(placement.sum_bits, root.sum_bits);
    }
    const uint64_t payload_bytes = placement.extent.add_to(0).size;
    placement.guard_bytes = align_up(std::max(kMinGuardBytes, payload_bytes / 16));
    placement.region_bytes = align_up(payload_bytes) + kRegionAlignment + 2 * placement.guard_bytes;
    placement.arena_offset = total_bytes;
    total_bytes += ((placement.usage & kStored) != 0 ? 2 : 1) * placement.region_bytes;
  }
  if (!reserve_arena(total_bytes)) return false;

  for (const Placement& placement : placements) {
    const PointerGroup& group = *placement.group;
    const AddressRange whole{arena_.get_address() + placement.arena_offset, placement.region_bytes};
    // Pointers keep their alignment, and no more.
    const uint64_t old_begin = placement.extent.add_to(group.leader).begin;
    const uint64_t displacement =
        whole.begin + placement.guard_bytes + old_begin % kRegionAlignment - old_begin;
    TestRegion region{placement.extent.add_to(group.leader + displacement)};
    if ((placement.usage & kStored) != 0) region.output = {whole, whole.end(), placement.sum_bits};
    region.recipe =
        make_recipe(test, placement.usage, placement.tuned_extent.add_to(group.leader + displacement).begin,
                    layout.regions.size());
    for (const size_t index : group.roots) {
      layout.arguments.write(launch_.buffers[index].field,
                             layout.probe_input.root_pointers[index] += displacement);
      layout.probe_input.root_entries[index] = make_region_entry(region);
    }
    for (const ArgumentField& field : group.followers)
      layout.arguments.write(field, layout.arguments.read(field) + displacement);
    layout.regions.push_back(region);
  }
  return true;
}

bool TestMemory::add_fixed_regions(const TestCase& test, TestLayout& layout) {
  struct FixedRange {
    ReplayedRange allocation;
    OffsetRange accessed{};
    unsigned sum_bits = 0;
    std::vector<size_t> roots{};
  };
  std::map<uint64_t, FixedRange> ranges;
  const auto add_range = [&](const ReplayedRange& allocation, const AddressRange& accessed,
                             unsigned sum_bits) -> FixedRange& {
    FixedRange& fixed = ranges.try_emplace(allocation.range.begin, allocation).first->second;
    fixed.allocation.usage |= allocation.usage;
    fixed.accessed =
        fixed.accessed.merge({static_cast<int64_t>(accessed.begin), static_cast<int64_t>(accessed.end())});
    fixed.sum_bits = std::max(fixed.sum_bits, sum_bits);
    return fixed;
  };
  for (const auto& [index, root] : std::views::enumerate(map_.roots)) {
    if (root.allocation.range.size != 0 && layout.probe_input.root_pointers[index] == root.pointer)
      add_range(root.allocation, root.extent.add_to(root.pointer), root.sum_bits).roots.push_back(index);
  }
  for (const ReplayedRange& allocation : map_.searched_ranges)
    add_range(allocation, allocation.range, replay_.summary.unknown_pointer_effects.sum_bits);

  for (const auto& [begin, fixed] : ranges) {
    const auto& [range, is_writable, usage] = fixed.allocation;
    TestRegion region{range};
    if (!keeps_program_data(test, usage, fixed.accessed.add_to(0).size))
      region.recipe = make_recipe(test, usage, begin, layout.regions.size());
    if (region.recipe && !is_writable) return false;
    region.program_data = snapshot_.find(begin);
    if (region.program_data == nullptr && is_writable && (region.recipe || (usage & kStored) != 0))
      region.program_data = &snapshot_.add(range, (usage & kStored) != 0);
    if (region.program_data != nullptr && region.program_data->reference_output.get_address() != 0)
      region.output = {range, region.program_data->reference_output.get_address(), fixed.sum_bits};
    for (const size_t index : fixed.roots) layout.probe_input.root_entries[index] = make_region_entry(region);
    layout.probe_input.searched_entries.push_back(make_region_entry(region));
    layout.regions.push_back(region);
  }
  return true;
}

void TestMemory::set_arguments(const TestCase& test, LaunchArguments& arguments) const {
  const auto generate_fields = [&](const std::vector<ArgumentField>& fields) {
    for (const ArgumentField& field : fields) {
      const uint64_t value = arguments.read(field);
      const bool may_be_address = field.bytes == 8 && value >= kLowestAddress && value >> 56 == 0;
      if (may_be_address || std::ranges::contains(launch_.buffers, field, &BufferRule::field)) continue;
      arguments.write(
          field, gpu::generate_element({0, field.parameter, gpu::DataPattern::positive_reals, field.bytes},
                                       field.offset));
    }
  };
  if (test.generated_arguments != GeneratedArguments::none && !probe_summary_.has_texture)
    generate_fields(probe_summary_.data_fields);
  if (test.generated_arguments == GeneratedArguments::data_and_control && !probe_summary_.has_texture)
    generate_fields(probe_summary_.control_fields);
  for (const auto& [rule, value] : std::views::zip(launch_.scalars, test.size.scalars))
    arguments.write(rule.field, static_cast<uint64_t>(value));
}

std::optional<TestLayout> TestMemory::build_layout(const TestCase& test,
                                                   const std::vector<OffsetRange>& extents) try {
  TestLayout layout{replay_.arguments, {.shape = {test.size.grid, launch_.block}}};
  for (const RootMemory& root : map_.roots) layout.probe_input.root_pointers.push_back(root.pointer);
  layout.probe_input.root_entries.resize(map_.roots.size());
  set_arguments(test, layout.arguments);
  if (!move_groups(test, extents, layout) || !add_fixed_regions(test, layout)) return std::nullopt;
  return layout;
} catch (const gpu::DriverError& error) {
  if (error.get_status() != CUDA_ERROR_OUT_OF_MEMORY) throw;
  return std::nullopt;
}

void TestMemory::write_data(const TestLayout& layout, bool only_outputs) const {
  for (const auto& [payload, output, recipe, program_data] : layout.regions) {
    if (only_outputs && output.actual.size == 0) continue;
    if (recipe) {
      replay_.stream.fill(output.actual.size != 0 ? output.actual : payload, *recipe);
    } else if (program_data != nullptr) {
      snapshot_.restore(*program_data);
    }
  }
}

void TestMemory::save_reference_output(const TestLayout& layout) const {
  for (const TestRegion& region : layout.regions) {
    const auto& [actual, expected, sum_bits] = region.output;
    if (actual.size != 0) replay_.stream.copy(expected, actual.begin, actual.size);
  }
}

gpu::Difference TestMemory::compare_with_reference(const TestLayout& layout) const {
  std::vector<gpu::BufferPair> pairs;
  for (const TestRegion& region : layout.regions) {
    if (region.output.actual.size != 0) pairs.push_back(region.output);
  }
  return snapshot_.get_comparator().compare(pairs);
}

}  // namespace gridfit::tuner
