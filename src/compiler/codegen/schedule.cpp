#include "compiler/codegen/schedule.hpp"

#include <algorithm>

namespace gridfit::compiler {

BaseAndOffset split_address(const ValueTable& values, ValueId address) {
  constexpr Interval kImmediate{-(1 << 23), (1 << 23) - 1};
  const Value& value = values[address];
  const bool has_immediate_offset = value.op == Op::add && values.is_constant(value.arguments[1]) &&
                                    values[value.arguments[1]].range.is_within(kImmediate);
  return has_immediate_offset ? BaseAndOffset{value.arguments[0], values[value.arguments[1]].number}
                              : BaseAndOffset{address, 0};
}

Schedule::Schedule(const Program& program) : program_(program), value_info_(program.values.get_next_id()) {
  index_regions(program.nodes, nullptr, nullptr);
  for_each_node(program.nodes, [&](const Node& node) {
    if (node.has_side_effects()) mark_node_live(node);
  });
  while (!pending_.empty()) {
    const ValueId id = pending_.back();
    pending_.pop_back();
    if (program.values[id].op == Op::node_result) mark_definition_live(value_info_[id]);
    for (const ValueId argument : program.values[id].arguments) add_use(argument, nullptr);
  }
  const std::vector<ValueId> order = sort_topologically();
  std::for_each(order.rbegin(), order.rend(), [&](ValueId id) { place_value(id); });
  for (auto& [region, scope] : scopes_) std::ranges::sort(scope.values);
}

void Schedule::index_regions(const Region& region, const Region* parent, const Node* owner) {
  scopes_[&region] = {parent, owner, parent != nullptr ? scopes_[parent].depth + 1 : 0};
  for (const Node& node : region) {
    positions_[&node] = {&region, next_position_++};
    const auto define = [&](ValueId id, const Phi* phi, const Region* earliest_region) {
      value_info_[id] = {
          .node = &node, .phi = phi, .earliest_region = earliest_region, .ready_position = next_position_};
    };
    const bool is_loop = node.kind == Node::Kind::loop;
    if (is_loop) {
      for (const Phi& phi : node.phis) define(phi.result, &phi, &node.body);
    }
    if (is_loop || node.kind == Node::Kind::branch) {
      index_regions(node.body, &region, &node);
      index_regions(node.otherwise, &region, &node);
    }
    for (const Phi& phi : is_loop ? node.exits : node.phis) define(phi.result, &phi, &region);
    for (const ValueId result : node.results) define(result, nullptr, &region);
  }
}

void Schedule::mark_node_live(const Node& node) {
  if (!live_nodes_.insert(&node).second) return;
  const Region* region = positions_.at(&node).region;
  add_use(node.condition, node.kind == Node::Kind::loop ? &node.body : region);
  for (size_t i = 0; i < node.inputs.size(); ++i) {
    const bool has_immediate_offset =
        i == 0 && (node.kind == Node::Kind::load || node.kind == Node::Kind::store);
    add_use(has_immediate_offset ? split_address(program_.values, node.get_address()).base : node.inputs[i],
            region);
  }
  for (const ValueId result : node.results) add_use(result, nullptr);
  if (const Node* owner = scopes_.at(region).owner) mark_node_live(*owner);
}

void Schedule::add_use(ValueId id, const Region* region) {
  if (id == kNoValue) return;
  ValueInfo& info = value_info_[id];
  info.region = find_common_region(info.region, region);
  if (!std::exchange(info.is_live, true)) pending_.push_back(id);
}

void Schedule::mark_definition_live(const ValueInfo& result_info) {
  if (result_info.node == nullptr)
    fail<InternalError>("v{} is used, but no node defines it", &result_info - value_info_.data());
  const Node& node = *result_info.node;
  mark_node_live(node);
  if (result_info.phi == nullptr) return;
  const bool is_loop_phi = result_info.earliest_region == &node.body;
  add_use(result_info.phi->first, is_loop_phi ? positions_.at(&node).region : &node.body);
  add_use(result_info.phi->second, is_loop_phi ? &node.body : &node.otherwise);
}

/// The live pure values, each after its arguments. Also sets their `earliest_region`.
std::vector<ValueId> Schedule::sort_topologically() {
  std::vector<ValueId> order;
  std::vector<ValueId> stack;
  for (ValueId root = 1; root < value_info_.size(); ++root) {
    if (value_info_[root].is_live) stack.push_back(root);
    while (!stack.empty()) {
      const ValueId id = stack.back();
      const std::vector<ValueId>& arguments = program_.values[id].arguments;
      const size_t depth = stack.size();
      std::ranges::copy_if(arguments, std::back_inserter(stack), [&](ValueId argument) {
        return value_info_[argument].earliest_region == nullptr;
      });
      if (stack.size() > depth) continue;
      stack.pop_back();
      ValueInfo& info = value_info_[id];
      if (info.earliest_region != nullptr) continue;
      info.earliest_region = &program_.nodes;
      for (const ValueId argument : arguments) {
        const ValueInfo& source = value_info_[argument];
        if (scopes_.at(source.earliest_region).depth > scopes_.at(info.earliest_region).depth)
          info.earliest_region = source.earliest_region;
        info.ready_position = std::max(info.ready_position, source.ready_position);
      }
      order.push_back(id);
    }
  }
  return order;
}

void Schedule::place_value(ValueId id) {
  ValueInfo& info = value_info_[id];
  for (const Region* region = info.region; region != info.earliest_region;) {
    if (region == nullptr) fail<InternalError>("v{} is used outside the region that defines it", id);
    const Scope& scope = scopes_.at(region);
    region = scope.parent;
    if (scope.owner != nullptr && scope.owner->kind == Node::Kind::loop && scope.owner->hoists_invariants)
      info.region = region;
  }
  scopes_.at(info.region).values.push_back(id);
  for (const ValueId argument : program_.values[id].arguments) {
    value_info_[argument].region = find_common_region(value_info_[argument].region, info.region);
  }
}

const Region* Schedule::find_common_region(const Region* a, const Region* b) const {
  if (a == nullptr || b == nullptr) return a != nullptr ? a : b;
  while (a != b) {
    const Region*& deeper = scopes_.at(a).depth > scopes_.at(b).depth ? a : b;
    deeper = scopes_.at(deeper).parent;
  }
  return a;
}

}  // namespace gridfit::compiler
