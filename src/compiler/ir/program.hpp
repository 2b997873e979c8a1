// The IR of one physical thread: ordered nodes over a table of SSA values.
#pragma once

#include <map>
#include <set>

#include "compiler/frontend/decoder.hpp"
#include "compiler/ir/value_table.hpp"
#include "variant/abi.hpp"
#include "variant/preconditions.hpp"
#include "variant/variant_config.hpp"

namespace gridfit::compiler {

/// One bit for each logical thread of a physical thread.
using ThreadSet = uint64_t;

/// After a branch, `result` is `first` if the condition is true and `second` if not. In a loop it is `first`
/// on entry and `second` on the back edge. A loop's exit is the last iteration's value of `first`.
/// An operand that is kNoValue is undefined.
struct Phi {
  ValueId result = kNoValue;
  ValueId first = kNoValue;
  ValueId second = kNoValue;
};

struct Node;
using Region = std::vector<Node>;

struct Node {
  enum class Kind {
    load,
    store,
    atomic,
    texture,
    unknown,  ///< as in Operation
    trap,
    assertion,   ///< a failed `assert`, which only the original can report
    barrier,     ///< of the whole block
    warp,        ///< as in Operation
    exit,        ///< leaves the program: returns, or jumps to the scalar fallback
    inline_ptx,  ///< instrumentation, which is emitted in order and never removed
    branch,
    loop,
  };
  Kind kind = Kind::inline_ptx;
  ValueId condition = kNoValue;  ///< a guard, a branch's test, or "iterate again"
  std::string text{};            ///< as in Operation
  std::vector<ValueId> results{};
  std::vector<ValueId> inputs{};  ///< an address comes first; loads and stores move 32-bit words
  MemoryAttributes memory{};
  Type type{};
  unsigned bytes = 0;
  ThreadSet threads = 0;
  size_t shared_copy = 0;  ///< the first logical block that uses this access's copy of its shared array
  /// ptxas would drop this load's guard to merge it with an adjacent load, so its address is made opaque.
  bool needs_opaque_address = false;
  bool is_broadcast = false;  ///< a warp operation gives the whole warp one result

  Region body{};
  Region otherwise{};
  std::vector<Phi> phis{};
  std::vector<Phi> exits{};
  ValueId counter = kNoValue;  ///< a loop's iteration number
  bool no_unroll = false;
  bool hoists_invariants = true;  ///< loop-invariant values are emitted before the loop
  /// The first ValueId created after this node. Ready values with smaller IDs are emitted before the node.
  ValueId first_value_after = kNoValue;

  bool is_memory_access() const { return kind == Kind::load || kind == Kind::store || kind == Kind::atomic; }
  bool writes_memory() const { return kind == Kind::store || kind == Kind::atomic; }
  /// Whether it must run even if nothing uses its results.
  bool has_side_effects() const {
    return kind != Kind::load && kind != Kind::texture && kind != Kind::unknown && kind != Kind::branch &&
           kind != Kind::loop;
  }
  bool is_shared_access() const { return memory.space == AddressSpace::shared; }
  /// Whether it orders this thread's accesses against those of other threads.
  bool is_fence() const { return kind == Kind::barrier || (kind == Kind::warp && results.empty()); }
  ValueId get_address() const { return inputs[0]; }
};

/// Calls `visit` on every node, parents first.
template <class AnyRegion, class Visit>
void for_each_node(AnyRegion& region, Visit&& visit) {
  for (auto& node : region) {
    visit(node);
    for_each_node(node.body, visit);
    for_each_node(node.otherwise, visit);
  }
}

/// Calls `visit` on every region, nested ones first. `visit` may modify the region that it is given.
template <class Visit>
void for_each_region(Region& region, Visit&& visit) {
  for (Node& node : region) {
    for_each_region(node.body, visit);
    for_each_region(node.otherwise, visit);
  }
  if (!region.empty()) visit(region);
}

std::string_view to_string(Node::Kind kind);

void erase_nodes(Region& region, const std::vector<bool>& is_erased);

/// Replaces $0, $1, ... in the text of a Value or a Node.
std::string substitute_operands(std::string_view pattern, const std::vector<std::string>& operands);

struct Symbol {
  enum class Kind { parameter, local, variable, table };
  Kind kind;
  unsigned index;    ///< into the kernel's list of that kind
  std::string name;  ///< in the original kernel
};

/// A shared variable, the dynamic shared memory, or all of them if the compiler cannot tell them apart.
struct SharedArray {
  uint64_t bytes = 0;
  uint64_t offset = 0;  ///< of its first copy in the variant's shared memory, once that is laid out
};

struct Program {
  ValueTable values;
  Region nodes;
  std::map<ValueId, ArgumentField> argument_fields;
  std::map<ValueId, Symbol> symbols;
  bool has_scalar_fallback = false;  ///< it jumps to kScalarFallbackLabel on divergence

  /// Until lay_out_shared_memory runs, a shared access's address is an offset into one of these.
  std::vector<SharedArray> shared_arrays;
  uint64_t shared_bytes = 0;  ///< the variant's dynamic shared memory
  /// A warp operation is the compiler's own, or runs for only some of the logical threads.
  bool needs_whole_warps = false;
  /// Of branches around barriers. Masks may hide them, but they must be equal in all threads of a block.
  std::set<ValueId> barrier_conditions;
};

/// The address of the variant's dynamic shared memory, which holds every shared array.
inline ValueId build_shared_base(ValueTable& values) {
  return values.intern_atom({.op = Op::input, .bits = 32, .text = "mov.u32 $0, gridfit_shared"}, {}, 4);
}

constexpr std::string_view kScalarFallbackLabel = "$scalar_fallback";

inline std::string format_parameter_name(size_t index) { return format_text("gridfit_parameter{}", index); }

/// The name of one copy of a local variable.
inline std::string format_local_name(const Variable& local, size_t copy) {
  return format_text("{}_{}", local.name, copy);
}

/// Reads the implicit argument at `index`; see variant/abi.hpp.
inline Value load_implicit_argument(unsigned index, unsigned bits) {
  return {.op = Op::input,
          .bits = bits,
          .text = format_text("ld.param.u{} $0, [gridfit_extra+{}]", bits, 8 * index)};
}

}  // namespace gridfit::compiler
