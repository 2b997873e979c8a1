// One barrier serves all logical threads. A warp keeps its members, so a warp operation is repeated for each.
#include <algorithm>

#include "compiler/coarsen/coarsener.hpp"
#include "compiler/ir/build_arithmetic.hpp"
#include "compiler/ir/build_bitwise.hpp"
#include "compiler/ir/build_predicates.hpp"

namespace gridfit::compiler {

Uniformity ThreadCoarsener::get_required_uniformity(const std::vector<Step>& steps) const {
  Uniformity group = Uniformity::thread;
  if (!options_.has_uniform_barriers) return group;
  for_each_step(steps, [&](const Step& step) {
    if (step.operation.kind == Operation::Kind::barrier) group = Uniformity::block;
    if (step.operation.memory.is_volatile) group = std::min(group, Uniformity::warp);
  });
  return group;
}

/// Whether it differs within the group, other than through a load or a phi.
bool ThreadCoarsener::is_divergent(ValueId condition, Uniformity group) {
  return group != Uniformity::thread && expected_uniformity_.get_uniformity(condition) > group;
}

/// The group that must run an arm together although `conditions` differ within it; `thread` if there is none.
Uniformity ThreadCoarsener::find_split_group(const PerThread& conditions, const std::vector<Step>& arm) {
  const Uniformity group = get_required_uniformity(arm);
  if (std::ranges::any_of(conditions, [&](ValueId condition) { return is_divergent(condition, group); }))
    return group;
  for (size_t thread = 0; group == Uniformity::block && thread < conditions.size(); ++thread) {
    if (is_running(thread)) program_.barrier_conditions.insert(conditions[thread]);
  }
  return Uniformity::thread;
}

/// Threads that skip an arm still run its fences, under masks. Returns false if no arm needs that.
bool ThreadCoarsener::try_split_branch(const PerThread& conditions, const Step& step,
                                       const std::vector<Step>& body) {
  const Uniformity body_group = find_split_group(conditions, body);
  const Uniformity otherwise_group = find_split_group(conditions, step.otherwise);
  const Uniformity group = std::min(body_group, otherwise_group);
  if (group == Uniformity::thread) return false;
  if (std::max(body_group, otherwise_group) != Uniformity::thread)
    fail<Unsupported>("synchronizes in both arms of a branch on the thread's index");
  if (group == Uniformity::block && !back_edges_.empty())
    fail<Unsupported>("has a barrier in a loop that only some threads of a block reach");
  // A barrier waits until the threads that skip it have exited, so all their accesses must come before it.
  build_masked_branch(conditions, step, body, body_group != Uniformity::thread);
  has_skipped_barrier_ |= group == Uniformity::block;
  return true;
}

ValueId ThreadCoarsener::append_vote(Uniformity group, ValueId predicate) {
  if (group == Uniformity::block) return append_barrier(BarrierReduction::any, predicate);
  const ValueId result = values_.create_node_result(1);
  append_node({.kind = Node::Kind::warp,
               .condition = values_.boolean(true),
               .text = "vote.sync.any.pred $0, $1, -1",
               .results = {result},
               .inputs = {predicate},
               .is_broadcast = true});
  return result;
}

/// Code with volatile accesses assumes that a warp runs in lockstep, which only a fence guarantees.
void ThreadCoarsener::append_warp_fence() {
  append_node({.kind = Node::Kind::warp, .condition = values_.boolean(true), .text = "bar.warp.sync -1"});
  program_.needs_whole_warps = true;
}

ValueId ThreadCoarsener::append_barrier(BarrierReduction reduction, ValueId predicate) {
  // `bar` requires converged warps, and `barrier` does not.
  Node node{.kind = Node::Kind::barrier,
            .condition = values_.boolean(true),
            .text = options_.has_uniform_barriers ? "bar" : "barrier"};
  if (reduction == BarrierReduction::none) {
    node.text += ".sync 0";
    append_node(std::move(node));
    return kNoValue;
  }
  const bool counts = reduction == BarrierReduction::count;
  const ValueId result = values_.create_node_result(counts ? 32 : 1);
  values_.mark_from_memory(result);
  node.text +=
      format_text(".red.{} $0, 0, $1",
                  counts ? "popc.u32" : (reduction == BarrierReduction::all ? "and.pred" : "or.pred"));
  node.results = {result};
  node.inputs = {predicate};
  append_node(std::move(node));
  return result;
}

void ThreadCoarsener::coarsen_barrier(const Operation& operation) {
  const BarrierReduction reduction = operation.reduction;
  if (reduction == BarrierReduction::none) {
    append_barrier(reduction, kNoValue);
    return;
  }
  // The original's result for a thread that has exited is not documented.
  if (options_.has_uniform_barriers &&
      std::ranges::any_of(masks_, [&](ValueId mask) { return is_divergent(mask, Uniformity::block); }))
    fail<Unsupported>("has a barrier reduction that only some threads of a block may reach");
  std::map<size_t, PerThread> predicates_by_block;
  for (size_t thread = 0; thread < threads_.size(); ++thread)
    predicates_by_block[threads_[thread].block].push_back(read_source(operation.inputs[0], thread));
  std::map<size_t, ValueId> results;
  for (const auto& [block, predicates] : predicates_by_block) {
    if (reduction != BarrierReduction::count) {
      const auto combine = reduction == BarrierReduction::all ? all_of : any_of;
      results[block] = append_barrier(reduction, combine(values_, predicates));
      continue;
    }
    ValueId& count = results[block] = values_.constant(32, 0);
    for (const ValueId predicate : predicates)
      count = add(values_, count, append_barrier(reduction, predicate));
  }
  for (size_t thread = 0; thread < threads_.size(); ++thread)
    get_register_value(thread, operation.outputs[0]) = results.at(threads_[thread].block);
}

void ThreadCoarsener::coarsen_warp_operation(const Operation& operation) {
  std::set<std::pair<ValueId, std::vector<ValueId>>> fences;
  for (size_t thread = 0; thread < threads_.size(); ++thread) {
    Node node{.kind = Node::Kind::warp,
              .condition = simplify_predicate(masks_[thread]),
              .text = operation.text,
              .inputs = read_inputs(operation, thread)};
    node.is_broadcast = operation.broadcasts && values_.is_constant(node.inputs.back()) &&
                        values_[node.inputs.back()].number == -1;
    program_.needs_whole_warps |= !values_.is_true(masks_[thread]);
    if (operation.outputs.empty() && !fences.emplace(node.condition, node.inputs).second) continue;
    for (const Register output : operation.outputs) {
      const unsigned bits = kernel_.register_bits[output];
      const bool runs = !values_.is_false(node.condition);
      const ValueId result = runs ? values_.create_node_result(bits) : values_.constant(bits, 0);
      if (runs) values_.mark_from_memory(result);
      get_register_value(thread, output) = node.results.emplace_back(result);
    }
    append_node(std::move(node));
  }
}

ValueId ThreadCoarsener::build_lane_register(Special special, size_t thread) {
  const ValueId lane =
      bit_and(values_, build_thread_rank(values_, threads_[thread]), values_.constant(32, kWarpSize - 1));
  if (special == Special::laneid) return lane;
  const auto shift_by_lane = [&](int bits) { return shift_left(values_, values_.constant(32, bits), lane); };
  switch (special) {
    case Special::lanes_lt: return add_constant(values_, shift_by_lane(1), -1);
    case Special::lanes_le: return add_constant(values_, shift_by_lane(2), -1);
    case Special::lanes_gt: return shift_by_lane(-2);
    case Special::lanes_ge: return shift_by_lane(-1);
    default: return shift_by_lane(1);
  }
}

ValueId build_thread_rank(ValueTable& values, LogicalThread& thread) {
  ValueId rank = values.constant(32, 0);
  for (unsigned axis = kAxisCount; axis-- > 0;)
    rank = add(values, multiply(values, rank, thread.get_special_register(Special::ntid, axis)),
               thread.get_special_register(Special::tid, axis));
  return rank;
}

}  // namespace gridfit::compiler
