#include "compiler/analysis/alias_analysis.hpp"

#include <algorithm>

namespace gridfit::compiler {
namespace {

const BufferRule* find_buffer_rule(const Preconditions& preconditions, const ArgumentField& field) {
  const auto rule = std::ranges::find(preconditions.buffers, field, &BufferRule::field);
  return rule == preconditions.buffers.end() ? nullptr : &*rule;
}

}  // namespace

AliasAnalysis::AliasAnalysis(const Program& program, const Preconditions& preconditions)
    : values_(program.values), provenance_(program, [&](const ArgumentField& field) {
        return find_buffer_rule(preconditions, field) != nullptr;
      }) {
  Roots bit = 1;
  for (const ValueId root : provenance_.get_roots()) {
    const auto field = program.argument_fields.find(root);
    const BufferRule* rule =
        field == program.argument_fields.end() ? nullptr : find_buffer_rule(preconditions, field->second);
    if (preconditions.distinct && (rule == nullptr || rule->written)) exclusive_ |= bit;
    if (preconditions.padded && rule != nullptr) padded_ |= bit;
    bit <<= 1;
  }
  for_each_node(program.nodes, [&](const Node& node) {
    if (node.writes_memory() && !node.is_shared_access()) written_ |= provenance_.get_access_roots(node);
  });
}

Access AliasAnalysis::describe_access(const Node& node) {
  const Polynomial& address = values_[node.get_address()].polynomial;
  return {&*bases_.insert(address.terms).first,
          address.constant,
          node.bytes,
          provenance_.get_access_roots(node),
          node.threads,
          node.writes_memory(),
          node.memory.is_read_only || node.memory.space == AddressSpace::parameter,
          node.is_shared_access() ? std::optional(node.memory.shared_array) : std::nullopt};
}

std::vector<Accesses> AliasAnalysis::collect_accesses(const Region& region) {
  std::vector<Accesses> all(region.size());
  for (size_t i = 0; i < region.size(); ++i) {
    const auto add = [&](const Node& node) {
      if (node.is_memory_access()) all[i].push_back(describe_access(node));
      if (node.is_fence()) all[i].push_back({.is_fence = true});
    };
    add(region[i]);
    for_each_node(region[i].body, add);
    for_each_node(region[i].otherwise, add);
  }
  return all;
}

bool AliasAnalysis::may_share_buffer(Roots writer, Roots other) const {
  if ((writer & other) != 0 || ((writer | other) & kUnknownRoot) != 0) return true;
  return other != kPrivateRoot && (writer & ~kPrivateRoot & ~exclusive_) != 0;
}

bool AliasAnalysis::may_conflict(const Access& a, const Access& b) const {
  if (b.is_fence)
    return a.shared_array || (!a.is_thread_private() && !a.is_read_only && (a.writes || may_be_written(a)));
  if ((!a.writes && !b.writes) || (a.threads & b.threads) == 0 || a.is_read_only || b.is_read_only ||
      a.shared_array != b.shared_array)
    return false;
  if (a.base == b.base)
    return Wide{a.offset} < Wide{b.offset} + b.bytes && Wide{b.offset} < Wide{a.offset} + a.bytes;
  return a.writes ? may_share_buffer(a.roots, b.roots) : may_share_buffer(b.roots, a.roots);
}

bool AliasAnalysis::may_conflict(const Access& a, const Accesses& others) const {
  return std::ranges::any_of(others, [&](const Access& other) { return may_conflict(a, other); });
}

bool AliasAnalysis::may_be_written(const Access& load) const {
  return written_ != 0 && may_share_buffer(written_, load.roots);
}

}  // namespace gridfit::compiler
