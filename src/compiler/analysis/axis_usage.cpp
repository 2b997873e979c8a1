#include "compiler/analysis/axis_usage.hpp"

#include "compiler/analysis/provenance.hpp"

namespace gridfit::compiler {
namespace {

Monomial replace_atom(Monomial atoms, ValueId atom, ValueId first, ValueId second = kNoValue) {
  *std::ranges::find(atoms, atom) = first;
  if (second != kNoValue) atoms.back() = second;
  std::ranges::sort(atoms, std::greater{});
  return atoms;
}

int64_t find_term_coefficient(const Polynomial& polynomial, const Monomial& atoms) {
  const auto term = std::ranges::find(polynomial.terms, atoms, &Term::atoms);
  return term != polynomial.terms.end() ? term->coefficient : 0;
}

/// Calls `visit` on the polynomials of `roots` and of the values that they depend on.
template <class Visit>
void visit_polynomials(const Program& program, const std::vector<ValueId>& roots, Visit visit) {
  const std::multimap<ValueId, ValueId> sources = find_phi_sources(program.nodes);
  const auto visit_value = [&](ValueId id) { visit(program.values[id].polynomial); };
  std::ranges::for_each(roots, visit_value);
  visit_dependencies(program, roots, [&](ValueId id, const Value& value) {
    if (program.values.is_atom(id)) std::ranges::for_each(value.arguments, visit_value);
    for (auto [source, end] = sources.equal_range(id); source != end; ++source) visit_value(source->second);
    return true;
  });
}

/// Whether a thread's stores lie a warp or more apart or advance in a loop. `blockIdx.x * N` may then count
/// elements and not threads.
bool stores_several_elements(const Program& program) {
  std::map<Terms, int64_t> first_offsets;
  std::vector<ValueId> counters;
  bool found = false;
  for_each_node(program.nodes, [&](const Node& node) {
    if (node.kind == Node::Kind::loop) counters.push_back(node.counter);
    if (node.kind != Node::Kind::store || node.memory.space == AddressSpace::local) return;
    const Polynomial& address = program.values[node.get_address()].polynomial;
    const Wide distance =
        Wide{address.constant} - first_offsets.try_emplace(address.terms, address.constant).first->second;
    found |= std::max(distance, -distance) >= Wide{kWarpSize} * node.bytes ||
             std::ranges::any_of(counters, [&](ValueId counter) { return address.has_atom(counter); });
  });
  return found;
}

/// The operands of the comparisons that `conditions` depend on, except lower bounds such as `index > 0`.
std::vector<ValueId> collect_bounded_values(const Program& program, const std::vector<ValueId>& conditions) {
  const ValueTable& values = program.values;
  std::vector<ValueId> bounded;
  visit_dependencies(program, conditions, [&](ValueId, const Value& value) {
    if (value.op != Op::less) return true;
    const Polynomial difference =
        values[value.arguments[0]].polynomial - values[value.arguments[1]].polynomial;
    if (difference.terms.size() > 1 || difference.constant >= kWarpSize ||
        difference.constant <= -int64_t{kWarpSize})
      bounded.insert(bounded.end(), value.arguments.begin(), value.arguments.end());
    return true;
  });
  return bounded;
}

/// Whether the bound is on `position / N` and no store is by position, as with a warp for each row.
bool has_several_threads_per_element(const Program& program, const std::vector<ValueId>& bounded,
                                     ValueId position) {
  const ValueTable& values = program.values;
  const auto is_position = [&](ValueId id) {
    return values[id].polynomial.terms.size() == 1 && values[id].polynomial.has_atom(position);
  };
  bool bounds_quotient = false;
  visit_dependencies(program, bounded, [&](ValueId, const Value& value) {
    // The quotient of `tid`, which has a second term, is only a warp's number in its block.
    if (value.op == Op::scale) bounds_quotient |= is_position(value.arguments[0]);
    return true;
  });
  bool stores_by_position = false;
  for_each_node(program.nodes, [&](const Node& node) {
    stores_by_position |= node.writes_memory() && values[node.get_address()].polynomial.has_atom(position);
  });
  return bounds_quotient && std::ranges::none_of(bounded, is_position) && !stores_by_position;
}

}  // namespace

std::array<AxisUsage, kAxisCount> find_axis_usage(const StructuredKernel& kernel,
                                                  const SymbolicThread& thread) {
  const Program& program = thread.program;
  std::vector<ValueId> conditions;
  std::vector<ValueId> operands;
  for_each_node(program.nodes, [&](const Node& node) {
    conditions.push_back(node.condition);
    operands.push_back(node.condition);
    if (node.is_memory_access()) operands.push_back(node.get_address());
    if (node.kind == Node::Kind::texture)
      operands.insert(operands.end(), node.inputs.begin(), node.inputs.end());
  });
  const std::vector<ValueId> bounded = collect_bounded_values(program, conditions);
  std::array<AxisUsage, kAxisCount> axes;
  for (unsigned axis = 0; axis < kAxisCount; ++axis) {
    AxisUsage& usage = axes[axis] = {kernel.reads_thread[axis], kernel.reads_block[axis]};
    const ValueId position = thread.position[axis];
    bool is_irregular = false;
    // `tid` is `position - ctaid * ntid`, so `ctaid * N + tid` has a term in each of the three.
    const auto has_global_index = [&](const Polynomial& polynomial) {
      bool found = false;
      for (const Term& term : polynomial.terms) {
        if (!std::ranges::contains(term.atoms, position) || term.atoms.back() != kNoValue) continue;
        const Wide block_start = find_term_coefficient(
            polynomial, replace_atom(term.atoms, position, thread.ctaid[axis], thread.ntid[axis]));
        const Wide block_step =
            find_term_coefficient(polynomial, replace_atom(term.atoms, position, thread.ctaid[axis]));
        const bool is_thread_index = block_start == -Wide{term.coefficient};
        if (is_thread_index && block_step == 0) continue;
        const Wide threads = block_step / term.coefficient;
        if (is_thread_index && block_step % term.coefficient == 0 && threads > 0 &&
            threads <= kMaxBlock[axis]) {
          is_irregular |= usage.required_threads != 0 && usage.required_threads != threads;
          usage.required_threads = static_cast<uint64_t>(threads);
        } else {
          is_irregular |= block_start != 0 || block_step != 0;
        }
        found = true;
      }
      return found;
    };
    visit_polynomials(program, operands,
                      [&](const Polynomial& index) { usage.has_global_index |= has_global_index(index); });
    visit_polynomials(program, bounded,
                      [&](const Polynomial& index) { usage.checks_bounds |= has_global_index(index); });
    for (const Node& node : program.nodes) {
      const bool is_unconditional_store =
          node.writes_memory() && (node.condition == kNoValue || program.values.is_true(node.condition));
      if (is_unconditional_store && has_global_index(program.values[node.get_address()].polynomial))
        usage.checks_bounds = false;
    }
    if (is_irregular || has_several_threads_per_element(program, bounded, position) ||
        (usage.required_threads != 0 && stores_several_elements(program))) {
      usage.has_global_index = false;
      usage.required_threads = 0;
    }
  }
  return axes;
}

}  // namespace gridfit::compiler
