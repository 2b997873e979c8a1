#include "compiler/analysis/polling_loops.hpp"

#include <algorithm>

#include "compiler/analysis/provenance.hpp"

namespace gridfit::compiler {
namespace {

bool depends_on_any(const Program& program, ValueId root, const std::set<ValueId>& values) {
  bool depends = false;
  visit_dependencies(program, {root}, [&](ValueId id, const Value&) {
    depends |= values.contains(id);
    return !depends;
  });
  return depends;
}

bool controls_loop(const Program& program, const Node& loop, const Node& load) {
  const std::set<ValueId> results(load.results.begin(), load.results.end());
  bool controls = depends_on_any(program, loop.condition, results);
  for_each_node(loop.body,
                [&](const Node& node) { controls |= depends_on_any(program, node.condition, results); });
  return controls;
}

}  // namespace

bool has_polling_loop(const Program& program) {
  // Most kernels have no such load, and then need no dependence analysis.
  bool has_candidate = false;
  for_each_node(program.nodes, [&](const Node& node) {
    has_candidate |= node.kind == Node::Kind::load && node.memory.may_poll();
  });
  if (!has_candidate) return false;

  bool is_polling = false;
  for_each_node(program.nodes, [&](const Node& loop) {
    if (loop.kind != Node::Kind::loop || !program.values[loop.condition].from_memory) return;
    std::set<ValueId> varying_values;
    for (const Phi& phi : loop.phis) varying_values.insert(phi.result);
    for_each_node(loop.body, [&](const Node& node) {
      if (node.kind != Node::Kind::load) return;
      if (depends_on_any(program, node.get_address(), varying_values)) {
        varying_values.insert(node.results.begin(), node.results.end());
      } else if (node.memory.is_volatile) {
        // Warp-synchronous sums load their own element repeatedly too.
        is_polling |= controls_loop(program, loop, node);
      } else {
        is_polling |= node.memory.may_poll();
      }
    });
  });
  return is_polling;
}

}  // namespace gridfit::compiler
