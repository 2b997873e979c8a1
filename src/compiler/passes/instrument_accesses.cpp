#include "compiler/passes/instrument_accesses.hpp"

#include <array>
#include <cstddef>
#include <utility>

#include "compiler/analysis/buffer_usage.hpp"
#include "compiler/ir/build_arithmetic.hpp"
#include "compiler/ir/build_bitwise.hpp"
#include "compiler/ir/build_division.hpp"
#include "compiler/ir/build_predicates.hpp"
#include "compiler/passes/passes.hpp"
#include "compiler/passes/probe_effects.hpp"

namespace gridfit::compiler {
namespace {

using probe_table::Entry;

/// A loop reads the timer in one of this many iterations.
constexpr int kIterationsPerTimerCheck = 16;

/// A thread's coordinate along an axis. Threads that a fence can order have the same coordinates.
ValueId build_tag_position(Program& program, LogicalThread& thread, unsigned axis) {
  ValueTable& values = program.values;
  bool has_barrier = false;
  bool has_fence = false;
  for_each_node(program.nodes, [&](const Node& node) {
    has_barrier |= node.kind == Node::Kind::barrier;
    has_fence |= node.is_fence();
  });
  const ValueId block = thread.get_special_register(Special::ctaid, axis);
  if (has_barrier || (has_fence && axis != 0)) return block;
  if (has_fence) {
    const ValueId warp_size = values.constant(32, kWarpSize);
    const ValueId warp = divide(values, build_thread_rank(values, thread), warp_size, false);
    return add(values, multiply(values, block, values.constant(32, kMaxBlockThreads / kWarpSize)), warp);
  }
  const ValueId start = multiply(values, block, thread.get_special_register(Special::ntid, axis));
  return add(values, start, thread.get_special_register(Special::tid, axis));
}

/// 1 to 255 in each byte. Positions fewer than 255 apart along any one axis differ.
ValueId build_thread_tag(Program& program, LogicalThread& thread) {
  ValueTable& values = program.values;
  constexpr std::array<int, kAxisCount> kWeights{1, 19, 101};  // coprime to 255
  ValueId sum = values.constant(32, 0);
  const ValueId modulus = values.constant(32, 255);
  for (unsigned axis = 0; axis < kAxisCount; ++axis) {
    const ValueId position = remainder(values, build_tag_position(program, thread, axis), modulus, false);
    sum = add(values, sum, multiply(values, position, values.constant(32, kWeights.at(axis))));
  }
  return multiply(values, add_constant(values, remainder(values, sum, modulus, false), 1),
                  values.constant(32, 0x01010101));
}

class Instrumenter {
 public:
  Instrumenter(Program& program, const StructuredKernel& kernel, const std::vector<BufferRule>& buffers,
               LogicalThread& thread)
      : program_(program),
        values_(program.values),
        kernel_(kernel),
        roots_(program, buffers),
        usage_(program, roots_),
        root_count_(buffers.size() + kernel.variables.size()),
        tag_(build_thread_tag(program, thread)),
        table_(values_.intern_atom(load_implicit_argument(variant_abi::kProbeTable, 64))) {}

  void run() {
    // Threads outside the grid leave through the prologue's exit, before they can report a timeout.
    Region entry{program_.nodes.front()};
    program_.nodes.erase(program_.nodes.begin());
    check_timer(entry);
    program_.nodes = instrument_region(std::move(program_.nodes), std::move(entry));
  }

 private:
  Region instrument_region(Region region, Region output = {}) {
    for (Node& node : region) {
      Region body;
      if (node.kind == Node::Kind::loop) {
        body.push_back(make_periodic_timer_check(node.counter));
        node.no_unroll = true;
      }
      node.body = instrument_region(std::move(node.body), std::move(body));
      node.otherwise = instrument_region(std::move(node.otherwise));
      if (node.kind == Node::Kind::trap || node.kind == Node::Kind::assertion) {
        exit_with_status(output, node.condition, probe_table::kTrapped);
        continue;
      }
      if (node.is_memory_access() && !node.is_shared_access()) node.condition = check_access(output, node);
      output.push_back(std::move(node));
    }
    return output;
  }

