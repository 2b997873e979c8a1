#include "compiler/analysis/provenance.hpp"

namespace gridfit::compiler {

std::multimap<ValueId, ValueId> find_phi_sources(const Region& nodes) {
  std::multimap<ValueId, ValueId> sources;
  for_each_node(nodes, [&](const Node& node) {
    for (size_t i = 0; node.kind == Node::Kind::warp && i < node.results.size(); ++i) {
      for (const ValueId input : node.inputs) sources.emplace(node.results[i], input);
    }
    for (const auto* phis : {&node.phis, &node.exits}) {
      for (const Phi& phi : *phis) {
        if (phi.first != kNoValue) sources.emplace(phi.result, phi.first);
        if (phi.second != kNoValue) sources.emplace(phi.result, phi.second);
      }
    }
  });
  return sources;
}

std::vector<ValueId> collect_addresses_and_conditions(const Program& program) {
  std::vector<ValueId> found;
  for_each_node(program.nodes, [&](const Node& node) {
    found.push_back(node.condition);
    if (node.is_memory_access()) found.push_back(node.get_address());
  });
  return found;
}

Provenance::Provenance(const Program& program, const std::function<bool(const ArgumentField&)>& is_pointer)
    : program_(program), sources_(find_phi_sources(program.nodes)) {
  const auto add_root = [&](ValueId id) {
    const Roots bit = Roots{1} << roots_.size();
    inputs_[id] = bit < kPrivateRoot ? bit : kUnknownRoot;
    if (bit < kPrivateRoot) roots_.push_back(id);
  };
  for (const auto& [id, field] : program.argument_fields) {
    if (field.bytes == 8 && is_pointer(field)) add_root(id);
  }
  for (const auto& [id, symbol] : program.symbols) {
    if (symbol.kind == Symbol::Kind::variable || symbol.kind == Symbol::Kind::table) {
      add_root(id);
    } else {
      inputs_[id] = kPrivateRoot;
    }
  }
}

Roots Provenance::get_access_roots(const Node& access) {
  if (access.memory.space == AddressSpace::local || access.memory.space == AddressSpace::parameter ||
      access.is_shared_access())
    return kPrivateRoot;
  const auto [entry, is_new] = known_.try_emplace(program_.values[access.get_address()].polynomial.terms);
  if (is_new) {
    std::set<ValueId> visited;
    entry->second = trace_roots(access.get_address(), visited);
  }
  return entry->second != 0 ? entry->second : kUnknownRoot;
}

Roots Provenance::trace_roots(ValueId id, std::set<ValueId>& visited) const {
  const Value& value = program_.values[id];
  if (value.bits != 64 || !visited.insert(id).second) return 0;
  Roots roots = 0;
  if (!program_.values.is_atom(id)) {
    // A scaled term is an index.
    for (const Term& term : value.polynomial.terms) {
      if (term.is_linear() && (term.coefficient == 1 || term.coefficient == -1))
        roots |= trace_roots(term.atoms[0], visited);
    }
  } else if (const auto input = inputs_.find(id); input != inputs_.end()) {
    roots = input->second;
  } else if (value.op == Op::pack || value.op == Op::part) {
    roots = kUnknownRoot;
  } else if (value.op != Op::scale) {
    for (const ValueId argument : value.arguments) roots |= trace_roots(argument, visited);
    for (auto [source, end] = sources_.equal_range(id); source != end; ++source)
      roots |= trace_roots(source->second, visited);
  }
  return roots;
}

}  // namespace gridfit::compiler
