// Which buffer an address points into. As in C++, pointer arithmetic is assumed to stay inside its buffer.
#pragma once

#include <set>

#include "compiler/ir/program.hpp"

namespace gridfit::compiler {

/// A set of pointer parameters and variables, one bit each.
using Roots = uint64_t;
constexpr Roots kUnknownRoot = Roots{1} << 63;  ///< such as a pointer that was loaded from memory
constexpr Roots kPrivateRoot = Roots{1} << 62;  ///< local memory, shared memory and parameters

/// The values that each result of a branch or loop can take, and the inputs of each warp operation's result.
std::multimap<ValueId, ValueId> find_phi_sources(const Region& nodes);

std::vector<ValueId> collect_addresses_and_conditions(const Program& program);

/// Visits, once each, `pending` and the values that they depend on.
/// `visit` returns whether to follow an atom's arguments.
template <class Visit>
void visit_dependencies(const Program& program, std::vector<ValueId> pending, Visit visit) {
  const std::multimap<ValueId, ValueId> sources = find_phi_sources(program.nodes);
  std::set<ValueId> visited{kNoValue};
  while (!pending.empty()) {
    const ValueId id = pending.back();
    pending.pop_back();
    if (!visited.insert(id).second) continue;
    const Value& value = program.values[id];
    const bool follows_arguments = visit(id, value);
    for (auto [source, end] = sources.equal_range(id); source != end; ++source)
      pending.push_back(source->second);
    if (!program.values.is_atom(id)) {
      for (const Term& term : value.polynomial.terms)
        pending.insert(pending.end(), term.atoms.begin(), term.atoms.end());
    } else if (follows_arguments) {
      pending.insert(pending.end(), value.arguments.begin(), value.arguments.end());
    }
  }
}

class Provenance {
 public:
  Provenance(const Program& program, const std::function<bool(const ArgumentField&)>& is_pointer);

  Roots get_access_roots(const Node& access);
  /// The roots that a 64-bit value is an offset from; 0 if there are none.
  Roots get_value_roots(ValueId id) const {
    std::set<ValueId> visited;
    return trace_roots(id, visited);
  }
  /// The parameter or symbol of each bit.
  const std::vector<ValueId>& get_roots() const { return roots_; }

 private:
  Roots trace_roots(ValueId id, std::set<ValueId>& visited) const;

  const Program& program_;
  std::vector<ValueId> roots_;
  std::map<ValueId, Roots> inputs_;
  std::multimap<ValueId, ValueId> sources_;
  std::map<Terms, Roots> known_;
};

}  // namespace gridfit::compiler