  /// Returns the condition under which the access may run.
  ValueId check_access(Region& output, const Node& access) {
    const ValueId address = access.get_address();
    const std::optional<size_t> root = roots_.find_root_index(access);
    ValueId is_inside = root ? values_.boolean(false) : build_private_check(access);
    if (!roots_.is_private(access)) {
      const ValueId reaches_table = build_and(access.condition, logical_not(values_, is_inside));
      const ValueId entry =
          root ? record_root_access(output, access, *root) : search_entries(output, access, reaches_table);
      const ValueId is_storable = build_and(build_alignment_check(access),
                                            build_range_check(access, entry, offsetof(Entry, storable)));
      check_tags(output, access, entry, build_and(reaches_table, is_storable));
      const ValueId is_allowed =
          access.writes_memory() ? is_storable : build_range_check(access, entry, offsetof(Entry, loadable));
      is_inside = any_of(values_, {is_inside, is_allowed});
    }
    is_inside = build_and(is_inside, build_alignment_check(access));
    const ValueId is_out_of_bounds = build_and(access.condition, logical_not(values_, is_inside));
    if (!root)
      add_effect(values_, output, is_out_of_bounds,
                 format_text("st.global.u64 [$0+{}], $1", 8 * probe_table::kStrayAddress), {table_, address});
    add_status(values_, output, is_out_of_bounds, probe_table::kStray);
    const ValueId continues =
        equal(values_, load_word(table_, 8 * probe_table::kExitOnStray), values_.constant(64, 0));
    add_effect(values_, output, build_and(is_out_of_bounds, logical_not(values_, continues)),
               "bra $probe_exit");
    return build_and(access.condition, is_inside);
  }

  /// Returns the address of the root's Entry.
  ValueId record_root_access(Region& output, const Node& access, size_t root) {
    add_effect(values_, output, access.condition,
               format_text("min.u64 %probe_low{0}, %probe_low{0}, $0", root), {access.get_address()});
    add_effect(values_, output, access.condition,
               format_text("max.u64 %probe_high{0}, %probe_high{0}, $0", root),
               {add_constant(values_, access.get_address(), access.bytes)});
    return get_entry_address(root);
  }

  /// Binary search for the last Entry that starts at or below the address. Returns that Entry's address.
  ValueId search_entries(Region& output, const Node& access, ValueId condition) {
    const ValueId entry = values_.create_node_result(64);
    output.push_back({.condition = values_.boolean(true),
                      .text = format_text(R"(mov.u64 $0, $1; mov.u64 %probe_count, $2;
  {{
$search:
  .pragma "nounroll";
  shr.u64 %probe_half, %probe_count, 1;
  mad.lo.u64 %probe_entry, %probe_half, {}, $0;
  ld.global.nc.u64 %probe_word, [%probe_entry];
  setp.le.u64 %probe_test, %probe_word, $3;
  selp.b64 $0, %probe_entry, $0, %probe_test;
  sub.u64 %probe_count, %probe_count, %probe_half;
  setp.gt.u64 %probe_test, %probe_count, 1;
  @%probe_test bra $search;
  }}
  mov.u64 %probe_count, 0)",
                                          sizeof(Entry)),
                      .results = {entry},
                      .inputs = {get_entry_address(root_count_),
                                 add_constant(values_, load_word(table_, 8 * probe_table::kRangeCount), 1),
                                 access.get_address()}});

    const ValueId usage = values_.constant(32, usage_.get_usage(access));
    const ValueId recorded = values_.create_node_result(32);
    const ValueId hits = build_and(condition, build_range_check(access, entry, offsetof(Entry, loadable)));
    output.push_back({.condition = hits,
                      .text = format_text("ld.volatile.global.u32 $0, [$1+{}]", offsetof(Entry, usage)),
                      .results = {recorded},
                      .inputs = {entry}});
    add_effect(
        values_, output,
        build_and(hits, logical_not(values_, equal(values_, bit_and(values_, recorded, usage), usage))),
        format_text("red.global.or.b32 [$0+{}], $1", offsetof(Entry, usage)), {entry, usage});
    return entry;
  }

