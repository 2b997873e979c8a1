#include "compiler/analysis/shared_strides.hpp"

#include <algorithm>

#include "compiler/analysis/provenance.hpp"
#include "compiler/analysis/symbolic_thread.hpp"

namespace gridfit::compiler {
namespace {

bool may_vary_by_thread(const SymbolicThread& thread, const Term& term) {
  bool varies = false;
  visit_dependencies(thread.program, {term.atoms.begin(), term.atoms.end()},
                     [&](ValueId id, const Value& value) {
                       varies |= value.from_memory || std::ranges::contains(thread.position, id);
                       return !varies;
                     });
  return varies;
}

}  // namespace

std::vector<AccessPattern> find_shared_strides(const StructuredKernel& kernel) {
  const SymbolicThread thread = trace_symbolic_thread(kernel, {}, true);
  std::vector<AccessPattern> found;
  std::set<std::pair<Terms, unsigned>> visited;
  for_each_node(thread.program.nodes, [&](const Node& node) {
    if (!node.is_shared_access()) return;
    const Polynomial& address = thread.program.values[node.get_address()].polynomial;
    const auto is_known = [&](const Term& term) {
      return (term.is_linear() && std::ranges::contains(thread.position, term.atoms[0])) ||
             !may_vary_by_thread(thread, term);
    };
    if (!visited.emplace(address.terms, node.bytes).second || !std::ranges::all_of(address.terms, is_known))
      return;
    AccessPattern access{.bytes = node.bytes};
    for (unsigned axis = 0; axis < kAxisCount; ++axis)
      access.steps[axis] = address.get_coefficient(thread.position[axis]);
    if (!std::ranges::contains(found, access)) found.push_back(access);
  });
  return found;
}

}  // namespace gridfit::compiler
