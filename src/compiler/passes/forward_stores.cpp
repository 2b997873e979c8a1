#include "compiler/passes/passes.hpp"
#include "compiler/passes/store_queries.hpp"

namespace gridfit::compiler {

void forward_stores_in_region(Region& region, ValueTable& values, AliasAnalysis& alias_analysis) {
  const std::vector<Accesses> accesses = alias_analysis.collect_accesses(region);
  std::vector<bool> is_erased(region.size());
  for (size_t i = 0; i < region.size(); ++i) {
    if (region[i].kind != Node::Kind::load) continue;
    const Access& load = accesses[i][0];
    size_t j = i;
    while (j > 0 && !alias_analysis.may_conflict(load, accesses[j - 1])) --j;
    if (j == 0) continue;
    --j;
    if (!is_covering_store(values, region[j], region[i]) || !load.has_same_bytes(accesses[j][0])) continue;
    const std::vector<ValueId> words = get_stored_words(values, region[j]);
    for (size_t word = 0; word < words.size(); ++word) values.replace(region[i].results[word], words[word]);
    is_erased[i] = true;
  }
  erase_nodes(region, is_erased);
}

void forward_stores(Program& program, PassContext& context) {
  for_each_region(program.nodes, [&](Region& region) {
    forward_stores_in_region(region, program.values, context.alias_analysis);
  });
}

}  // namespace gridfit::compiler
