// `gridfit run` for CUDA graphs. Variants go into the executable graph only, so queries of the program's
// graph return what the program put there.
#pragma once

#include <functional>

#include "gpu/driver.hpp"

namespace gridfit::runtime {

/// After `exec` has been instantiated from `graph`. If `graph` is null, `exec` never gets a variant.
void substitute_graph(CUgraphExec exec, CUgraph graph) noexcept;

/// After the program has set the parameters of a kernel node of `exec`.
void substitute_graph_node(CUgraphExec exec, CUgraphNode node,
                           const CUDA_KERNEL_NODE_PARAMS& parameters) noexcept;

/// Calls `update` with a copy of `graph` that has variants. False if the program's
/// own update must still be made.
bool update_with_substitutes(CUgraphExec exec, CUgraph graph,
                             const std::function<CUresult(CUgraph)>& update) noexcept;

}  // namespace gridfit::runtime
