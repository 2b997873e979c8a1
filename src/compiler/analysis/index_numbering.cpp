#include "compiler/analysis/index_numbering.hpp"

#include <algorithm>
#include <set>

namespace gridfit::compiler {

IndexNumbering::Number IndexNumbering::intern(const std::string& key) {
  return keys_.try_emplace(key, keys_.size()).first->second;
}

void IndexNumbering::add_invariant(ValueId result) {
  scope.numbers[result] = intern(format_text("invariant {}", result));
}

void IndexNumbering::add_result(ValueId result) {
  scope.numbers[result] = intern(format_text("result {}", ++scope.result_count));
}

std::optional<IndexNumbering::Number> IndexNumbering::get_number(ValueId id) {
  if (id == kNoValue) return intern("undefined");
  const Polynomial& polynomial = values_[id].polynomial;
  if (!values_.is_atom(id) || id == thread_.position[0]) return get_number(polynomial, values_[id].bits);
  if (simplify && scope.advance && !simplify(polynomial).equals(polynomial))
    return get_number(polynomial, values_[id].bits);
  return get_atom_number(id);
}

std::optional<IndexNumbering::Number> IndexNumbering::get_number(const Polynomial& polynomial,
                                                                 unsigned bits) {
  const std::optional<Polynomial> substituted = substitute_index(polynomial);
  if (!substituted) return std::nullopt;
  const Polynomial reduced = substituted->reduce_to_width(std::max(bits, 2U));
  std::multiset<std::string> terms;
  for (const Term& term : reduced.terms) {
    std::multiset<Number> factors;
    for (const ValueId atom : term.atoms) {
      if (atom == kNoValue) continue;
      const std::optional<Number> factor =
          atom == thread_.position[0] && scope.advance ? intern("index") : get_atom_number(atom);
      if (!factor) return std::nullopt;
      factors.insert(*factor);
    }
    terms.insert(format_text("{}*{}", term.coefficient, join(factors, "*")));
  }
  return intern(format_text("{}:{}+{}", bits, join(terms, "+"), reduced.constant));
}

std::optional<IndexNumbering::Number> IndexNumbering::get_atom_number(ValueId id) {
  if (const auto known = scope.numbers.find(id); known != scope.numbers.end()) return known->second;
  if (id >= values_.get_next_id()) return std::nullopt;  // a variable that `simplify` introduced
  const Value& value = values_[id];
  if (value.op == Op::node_result || id == thread_.position[0] || id == thread_.ntid[0] ||
      id == thread_.nctaid[0])
    return std::nullopt;
  Signature arguments;
  for (const ValueId argument : value.arguments) {
    if (!append_number(argument, arguments)) return std::nullopt;
  }
  if (value.op == Op::conjunction) std::ranges::sort(arguments);
  return scope.numbers[id] = intern(format_text("{} {} {}", value.text, value.number, join(arguments, " ")));
}

bool IndexNumbering::append_number(ValueId id, Signature& signature) {
  const std::optional<Number> number = get_number(id);
  if (number) signature.push_back(*number);
  return number.has_value();
}

std::optional<IndexNumbering::Signature> IndexNumbering::get_signature(std::span<const Node> nodes) {
  Signature signature;
  for (const Node& node : nodes) {
    if (!append_node(node, signature)) return std::nullopt;
  }
  return signature;
}

bool IndexNumbering::append_node(const Node& node, Signature& signature) {
  if (node.has_side_effects() && !node.writes_memory()) return false;
  const auto append = [&](ValueId id) { return append_number(id, signature); };
  const bool is_loop = node.kind == Node::Kind::loop;
  signature.push_back(intern(format_text("{} {} {} {}", to_string(node.kind), node.text,
                                         format_modifiers(node.memory), node.bytes)));
  if (!std::ranges::all_of(node.inputs, append)) return false;
  for (const ValueId result : node.results) add_result(result);
  for (size_t i = 0; is_loop && i < node.phis.size(); ++i) add_result(node.phis[i].result);
  for (const Region* region : {&node.body, &node.otherwise}) {
    if (!std::ranges::all_of(*region, [&](const Node& child) { return append_node(child, signature); }))
      return false;
    signature.push_back(intern("end"));
  }
  if (!append(node.condition)) return false;
  if (is_loop && !std::ranges::all_of(
                     node.phis, [&](const Phi& phi) { return append(phi.first) && append(phi.second); }))
    return false;
  for (const Phi& phi : is_loop ? node.exits : node.phis) append_phi_if_numbered(phi, signature);
  return true;
}

/// A phi whose operands have no number gets none either, which matters only if something uses it.
void IndexNumbering::append_phi_if_numbered(const Phi& phi, Signature& signature) {
  const std::optional<Number> first_number = get_number(phi.first);
  const std::optional<Number> second_number = get_number(phi.second);
  if (!first_number || !second_number) return;
  add_result(phi.result);
  signature.insert(signature.end(), {*first_number, *second_number});
}

std::optional<Polynomial> IndexNumbering::substitute_index(const Polynomial& polynomial) const {
  if (!scope.advance) return polynomial;
  return substitute_atoms(simplify ? simplify(polynomial) : polynomial, [&](ValueId atom) {
    return Polynomial::atom(atom) - (atom == thread_.position[0] ? *scope.advance : Polynomial{});
  });
}

}  // namespace gridfit::compiler
