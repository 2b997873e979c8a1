#include "compiler/ir/uniformity.hpp"

#include <algorithm>

namespace gridfit::compiler {
namespace {

constexpr unsigned kLaneBits = 5;

[[noreturn]] void reject_divergent_barrier() {
  fail<Unsupported>("has a barrier that only some threads of a block may reach");
}

/// `path` is the uniformity of the conditions under which `region` runs.
void check_region(const Region& region, Uniformity path, bool needs_whole_warps,
                  UniformityAnalysis& analysis) {
  for (const Node& node : region) {
    const Uniformity own = std::max(path, analysis.get_uniformity(node.condition));
    if ((node.kind == Node::Kind::barrier || node.kind == Node::Kind::exit) && own != Uniformity::block)
      reject_divergent_barrier();
    // A thread that has logically exited still runs, so a warp operation would wait for it.
    if (node.kind == Node::Kind::warp && needs_whole_warps && own == Uniformity::thread)
      fail<Unsupported>("has a warp operation that only some threads of a warp may reach");
    check_region(node.body, own, needs_whole_warps, analysis);
    check_region(node.otherwise, own, needs_whole_warps, analysis);
  }
}

}  // namespace

/// A sum depends only on its terms, whatever it was computed from.
std::vector<ValueId> UniformityAnalysis::list_operands(ValueId id) const {
  const Value& value = values_[id];
  if (values_.is_atom(id) && value.threshold.sum == nullptr) return value.arguments;
  std::vector<ValueId> atoms;
  for (const Term& term : value.threshold.sum != nullptr ? *value.threshold.sum : value.polynomial.terms)
    std::ranges::copy_if(term.atoms, std::back_inserter(atoms),
                         [](ValueId atom) { return atom != kNoValue; });
  return atoms;
}

/// Whether it compares `32 * a + lane` with a multiple of 32, where `a` is uniform in the warp.
bool UniformityAnalysis::is_warp_comparison(ValueId id) const {
  const Threshold& threshold = values_[id].threshold;
  if (threshold.sum == nullptr) return false;
  Polynomial low;
  for (const Term& term : *threshold.sum) {
    const bool is_uniform = std::ranges::all_of(
        term.atoms, [&](ValueId atom) { return atom == kNoValue || cache_.at(atom) != Uniformity::thread; });
    if (!is_uniform || values_.get_trailing_zero_count(Terms{term}) < kLaneBits) low.terms.push_back(term);
  }
  const Interval range = values_.compute_range(low, 64) - Interval::point(threshold.limit);
  return range.low >> kLaneBits == range.high >> kLaneBits;
}

Uniformity UniformityAnalysis::get_uniformity(ValueId root) {
  if (root == kNoValue) return Uniformity::block;
  // Chains can be too long for recursion.
  for (std::vector<ValueId> stack{root}; !stack.empty();) {
    const ValueId id = stack.back();
    const size_t depth = stack.size();
    if (!cache_.contains(id)) {
      Uniformity own = values_.is_atom(id) ? values_[id].uniformity : Uniformity::block;
      if (values_[id].op == Op::node_result && values_.is_atom(id))
        own = results_.contains(id) ? results_.at(id) : default_;
      for (const ValueId operand : list_operands(id)) {
        if (const auto known = cache_.find(operand); known != cache_.end()) {
          own = std::max(own, known->second);
        } else {
          stack.push_back(operand);
        }
      }
      if (stack.size() > depth) continue;
      cache_[id] = own == Uniformity::thread && is_warp_comparison(id) ? Uniformity::warp : own;
    }
    stack.pop_back();
  }
  return cache_.at(root);
}

bool UniformityAnalysis::update_results(const Node& node) {
  bool has_changed = false;
  const auto weaken = [&](ValueId result, Uniformity uniformity) {
    Uniformity& known = results_.try_emplace(result, default_).first->second;
    if (uniformity <= known) return;
    known = uniformity;
    cache_.erase(result);
    has_changed = true;
  };
  const Uniformity condition = get_uniformity(node.condition);
  // Threads that have left a loop do not see its later iterations.
  const Uniformity selector = node.kind == Node::Kind::branch ? condition : Uniformity::block;
  for (const Phi& phi : node.phis)
    weaken(phi.result, std::max({selector, get_uniformity(phi.first), get_uniformity(phi.second)}));
  for (const Phi& exit : node.exits) weaken(exit.result, std::max(condition, get_uniformity(exit.first)));

  Uniformity results = node.kind == Node::Kind::barrier ? Uniformity::block : Uniformity::thread;
  if (node.is_broadcast) results = std::max(condition, Uniformity::warp);
  const bool may_be_local =
      node.memory.space == AddressSpace::local || node.memory.space == AddressSpace::generic;
  if (node.kind == Node::Kind::load && !may_be_local)
    results = std::max(condition, get_uniformity(node.get_address()));
  for (const ValueId result : node.results) weaken(result, results);
  return has_changed;
}

void UniformityAnalysis::solve(const Region& nodes) {
  for (bool has_changed = true; std::exchange(has_changed, false);) {
    cache_.clear();
    for_each_node(nodes, [&](const Node& node) { has_changed |= update_results(node); });
  }
}

void check_convergence(const Program& program, bool is_repeated) {
  UniformityAnalysis analysis(program.values, Uniformity::block);
  analysis.solve(program.nodes);
  for (const ValueId condition : program.barrier_conditions) {
    if (analysis.get_uniformity(condition) != Uniformity::block) reject_divergent_barrier();
  }
  check_region(program.nodes, Uniformity::block, is_repeated || program.needs_whole_warps, analysis);
}

}  // namespace gridfit::compiler
