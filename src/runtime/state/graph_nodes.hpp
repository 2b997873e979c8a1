#pragma once

#include "runtime/state/launch_call.hpp"

namespace gridfit::runtime {

using Graph = gpu::Owned<CUgraph>;

/// Throws for graphs that cannot be cloned, such as those that allocate memory.
Graph clone_graph(CUgraph graph);

/// Each node after those that it depends on. Throws if an edge is programmatic.
std::vector<CUgraphNode> sort_nodes_topologically(CUgraph graph);

CUgraphNodeType get_node_type(CUgraphNode node);
CUDA_KERNEL_NODE_PARAMS get_kernel_parameters(CUgraphNode node);

/// The launch that a kernel node stands for, with these parameters.
LaunchCall get_node_launch(CUgraphNode node, const CUDA_KERNEL_NODE_PARAMS& parameters);

}  // namespace gridfit::runtime
