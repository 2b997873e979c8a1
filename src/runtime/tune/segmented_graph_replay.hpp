// `tune` for CUDA graphs: a graph's first launch runs a copy of it in segments,
// and tunes the kernels between them.
#pragma once

#include <functional>

#include "gpu/driver.hpp"

namespace gridfit::runtime {

enum class GraphEvent {
  instantiated,
  parameters_changed,  ///< of one node, or of all by cuGraphExecUpdate
  state_changed,       ///< in a way that an update may not undo, such as by disabling a node
  destroyed,
};

/// `graph` is what `exec` now matches, or null if its launches must not be replayed.
void record_graph_event(CUgraphExec exec, GraphEvent event, CUgraph graph = nullptr) noexcept;

/// `forward` is the program's call, which is not made if the segments replace it.
CUresult launch_graph(CUgraphExec exec, CUstream stream, const std::function<CUresult()>& forward);

}  // namespace gridfit::runtime
