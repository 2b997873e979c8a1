// Each granule of a shared array has two tags in shadow memory: of its last store, and of its last load. An
// access publishes its own tag and then reads the other, so of two racing accesses at least one sees the
// other.
#include <algorithm>

#include "compiler/ir/build_arithmetic.hpp"
#include "compiler/ir/build_bitwise.hpp"
#include "compiler/ir/build_predicates.hpp"
#include "compiler/passes/passes.hpp"
#include "compiler/passes/probe_effects.hpp"
#include "variant/probe_table.hpp"

namespace gridfit::compiler {
namespace {

// A tag's fields, from bit 0: the lane, the count of `__syncwarp` calls since the last barrier, the warp, the
// count of barriers, and a set bit. Counts saturate, and accesses then count as ordered.
constexpr uint32_t kWarpSyncUnit = 1U << 6;
constexpr uint32_t kWarpSyncMask = 63 * kWarpSyncUnit;
constexpr uint32_t kWarpUnit = 1U << 12;
constexpr uint32_t kBarrierUnit = 1U << 18;
constexpr uint32_t kFirstTag = 1U << 31;
constexpr uint32_t kSaturatedTag = 0 - kBarrierUnit;
/// A lane and a warp that no thread has. They stand for several threads, and the latter also for an atomic.
constexpr uint32_t kSeveralLanes = kWarpSize;
constexpr uint32_t kSeveralWarps = kMaxBlockThreads / kWarpSize * kWarpUnit;

constexpr unsigned kTagBytes = 4;

class SharedInstrumenter {
 public:
  SharedInstrumenter(Program& program, const PassContext& context)
      : program_(program), values_(program.values), context_(context) {
    for_each_node(program.nodes, [&](const Node& node) {
      if (!node.is_shared_access()) return;
      unsigned& granule_bytes = shadows_[node.memory.shared_array].granule_bytes;
      granule_bytes = std::min(granule_bytes, node.bytes);
    });
  }

  void run() {
    if (shadows_.empty()) return;
    const uint64_t shadow_begin = program_.shared_bytes;
    for (auto& [array, shadow] : shadows_) {
      shadow.offset = program_.shared_bytes;
      program_.shared_bytes +=
          uint64_t{2} * kTagBytes * ceil_div(program_.shared_arrays[array].bytes, shadow.granule_bytes);
    }
    program_.nodes = instrument_region(std::move(program_.nodes), build_initialization(shadow_begin));
  }

 private:
  struct Shadow {
    unsigned granule_bytes = kVectorBytes;
    uint64_t offset = 0;
  };

  ValueId build_word(uint64_t number) { return values_.constant(32, number); }
  ValueId build_below(ValueId value, uint64_t limit) {
    return less(values_, value, build_word(limit), false);
  }

  Region build_initialization(uint64_t shadow_begin) {
    LogicalThread thread = context_.first_thread;
    const ValueId rank = build_thread_rank(values_, thread);
    const ValueId warp = shift_right(values_, rank, build_word(std::countr_zero(kWarpSize)), false);
    const ValueId lane = bit_and(values_, rank, build_word(kWarpSize - 1));
    const ValueId position = add(values_, multiply(values_, warp, build_word(kWarpUnit)), lane);
    const std::string text = format_text(R"(or.b32 %probe_tag, $0, {0};
  mad.lo.u32 %probe_index, $1, {1}, {2};
$clear_shadow:
  .pragma "nounroll";
  setp.lt.u32 %probe_test, %probe_index, {3};
  add.u32 %probe_column, $2, %probe_index;
  @%probe_test st.shared.u32 [%probe_column], 0;
  add.u32 %probe_index, %probe_index, {4};
  @%probe_test bra $clear_shadow;
  barrier.sync 0)",
                                         kFirstTag, kTagBytes, shadow_begin, program_.shared_bytes,
                                         kTagBytes * get_volume(context_.preconditions.block));
    return {{.condition = values_.boolean(true),
             .text = text,
             .inputs = {position, rank, build_shared_base(values_)},
             .first_value_after = 1}};
  }

  Region instrument_region(Region region, Region output = {}) {
    for (Node& node : region) {
      node.body = instrument_region(std::move(node.body));
      node.otherwise = instrument_region(std::move(node.otherwise));
      if (node.is_shared_access()) node.condition = check_access(output, node);
      if (node.is_fence()) add_effect(values_, output, values_.boolean(true), format_tag_update(node));
      output.push_back(std::move(node));
    }
    return output;
  }

  static std::string format_tag_update(const Node& fence) {
    if (fence.kind == Node::Kind::barrier) {
      return format_text(
          "and.b32 %probe_tag, %probe_tag, {}; setp.lt.u32 %probe_test, %probe_tag, {}; "
          "@%probe_test add.u32 %probe_tag, %probe_tag, {}",
          ~kWarpSyncMask, kSaturatedTag, kBarrierUnit);
    }
    return format_text(
        "and.b32 %probe_index, %probe_tag, {0}; setp.ne.u32 %probe_test, %probe_index, {0}; "
        "@%probe_test add.u32 %probe_tag, %probe_tag, {1}",
        kWarpSyncMask, kWarpSyncUnit);
  }

