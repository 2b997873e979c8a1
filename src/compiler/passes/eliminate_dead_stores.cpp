#include "compiler/passes/passes.hpp"
#include "compiler/passes/store_queries.hpp"

namespace gridfit::compiler {

void eliminate_dead_stores_in_region(Region& region, const ValueTable& values,
                                     AliasAnalysis& alias_analysis) {
  const std::vector<Accesses> accesses = alias_analysis.collect_accesses(region);
  std::vector<bool> is_erased(region.size());
  for (size_t i = 0; i < region.size(); ++i) {
    if (region[i].kind != Node::Kind::store) continue;
    const Access& store = accesses[i][0];
    size_t j = i + 1;
    while (j < region.size() && !alias_analysis.may_conflict(store, accesses[j])) ++j;
    is_erased[i] = j < region.size() && is_covering_store(values, region[j], region[i]) &&
                   store.has_same_bytes(accesses[j][0]) && store.threads == region[j].threads;
  }
  erase_nodes(region, is_erased);
}

void eliminate_dead_stores(Program& program, PassContext& context) {
  for_each_region(program.nodes, [&](Region& region) {
    eliminate_dead_stores_in_region(region, program.values, context.alias_analysis);
  });
}

}  // namespace gridfit::compiler
