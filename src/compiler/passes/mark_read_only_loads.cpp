#include "compiler/passes/passes.hpp"

namespace gridfit::compiler {

void mark_read_only_loads(Program& program, PassContext& context) {
  AliasAnalysis& alias_analysis = context.alias_analysis;
  for_each_node(program.nodes, [&](Node& node) {
    // A load with a cache operator or a hint keeps what the source asked for.
    const bool is_plain_load =
        node.kind == Node::Kind::load && node.memory == MemoryAttributes{AddressSpace::global};
    if (is_plain_load && !alias_analysis.may_be_written(alias_analysis.describe_access(node)))
      node.memory.is_read_only = true;
  });
}

}  // namespace gridfit::compiler
