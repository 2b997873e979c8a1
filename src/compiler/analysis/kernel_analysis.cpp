#include "compiler/analysis/kernel_analysis.hpp"

#include <algorithm>

#include "compiler/analysis/grid_stride.hpp"
#include "compiler/analysis/polling_loops.hpp"
#include "compiler/analysis/provenance.hpp"
#include "support/text.hpp"

namespace gridfit::compiler {
namespace {

/// Whether block indices and sizes occur only in the products ctaid * ntid + tid and nctaid * ntid.
bool depends_only_on_positions(const SymbolicThread& thread) {
  const ValueTable& values = thread.program.values;
  bool only_positions = true;
  const auto check = [&](ValueId id) {
    for (const Term& term : values[id].polynomial.terms) {
      for (unsigned axis = 0; axis < kAxisCount; ++axis) {
        const auto count = [&](ValueId atom) { return std::ranges::count(term.atoms, atom); };
        only_positions &=
            count(thread.ctaid[axis]) == 0 && count(thread.ntid[axis]) == count(thread.nctaid[axis]);
      }
    }
  };
  std::vector<ValueId> operands;
  for_each_node(thread.program.nodes, [&](const Node& node) {
    operands.push_back(node.condition);
    operands.insert(operands.end(), node.inputs.begin(), node.inputs.end());
  });
  std::ranges::for_each(operands, check);
  const std::multimap<ValueId, ValueId> sources = find_phi_sources(thread.program.nodes);
  // The atoms of a polynomial are checked with it, because ntid is allowed only in a product with nctaid.
  visit_dependencies(thread.program, operands, [&](ValueId id, const Value& value) {
    if (values.is_atom(id)) std::ranges::for_each(value.arguments, check);
    for (auto [source, end] = sources.equal_range(id); source != end; ++source) check(source->second);
    return true;
  });
  return only_positions;
}

/// With `stores_sums`, any floating-point store may be of a sum across threads.
MemoryEffects get_access_effects(const Node& access, bool stores_sums) {
  const bool is_sum = (access.kind == Node::Kind::atomic || (stores_sums && access.writes_memory())) &&
                      access.type.is_float();
  const unsigned element_bits = access.type.is_half ? 16 : access.type.bits;
  return {access.kind == Node::Kind::load, access.writes_memory(), is_sum ? element_bits : 0};
}

void record_contiguity(const SymbolicThread& thread, const Node& access, Analysis& analysis) {
  for (unsigned axis = 0; axis < kAxisCount; ++axis) {
    const int64_t step =
        thread.program.values[access.get_address()].polynomial.get_coefficient(thread.position[axis]);
    unsigned& narrowest = analysis.contiguous_bytes[axis];
    if (step == 0 || step < -int64_t{kVectorBytes} || step > kVectorBytes) continue;
    narrowest = narrowest == 0 ? access.bytes : std::min(narrowest, access.bytes);
  }
}

/// `uses` has an element for each of the roots of `provenance`.
void record_roots(const Program& program, const Provenance& provenance,
                  const std::vector<MemoryEffects>& root_effects, Analysis& analysis) {
  for (const Variable& variable : analysis.kernel.variables)
    analysis.variables.push_back({variable.name, variable.qualifiers.contains(".managed")});
  for (size_t i = 0; i < root_effects.size(); ++i) {
    const ValueId root = provenance.get_roots()[i];
    if (const auto field = program.argument_fields.find(root); field != program.argument_fields.end()) {
      if (root_effects[i].any()) analysis.pointers.emplace_back(field->second, root_effects[i]);
    } else if (const Symbol& symbol = program.symbols.at(root); symbol.kind == Symbol::Kind::variable) {
      analysis.variables[symbol.index].effects = root_effects[i];
    }
  }
}

void summarize_accesses(const SymbolicThread& thread, Analysis& analysis, bool stores_sums = false) {
  Provenance provenance(thread.program, [](const ArgumentField&) { return true; });
  std::vector<MemoryEffects> root_effects(provenance.get_roots().size());
  for_each_node(thread.program.nodes, [&](const Node& node) {
    analysis.has_loop |= node.kind == Node::Kind::loop;
    const Roots roots = node.is_memory_access() ? provenance.get_access_roots(node) : kPrivateRoot;
    if (roots == kPrivateRoot) return;
    const MemoryEffects effects = get_access_effects(node, stores_sums);
    for (size_t i = 0; i < root_effects.size(); ++i) {
      if ((roots >> i & 1) != 0) root_effects[i] |= effects;
    }
    if ((roots & kUnknownRoot) != 0) analysis.unknown_pointer_effects |= effects;
    analysis.has_plain_stores |= node.kind == Node::Kind::store;
    analysis.has_float_sums |= effects.sum_bits != 0;
    record_contiguity(thread, node, analysis);
  });
  record_roots(thread.program, provenance, root_effects, analysis);
  analysis.parameter_count = analysis.kernel.parameters.size();
  analysis.reads_thread = analysis.kernel.reads_thread;
  analysis.reads_block = analysis.kernel.reads_block;
}

std::vector<ArgumentField> find_index_scalars(const Program& program) {
  std::set<ArgumentField> found;
  visit_dependencies(program, collect_addresses_and_conditions(program), [&](ValueId id, const Value& value) {
    if (const auto field = program.argument_fields.find(id); field != program.argument_fields.end())
      found.insert(field->second);
    const bool is_opaque = value.op == Op::instruction && !value.takes_immediates;
    return !is_opaque;
  });
  return {found.begin(), found.end()};
}

}  // namespace

Analysis analyze_effects(const Module& module, std::string_view kernel) {
  Analysis analysis{{}, lower_kernel(module, kernel, Cooperation::skipped)};
  if (!analysis.kernel.unknown_effect.empty())
    fail<Unsupported>("has effects that cannot be undone ({})", analysis.kernel.unknown_effect);
  const SymbolicThread thread = trace_symbolic_thread(analysis.kernel, {}, true);
  const ValueTable& values = thread.program.values;
  bool adds_floats = false;
  const auto check_for_float_sum = [&](const std::string& text) {
    const Instruction instruction{text.substr(0, text.find(' '))};
    adds_floats |= is_one_of(instruction.name(), {"add", "sub", "fma", "mul", "atom", "red"}) &&
                   std::ranges::any_of(instruction.get_types(), &Type::is_float);
  };
  for (ValueId id = 1; id < values.get_next_id(); ++id) check_for_float_sum(values[id].text);
  for_each_node(thread.program.nodes, [&](const Node& node) { check_for_float_sum(node.text); });
  summarize_accesses(thread, analysis, adds_floats);
  analysis.has_float_sums |= adds_floats;
  // Volatile loads and the results of atomics were not followed, so anything may be read.
  for (auto& [field, effects] : analysis.pointers) effects.read = true;
  for (VariableSummary& variable : analysis.variables) variable.effects.read = true;
  if (analysis.unknown_pointer_effects.written) fail<Unsupported>("writes through stored pointers");
  return analysis;
}

Analysis analyze_kernel(const Module& module, std::string_view kernel) {
  Analysis analysis;
  try {
    analysis.kernel = lower_kernel(module, kernel);
    // A failed assertion prints its block and thread.
    const bool can_regroup = !analysis.kernel.is_cooperative && !analysis.kernel.has_assertion &&
                             depends_only_on_positions(trace_symbolic_thread(analysis.kernel, {}, false)) &&
                             !module.find_function(kernel)->attributes.contains(".reqntid");
    const SymbolicThread thread = trace_symbolic_thread(analysis.kernel, {}, true);
    if (has_polling_loop(thread.program)) fail<Unsupported>("polls memory in a loop");
    summarize_accesses(thread, analysis);
    analysis.index_scalars = find_index_scalars(thread.program);
    analysis.freedom = analysis.kernel.is_cooperative ? TransformLevel::merge : TransformLevel::rewrite;
    if (can_regroup)
      analysis.freedom = find_stride_loop(thread) ? TransformLevel::stride : TransformLevel::regroup;
  } catch (const Unsupported& unsupported) {
    analysis.reason = unsupported.what();
  }
  return analysis;
}

}  // namespace gridfit::compiler
