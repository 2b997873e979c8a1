// The memory of a launch on generated data. Buffers move to an arena, with guard bands, so they
// can have any size. Variables, memory behind stored pointers, and buffers that keep the
// program's data stay where they are.
#pragma once

#include "tuner/replay/memory_discovery.hpp"
#include "tuner/verify/test_cases.hpp"

namespace gridfit::tuner {

/// What goes into buffers that addresses or branches depend on. Later ones suit more kernels and show less.
enum class ControlData : uint8_t { permutation, small_integers, own_indices, own_control };

/// Which inputs besides large buffers are generated. A zero factor or an identity matrix hides errors too.
enum class GeneratedArguments : uint8_t { none, data, data_and_control };

struct TestCase {
  TestSize size;
  ControlData control_data = ControlData::permutation;
  gpu::DataPattern pattern = gpu::DataPattern::positive_reals;
  GeneratedArguments generated_arguments = GeneratedArguments::none;

  auto operator<=>(const TestCase&) const = default;
};

struct TestRegion {
  AddressRange payload;      ///< that the original may access
  gpu::BufferPair output{};  ///< with the guard bands; empty if the kernel does not store to it
  std::optional<gpu::DataRecipe> recipe{};
  const gpu::Snapshot::Buffer* program_data = nullptr;  ///< restored if there is no recipe
};

struct TestLayout {
  LaunchArguments arguments;
  ProbeInput probe_input;
  std::vector<TestRegion> regions{};
};

/// The destructor restores the program's memory.
class TestMemory {
 public:
  /// The replay's memory must hold the program's data.
  TestMemory(Replay& replay, const MemoryMap& map, const ProbeSummary& probe_summary,
             const Observation& launch);

  /// `extents` has the offsets that each root needs. Empty if the memory is
  /// not available. It invalidates earlier layouts.
  std::optional<TestLayout> build_layout(const TestCase& test, const std::vector<OffsetRange>& extents);
  void write_data(const TestLayout& layout, bool only_outputs) const;
  void save_reference_output(const TestLayout& layout) const;
  gpu::Difference compare_with_reference(const TestLayout& layout) const;
  void restore_program_data() const { snapshot_.restore_all(); }

 private:
  /// Pointers that keep their distances: equal ones, and those that the kernel compares or subtracts.
  struct PointerGroup {
    uint64_t leader = 0;
    std::vector<size_t> roots;
    std::vector<ArgumentField> followers;  ///< that are not roots
  };

  void group_pointers();
  bool keeps_program_data(const TestCase& test, uint64_t usage, uint64_t byte_count) const;
  bool is_movable(const TestCase& test, const PointerGroup& group) const;
  bool move_groups(const TestCase& test, const std::vector<OffsetRange>& extents, TestLayout& layout);
  bool add_fixed_regions(const TestCase& test, TestLayout& layout);
  void set_arguments(const TestCase& test, LaunchArguments& arguments) const;
  bool reserve_arena(uint64_t byte_count);

  Replay& replay_;
  const MemoryMap& map_;
  const ProbeSummary& probe_summary_;
  const Observation& launch_;
  std::vector<PointerGroup> groups_;
  gpu::Memory arena_;
  uint64_t arena_bytes_ = 0;
  uint64_t max_arena_bytes_ = 0;
  gpu::Snapshot snapshot_;
};

}  // namespace gridfit::tuner