  /// Compares the access's shadow bytes with this thread's tag, and tags those that it stores.
  void check_tags(Region& output, const Node& access, ValueId entry, ValueId condition) {
    const ValueId offset =
        subtract(values_, access.get_address(), load_word(entry, offsetof(Entry, storable)));
    const ValueId shadow = add(values_, load_word(entry, offsetof(Entry, shadow)), offset);
    Node transfer{.kind = Node::Kind::load,
                  .condition = condition,
                  .inputs = {shadow},
                  .memory = {AddressSpace::global},
                  .bytes = access.bytes};
    const size_t word_count = ceil_div(access.bytes, 4);
    if (access.kind != Node::Kind::atomic) {
      std::vector<ValueId> conflicts;
      for (size_t i = 0; i < word_count; ++i) {
        const ValueId tags = transfer.results.emplace_back(values_.create_node_result(32));
        const ValueId foreign =
            bit_and(values_, mark_nonzero_bytes(tags), mark_nonzero_bytes(bit_xor(values_, tags, tag_)));
        conflicts.push_back(logical_not(values_, equal(values_, foreign, values_.constant(32, 0))));
      }
      output.push_back(transfer);
      const ValueId conflict = any_of(values_, conflicts);
      add_status(values_, output, conflict,
                 access.writes_memory() ? probe_table::kWriteConflict : probe_table::kReadRace);
      if (!access.writes_memory())
        add_effect(values_, output, conflict,
                   format_text("st.global.u64 [$0+{}], $1", 8 * probe_table::kRaceAddress),
                   {table_, access.get_address()});
    }
    if (!access.writes_memory()) return;
    transfer.kind = Node::Kind::store;
    transfer.results.clear();
    transfer.inputs.resize(1 + word_count, tag_);
    output.push_back(transfer);
    add_effect(values_, output, condition,
               format_text("or.b64 %probe_stores, %probe_stores, {:#x}", uint64_t{1} << store_count_++ % 64));
  }

  /// Sets the top bit of each byte that is not zero, and clears all other bits.
  ValueId mark_nonzero_bytes(ValueId word) {
    const ValueId carries =
        add_constant(values_, bit_and(values_, word, values_.constant(32, 0x7F7F7F7F)), 0x7F7F7F7F);
    return bit_and(values_, bit_or(values_, carries, word), values_.constant(32, 0x80808080));
  }

  /// Whether the access is inside a local variable, a parameter or one of the compiler's tables.
  ValueId build_private_check(const Node& access) {
    std::vector<ValueId> checks;
    for (const auto& [id, symbol] : program_.symbols) {
      if (symbol.kind == Symbol::Kind::variable) continue;
      const bool is_table = symbol.kind == Symbol::Kind::table;
      const bool is_local = symbol.kind == Symbol::Kind::local;
      const AddressSpace space =
          is_table ? AddressSpace::global : (is_local ? AddressSpace::local : AddressSpace::parameter);
      const uint64_t bytes = (is_table ? kernel_.tables : (is_local ? kernel_.locals : kernel_.parameters))
                                 .at(symbol.index)
                                 .get_byte_count();
      if ((access.memory.space != space && access.memory.space != AddressSpace::generic) ||
          bytes < access.bytes)
        continue;
      const ValueId begin =
          access.memory.space == space || is_table
              ? id
              : build_instruction(values_, format_text("cvta.{}.u64 $0, $1", is_local ? "local" : "param"),
                                  {64}, {id})[0];
      checks.push_back(less(values_, subtract(values_, access.get_address(), begin),
                            values_.constant(64, bytes - access.bytes + 1), false));
    }
    return any_of(values_, checks);
  }

  /// `field` is the offset of an AddressRange in the Entry.
  ValueId build_range_check(const Node& access, ValueId entry, size_t field) {
    const ValueId offset =
        subtract(values_, access.get_address(), load_word(entry, field + offsetof(AddressRange, begin)));
    const ValueId size = load_word(entry, field + offsetof(AddressRange, size));
    return build_and(less(values_, offset, size, false),
                     less(values_, add_constant(values_, offset, access.bytes - 1), size, false));
  }

  ValueId build_alignment_check(const Node& access) {
    return equal(values_, bit_and(values_, access.get_address(), values_.constant(64, access.bytes - 1)),
                 values_.constant(64, 0));
  }

