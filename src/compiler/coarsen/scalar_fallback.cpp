#include "compiler/coarsen/scalar_fallback.hpp"

#include "compiler/ir/build_arithmetic.hpp"
#include "compiler/ir/build_predicates.hpp"

namespace gridfit::compiler {

Program build_scalar_fallback(const StructuredKernel& kernel, const Preconditions& preconditions,
                              const Mapper& mapper, Deadline deadline) {
  Program program;
  ValueTable& values = program.values;
  const uint64_t group_count = mapper.get_group_count();
  const ValueId index = values.create_node_result(32, Interval{0, group_count - 1});
  const std::vector<LogicalThread> threads = mapper.build_group(values, index);
  CoarsenOptions options{.deadline = deadline, .has_uniform_barriers = kernel.is_cooperative};
  for (size_t i = 0; i < threads.size(); ++i) options.partition.local_copies[i] = i;
  // Each logical block reuses the shared memory of the one before it.
  if (!kernel.shared.empty())
    program.nodes.push_back(
        {.kind = Node::Kind::barrier, .condition = values.boolean(true), .text = "bar.sync 0"});
  ThreadCoarsener::run(kernel, preconditions, options, threads, program);

  const ValueId next_index = add_constant(values, index, 1);
  Node loop{.kind = Node::Kind::loop,
            .condition = less(values, next_index, values.constant(32, group_count), false),
            .body = std::exchange(program.nodes, {}),
            .phis = {{index, values.constant(32, 0), next_index}},
            .counter = index,
            .hoists_invariants = false};
  program.nodes.push_back(std::move(loop));
  // It runs rarely, so its size and its registers matter more than its speed.
  for_each_node(program.nodes, [](Node& node) { node.no_unroll = true; });
  return program;
}

}  // namespace gridfit::compiler