  /// Returns the condition under which the access may run.
  ValueId check_access(Region& output, const Node& access) {
    const SharedArray& array = program_.shared_arrays[access.memory.shared_array];
    const Shadow& shadow = shadows_.at(access.memory.shared_array);
    const ValueId base = build_shared_base(values_);
    const ValueId offset =
        add_constant(values_, subtract(values_, access.get_address(), base), -Wide{array.offset});
    const ValueId is_aligned =
        equal(values_, bit_and(values_, offset, build_word(access.bytes - 1)), build_word(0));
    const uint64_t limit = array.bytes < access.bytes ? 0 : array.bytes - access.bytes + 1;
    const ValueId is_inside = all_of(values_, {is_aligned, build_below(offset, limit)});
    add_status(values_, output, all_of(values_, {access.condition, logical_not(values_, is_inside)}),
               probe_table::kSharedStray);

    Node branch{.kind = Node::Kind::branch, .condition = all_of(values_, {access.condition, is_inside})};
    const ValueId granule =
        shift_right(values_, offset, build_word(std::countr_zero(shadow.granule_bytes)), false);
    const ValueId tags = add(values_, base, multiply(values_, granule, build_word(uint64_t{2} * kTagBytes)));
    const ValueId tag = append_instruction(branch.body, "mov.u32 $0, %probe_tag", {});
    is_in_lockstep_ = access.memory.is_volatile;
    for (uint64_t i = 0; i < access.bytes / shadow.granule_bytes; ++i) {
      const ValueId store_slot = add_constant(values_, tags, shadow.offset + 2 * i * kTagBytes);
      const ValueId load_slot = add_constant(values_, store_slot, kTagBytes);
      if (access.writes_memory()) {
        check_write(branch.body, access.kind == Node::Kind::atomic, tag, store_slot, load_slot);
      } else {
        check_load(branch.body, tag, store_slot, load_slot);
      }
    }
    return output.emplace_back(std::move(branch)).condition;
  }

  void check_load(Region& output, ValueId tag, ValueId store_slot, ValueId load_slot) {
    const ValueId reader = exchange_tag(output, load_slot, tag);
    const ValueId is_same_warp = build_below(bit_xor(values_, reader, tag), kWarpUnit);
    const ValueId several =
        select(values_, is_same_warp, build_word(kSeveralLanes), build_word(kSeveralWarps));
    add_effect(values_, output, build_is_unordered(reader, tag), "st.volatile.shared.u32 [$0], $1",
               {load_slot, bit_or(values_, tag, several)});
    const ValueId writer = load_tag(output, store_slot);
    add_status(values_, output, build_is_unordered(writer, tag), probe_table::kSharedRace);
    add_status(values_, output, equal(values_, writer, build_word(0)), probe_table::kUninitializedShared);
  }

  void check_write(Region& output, bool is_atomic, ValueId tag, ValueId store_slot, ValueId load_slot) {
    const ValueId writer =
        exchange_tag(output, store_slot, is_atomic ? bit_or(values_, tag, build_word(kSeveralWarps)) : tag);
    const ValueId conflicts = build_is_unordered(writer, tag);
    const ValueId was_store =
        equal(values_, bit_and(values_, writer, build_word(kSeveralWarps)), build_word(0));
    const ValueId is_mixed = is_atomic ? was_store : logical_not(values_, was_store);
    const ValueId has_reader = build_is_unordered(load_tag(output, load_slot), tag);
    add_status(values_, output, any_of(values_, {has_reader, all_of(values_, {conflicts, is_mixed})}),
               probe_table::kSharedRace);
    // Threads often store the same value, as in `changed = true`.
    add_status(values_, output, is_atomic ? equal(values_, writer, build_word(0)) : conflicts,
               is_atomic ? probe_table::kUninitializedShared : probe_table::kWriteConflict);
  }

  /// Whether `other` is another thread's, with no fence between its access and this one.
  ValueId build_is_unordered(ValueId other, ValueId tag) {
    const ValueId difference = bit_xor(values_, other, tag);
    const ValueId is_other_warp =
        build_below(add_constant(values_, difference, -Wide{kWarpUnit}), kBarrierUnit - kWarpUnit);
    const ValueId is_other_lane =
        all_of(values_, {values_.boolean(!is_in_lockstep_),
                         build_below(add_constant(values_, difference, -1), kWarpSyncUnit - 1),
                         build_below(bit_and(values_, tag, build_word(kWarpSyncMask)), kWarpSyncMask)});
    return all_of(values_,
                  {build_below(tag, kSaturatedTag), any_of(values_, {is_other_warp, is_other_lane})});
  }

  ValueId exchange_tag(Region& output, ValueId slot, ValueId tag) {
    return append_instruction(output, "atom.shared.exch.b32 $0, [$1], $2", {slot, tag});
  }

  ValueId load_tag(Region& output, ValueId slot) {
    return append_instruction(output, "ld.volatile.shared.u32 $0, [$1]", {slot});
  }

  ValueId append_instruction(Region& output, std::string text, std::vector<ValueId> inputs) {
    const ValueId result = values_.create_node_result(32);
    output.push_back({.condition = values_.boolean(true),
                      .text = std::move(text),
                      .results = {result},
                      .inputs = std::move(inputs)});
    return result;
  }

  Program& program_;
  ValueTable& values_;
  const PassContext& context_;
  std::map<unsigned, Shadow> shadows_;
  bool is_in_lockstep_ = false;  ///< the current access is volatile, and so ordered within its warp
};

}  // namespace

void instrument_shared_memory(Program& program, PassContext& context) {
  SharedInstrumenter(program, context).run();
}

}  // namespace gridfit::compiler
