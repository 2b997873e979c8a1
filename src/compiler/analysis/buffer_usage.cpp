#include "compiler/analysis/buffer_usage.hpp"

#include <algorithm>
#include <bit>
#include <ranges>

#include "compiler/analysis/symbolic_thread.hpp"

namespace gridfit::compiler {
namespace {

constexpr size_t kMaxAnchorCandidates = 32;

std::vector<Type> get_instruction_types(const Value& value) {
  if (value.op != Op::instruction) return {};
  return Instruction{value.text.substr(0, value.text.find(' '))}.get_types();
}

bool reads_floats(const Value& value) {
  const std::vector<Type> types = get_instruction_types(value);
  return !types.empty() && types.back().is_float();
}

/// The values that `seeds` depend on, through local and shared memory too.
/// `follows` selects the operations to look through.
template <class Follows>
std::set<ValueId> compute_backward_slice(const Program& program, const std::vector<ValueId>& seeds,
                                         Follows follows) {
  std::set<ValueId> slice;
  const auto extend = [&](const std::vector<ValueId>& pending) {
    visit_dependencies(program, pending, [&](ValueId id, const Value& value) {
      return slice.insert(id).second && follows(value);
    });
  };
  const auto extend_through_memory = [&](const auto& is_selected) {
    std::vector<ValueId> stored;
    bool is_loaded = false;
    for_each_node(program.nodes, [&](const Node& node) {
      if (!is_selected(node)) return;
      if (node.writes_memory()) stored.insert(stored.end(), node.inputs.begin() + 1, node.inputs.end());
      is_loaded |= std::ranges::any_of(node.results, [&](ValueId id) { return slice.contains(id); });
    });
    if (is_loaded) extend(stored);
  };
  extend(seeds);
  extend_through_memory(std::mem_fn(&Node::is_shared_access));
  const auto is_local = [](const Symbol& symbol) { return symbol.kind == Symbol::Kind::local; };
  if (std::ranges::any_of(program.symbols | std::views::values, is_local)) {
    extend_through_memory([](const Node& node) {
      return node.is_memory_access() &&
             (node.memory.space == AddressSpace::local || node.memory.space == AddressSpace::generic);
    });
  }
  return slice;
}

/// The offset of `address` from `root` for the thread at `position` on every axis, with every atom that is
/// not an argument taken as zero.
std::optional<ArgumentPolynomial> evaluate_offset(const SymbolicThread& thread, ValueId address,
                                                  const ArgumentField& root, int64_t position) {
  const Program& program = thread.program;
  const Polynomial& polynomial = program.values[address].polynomial;
  ArgumentPolynomial offset{polynomial.constant};
  bool has_root = false;
  for (const Term& term : polynomial.terms) {
    Wide coefficient = term.coefficient;
    std::vector<ArgumentField> factors;
    for (const ValueId atom : term.atoms) {
      if (const auto field = program.argument_fields.find(atom); field != program.argument_fields.end()) {
        factors.push_back(field->second);
      } else if (atom != kNoValue) {
        coefficient *= std::ranges::contains(thread.position, atom) ? position : 0;
      }
    }
    if (coefficient == 1 && term.is_linear() && std::ranges::contains(factors, root)) {
      has_root = true;
    } else if (factors.empty()) {
      offset.constant = wrap_to_width(offset.constant + coefficient, 64);
    } else if (coefficient != 0) {
      offset.terms.push_back({wrap_to_width(coefficient, 64), std::move(factors)});
    }
  }
  return has_root ? std::optional(offset) : std::nullopt;
}

void add_anchor_candidates(const SymbolicThread& thread, const Node& access, const ArgumentField& root,
                           std::vector<ArgumentPolynomial>& candidates) {
  // Threads past the first skip the halo of a stencil.
  for (const int64_t position : {0, 1, 2, 4, 8, 16}) {
    const std::optional<ArgumentPolynomial> offset =
        evaluate_offset(thread, access.get_address(), root, position);
    if (offset && candidates.size() < kMaxAnchorCandidates && !std::ranges::contains(candidates, *offset))
      candidates.push_back(*offset);
  }
}

std::vector<std::pair<ArgumentField, ArgumentField>> find_related_fields(const Program& program) {
  const Provenance provenance(program, [](const ArgumentField&) { return true; });
  std::set<Roots> groups;
  for (ValueId id = 1; id < program.values.get_next_id(); ++id) {
    const Value& value = program.values[id];
    if (value.op == Op::less || value.op == Op::equal) {
      groups.insert(provenance.get_value_roots(value.arguments[0]) |
                    provenance.get_value_roots(value.arguments[1]));
    } else if (!program.values.is_atom(id)) {
      groups.insert(provenance.get_value_roots(id));
    }
  }
  std::set<std::pair<ArgumentField, ArgumentField>> pairs;
  for (const Roots group : groups) {
    std::vector<ArgumentField> fields;
    for (const auto& [bit, root] : std::views::enumerate(provenance.get_roots())) {
      if ((group >> bit & 1) != 0 && program.argument_fields.contains(root))
        fields.push_back(program.argument_fields.at(root));
    }
    for (size_t i = 0; i < fields.size(); ++i) {
      for (size_t j = 0; j < i; ++j) pairs.emplace(fields[j], fields[i]);
    }
  }
  return {pairs.begin(), pairs.end()};
}

}  // namespace

RootTable::RootTable(const Program& program, const std::vector<BufferRule>& buffers)
    : provenance_(program, [&](const ArgumentField& field) {
        return std::ranges::contains(buffers, field, &BufferRule::field);
      }) {
  for (const auto& [position, root] : std::views::enumerate(provenance_.get_roots())) {
    const Roots bit = Roots{1} << position;
    if (const auto field = program.argument_fields.find(root); field != program.argument_fields.end()) {
      indices_[bit] = std::ranges::find(buffers, field->second, &BufferRule::field) - buffers.begin();
      buffer_roots_ |= bit;
    } else if (const Symbol& symbol = program.symbols.at(root); symbol.kind == Symbol::Kind::variable) {
      indices_[bit] = buffers.size() + symbol.index;
    } else {
      private_roots_ |= bit;
    }
  }
}

std::optional<size_t> RootTable::find_root_index(const Node& access) {
  const auto found = indices_.find(provenance_.get_access_roots(access));
  return found != indices_.end() ? std::optional(found->second) : std::nullopt;
}

UsageAnalysis::UsageAnalysis(const Program& program, RootTable& roots) {
  std::vector<ValueId> index_seeds, pointer_seeds, comparisons, float_operands;
  for_each_node(program.nodes, [&](const Node& node) {
    if (node.kind == Node::Kind::loop) index_seeds.push_back(node.condition);
    if (!node.is_memory_access()) return;
    index_seeds.push_back(node.get_address());
    if (!roots.is_private(node) && !roots.find_root_index(node)) pointer_seeds.push_back(node.get_address());
  });
  for (ValueId id = 1; id < program.values.get_next_id(); ++id) {
    const Value& value = program.values[id];
    if (value.op == Op::less || value.op == Op::equal) comparisons.push_back(id);
    if (reads_floats(value)) std::ranges::copy(value.arguments, std::back_inserter(float_operands));
  }
  const auto is_integer_operation = [](const Value& value) { return !reads_floats(value); };
  const auto is_copy = [](const Value& value) { return value.op == Op::pack || value.op == Op::copy; };
  index_values_ = compute_backward_slice(program, index_seeds, is_integer_operation);
  pointer_values_ = compute_backward_slice(program, pointer_seeds, is_integer_operation);
  flag_values_ = compute_backward_slice(program, comparisons, is_integer_operation);
  float_values_ = compute_backward_slice(program, float_operands, is_copy);
  control_values_ = compute_backward_slice(program, collect_addresses_and_conditions(program),
                                           [](const Value&) { return true; });
}

uint64_t UsageAnalysis::get_usage(const Node& access) const {
  if (access.writes_memory()) return kStored;
  const auto is_in = [&](const std::set<ValueId>& values) {
    return std::ranges::any_of(access.results, [&](ValueId id) { return values.contains(id); });
  };
  uint64_t usage = kLoaded;
  if (access.type.bits <= 32) usage |= kLoadsBytes << std::countr_zero(access.type.bits / 8);
  if (is_in(control_values_)) usage |= kHoldsControl;
  // Maths functions branch on the bits of their arguments, which does not make those integers.
  if (access.type.is_float() || is_in(float_values_)) return usage;
  if (is_in(index_values_)) usage |= kHoldsIndices;
  if (is_in(flag_values_)) usage |= kHoldsFlags;
  if (access.bytes >= 8 && is_in(pointer_values_)) usage |= kHoldsPointers;
  return usage;
}

ProbeSummary summarize_for_probe(const StructuredKernel& kernel, const Preconditions& preconditions) {
  const SymbolicThread thread = trace_symbolic_thread(kernel, {}, true, preconditions.block);
  const Program& program = thread.program;
  const std::vector<BufferRule>& buffers = preconditions.buffers;
  RootTable roots(program, buffers);
  const UsageAnalysis usage(program, roots);

  ProbeSummary summary{.related_fields = find_related_fields(program)};
  summary.roots.resize(buffers.size() + kernel.variables.size());
  for_each_node(program.nodes, [&](const Node& node) {
    summary.has_texture |= node.kind == Node::Kind::texture;
    if (!node.is_memory_access() || roots.is_private(node)) return;
    const std::optional<size_t> index = roots.find_root_index(node);
    if (!index) {
      summary.has_unresolved_access = true;
      summary.has_ambiguous_root |= roots.may_reach_buffer(node);
      return;
    }
    RootSummary& root = summary.roots[*index];
    root.usage |= usage.get_usage(node);
    if (*index < buffers.size())
      add_anchor_candidates(thread, node, buffers[*index].field, root.anchor_candidates);
  });
  const auto is_double = [](const Type& type) { return type.is_float() && type.bits == 64; };
  for (ValueId id = 1; id < program.values.get_next_id(); ++id)
    summary.has_double_arithmetic |=
        std::ranges::any_of(get_instruction_types(program.values[id]), is_double);
  for (const auto& [id, field] : program.argument_fields)
    (usage.affects_control(id) ? summary.control_fields : summary.data_fields).push_back(field);
  return summary;
}

}  // namespace gridfit::compiler
