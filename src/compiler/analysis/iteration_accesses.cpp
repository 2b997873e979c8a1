#include "compiler/analysis/iteration_accesses.hpp"

#include <algorithm>
#include <utility>

namespace gridfit::compiler {

void IterationAccesses::add_outside_loop(const Node& access) {
  accesses_.push_back({&access, provenance_.get_access_roots(access), std::nullopt});
}

void IterationAccesses::add_body(std::span<const Node> nodes, const IndexNumbering& numbering,
                                 const InvarianceTest& is_invariant, bool ignores_local_memory) {
  const ValueId position = thread_.position[0];
  for (const Node& node : nodes) {
    if (node.is_memory_access() &&
        (!ignores_local_memory || provenance_.get_access_roots(node) != kPrivateRoot)) {
      std::optional<Polynomial> address =
          numbering.substitute_index(thread_.program.values[node.get_address()].polynomial);
      if (address) {
        const Polynomial base = *address - Polynomial::atom(position) * address->get_coefficient(position);
        if (base.has_atom(position) || !is_invariant(base)) address.reset();
      }
      accesses_.push_back({&node, provenance_.get_access_roots(node), std::move(address)});
    }
    for (const Region* region : {&node.body, &node.otherwise})
      add_body(*region, numbering, is_invariant,
               ignores_local_memory || has_argument_reduction(*region) || overwrites_local_memory(*region));
  }
}

/// The slow path of `sinf`, `cosf` and `tanf` fills a local array before it reads it, so the array carries no
/// state between iterations.
bool IterationAccesses::has_argument_reduction(const Region& region) const {
  const Program& program = thread_.program;
  const auto is_table = [&](const Term& term) {
    const auto symbol = program.symbols.find(term.atoms[0]);
    return symbol != program.symbols.end() && symbol->second.name == kFloatArgumentReductionTable;
  };
  const auto reads_table = [&](const Node& node) {
    return node.kind == Node::Kind::load &&
           std::ranges::any_of(program.values[node.get_address()].polynomial.terms, is_table);
  };
  return std::ranges::any_of(region, [&](const Node& node) {
    return node.kind == Node::Kind::loop && std::ranges::any_of(node.body, reads_table);
  });
}

/// Whether `region` starts by storing to every byte of the thread's local memory, as that slow path does
/// once nvcc has unrolled it.
bool IterationAccesses::overwrites_local_memory(const Region& region) const {
  const Program& program = thread_.program;
  if (region.empty() || region[0].kind != Node::Kind::store) return false;
  ValueId local = kNoValue;
  for (const auto& [id, symbol] : program.symbols) {
    if (symbol.kind == Symbol::Kind::local && std::exchange(local, id) != kNoValue) return false;
  }
  if (local == kNoValue) return false;
  uint64_t written_bytes = 0;
  for (const Node& node : region) {
    if (node.kind != Node::Kind::store || !program.values.is_true(node.condition)) break;
    const Polynomial next =
        Polynomial::atom(local) + Polynomial{.constant = static_cast<int64_t>(written_bytes)};
    if (program.values[node.get_address()].polynomial.equals(next)) written_bytes += node.bytes;
  }
  return written_bytes >= thread_.local_bytes.at(program.symbols.at(local).index);
}

bool IterationAccesses::are_independent() const {
  for (const MemoryAccess& writer : accesses_) {
    if ((writer.roots & (kUnknownRoot | kPrivateRoot)) != 0) return false;
    if (!writer.node->writes_memory()) continue;
    for (const MemoryAccess& other : accesses_) {
      if ((writer.roots & other.roots) == 0) continue;
      const bool is_independent = writer.node->kind == Node::Kind::atomic
                                      ? other.node->text == writer.node->text
                                      : are_in_one_element(writer, other);
      if (!is_independent) return false;
    }
  }
  return true;
}

bool IterationAccesses::are_in_one_element(const MemoryAccess& store, const MemoryAccess& other) const {
  if (!store.address || !other.address || store.address->terms != other.address->terms) return false;
  const auto get_byte_range = [](const MemoryAccess& access) {
    return Interval{access.address->constant, Wide{access.address->constant} + access.node->bytes};
  };
  const Interval bytes = get_byte_range(store).hull(get_byte_range(other));
  const Wide stride = store.address->get_coefficient(thread_.position[0]);
  return bytes.high - bytes.low <= std::max(stride, -stride);
}

}  // namespace gridfit::compiler