  Node make_periodic_timer_check(ValueId counter) {
    const ValueId mask = values_.constant(64, kIterationsPerTimerCheck - 1);
    Node branch{.kind = Node::Kind::branch,
                .condition = equal(values_, bit_and(values_, counter, mask), mask)};
    check_timer(branch.body);
    return branch;
  }

  void check_timer(Region& output) {
    const ValueId now = values_.create_node_result(64);
    output.push_back(
        {.condition = values_.boolean(true), .text = "mov.u64 $0, %globaltimer", .results = {now}});
    exit_with_status(output, less(values_, load_word(table_, 8 * probe_table::kDeadline), now, false),
                     probe_table::kTimedOut);
  }

  void exit_with_status(Region& output, ValueId condition, unsigned status) {
    add_status(values_, output, condition, status);
    add_effect(values_, output, condition, "bra $probe_exit");
  }

  ValueId get_entry_address(size_t index) {
    return add_constant(values_, table_,
                        8 * probe_table::get_entries_index(root_count_) + index * sizeof(Entry));
  }

  /// For words that no thread writes, so the load is a pure value.
  ValueId load_word(ValueId base, size_t offset) {
    return build_instruction(values_, format_text("ld.global.nc.u64 $0, [$1+{}]", offset), {64}, {base})[0];
  }

  ValueId build_and(ValueId a, ValueId b) { return all_of(values_, {a, b}); }

  Program& program_;
  ValueTable& values_;
  const StructuredKernel& kernel_;
  RootTable roots_;
  UsageAnalysis usage_;
  size_t root_count_;
  ValueId tag_;
  ValueId table_;
  unsigned store_count_ = 0;
};

}  // namespace

void instrument_accesses(Program& program, PassContext& context) {
  Instrumenter(program, context.kernel, context.preconditions.buffers, context.first_thread).run();
}

std::string emit_probe_prologue(size_t root_count) {
  std::string text =
      R"(  .reg .b64 %probe_status, %probe_stores, %probe_count, %probe_half, %probe_entry, %probe_word;
  .reg .b32 %probe_column, %probe_index, %probe_tag;
  .reg .pred %probe_test;
  mov.u64 %probe_status, 0; mov.u64 %probe_stores, 0;
)";
  for (size_t root = 0; root < root_count; ++root)
    text += format_text(
        "  .reg .b64 %probe_low{0}, %probe_high{0}; mov.u64 %probe_low{0}, -1; mov.u64 %probe_high{0}, 0;\n",
        root);
  return text;
}

std::string emit_probe_epilogue(size_t root_count) {
  std::string text = "$probe_exit:\n  mov.u32 %probe_column, %tid.x;\n";
  for (const auto& [name, stride] :
       {std::pair{"tid.y", 32}, {"tid.z", 96}, {"ctaid.x", 160}, {"ctaid.y", 224}, {"ctaid.z", 288}})
    text += format_text(
        "  mov.u32 %probe_index, %{}; mad.lo.u32 %probe_column, %probe_index, {}, %probe_column;\n", name,
        stride);
  text += format_text(R"(  and.b32 %probe_column, %probe_column, {};
  ld.param.u64 %probe_entry, [gridfit_extra+{}];
  mad.wide.u32 %probe_entry, %probe_column, 8, %probe_entry;
)",
                      probe_table::kColumnCount - 1, 8 * variant_abi::kProbeTable);
  const auto add_to_row = [&](size_t row, std::string_view operation, const std::string& source) {
    text += format_text(
        "  setp.ne.u64 %probe_test, {0}, 0; @%probe_test red.global.{1} [%probe_entry+{2}], {0};\n", source,
        operation, 8 * probe_table::get_row_index(row));
  };
  add_to_row(probe_table::kStatusRow, "or.b64", "%probe_status");
  add_to_row(probe_table::kExecutedStoresRow, "or.b64", "%probe_stores");
  for (size_t root = 0; root < root_count; ++root) {
    text += format_text("  not.b64 %probe_word, %probe_low{};\n", root);
    add_to_row(probe_table::kFirstRootRow + 2 * root, "max.u64", "%probe_word");
    add_to_row(probe_table::kFirstRootRow + 2 * root + 1, "max.u64", format_text("%probe_high{}", root));
  }
  return text;
}

}  // namespace gridfit::compiler
