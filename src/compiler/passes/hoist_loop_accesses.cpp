#include <algorithm>

#include "compiler/passes/passes.hpp"
#include "compiler/passes/store_queries.hpp"

namespace gridfit::compiler {
namespace {

class LoopAccessHoister {
 public:
  LoopAccessHoister(ValueTable& values, AliasAnalysis& alias_analysis)
      : values_(values), alias_analysis_(alias_analysis) {}

  /// Moves accesses out of the loops that are directly in `region`.
  void hoist_into(Region& region) {
    Region result;
    for (Node& node : region) {
      Region after;
      if (node.kind == Node::Kind::loop) move_out_of_loop(node, result, after);
      result.push_back(std::move(node));
      std::ranges::move(after, std::back_inserter(result));
    }
    const bool has_changed = result.size() != region.size();
    region = std::move(result);
    if (!has_changed) return;
    // Moved accesses may be redundant here, and must be removed before an enclosing loop can be considered.
    forward_stores_in_region(region, values_, alias_analysis_);
    eliminate_dead_stores_in_region(region, values_, alias_analysis_);
  }

 private:
  /// The body runs at least once, so an access that every iteration makes can move out of the loop.
  void move_out_of_loop(Node& loop, Region& before, Region& after) {
    Region& body = loop.body;
    const std::vector<Accesses> accesses = alias_analysis_.collect_accesses(body);
    std::vector<bool> is_erased(body.size());
    for (size_t i = 0; i < body.size(); ++i) {
      Node& node = body[i];
      if (is_erased[i] || (node.kind != Node::Kind::load && node.kind != Node::Kind::store)) continue;
      if (std::max(values_[node.get_address()].latest_dependency,
                   values_[node.condition].latest_dependency) >= loop.counter)
        continue;
      const std::vector<size_t> aliasing_accesses = find_conflicts(accesses, i);
      if (aliasing_accesses.empty() && node.kind == Node::Kind::load) {
        node.first_value_after = loop.counter;
        before.push_back(node);
      } else if (aliasing_accesses.empty()) {
        after.push_back(sink_store(loop, node));
      } else if (const size_t j = aliasing_accesses[0];
                 aliasing_accesses.size() == 1 && j > i && node.kind == Node::Kind::load &&
                 body[j].kind == Node::Kind::store && body[j].condition == node.condition &&
                 accesses[i][0].has_same_bytes(accesses[j][0]) && find_conflicts(accesses, j).size() == 1) {
        before.push_back(promote_to_register(loop, node, body[j]));
        after.push_back(sink_store(loop, body[j]));
        is_erased[j] = true;
      } else {
        continue;
      }
      is_erased[i] = true;
    }
    erase_nodes(body, is_erased);
  }

  std::vector<size_t> find_conflicts(const std::vector<Accesses>& accesses, size_t index) const {
    std::vector<size_t> found;
    for (size_t j = 0; j < accesses.size(); ++j) {
      if (j != index && alias_analysis_.may_conflict(accesses[index][0], accesses[j])) found.push_back(j);
    }
    return found;
  }

  /// Returns the load that fills the register before the loop.
  Node promote_to_register(Node& loop, Node load, const Node& store) {
    const std::vector<ValueId> next = get_stored_words(values_, store);
    for (size_t word = 0; word < next.size(); ++word) {
      const ValueId first = values_.create_phi_result({load.results[word]});
      loop.phis.push_back({std::exchange(load.results[word], first), first, next[word]});
    }
    load.first_value_after = loop.counter;
    return load;
  }

  Node sink_store(Node& loop, Node store) {
    for (ValueId& word : std::span(store.inputs).subspan(1)) {
      const ValueId last = values_.create_phi_result({word});
      loop.exits.push_back({last, std::exchange(word, last)});
    }
    store.first_value_after = kNoValue;
    return store;
  }

  ValueTable& values_;
  AliasAnalysis& alias_analysis_;
};

}  // namespace

void hoist_loop_accesses(Program& program, PassContext& context) {
  LoopAccessHoister hoister(program.values, context.alias_analysis);
  for_each_region(program.nodes, [&](Region& region) { hoister.hoist_into(region); });
}

}  // namespace gridfit::compiler
