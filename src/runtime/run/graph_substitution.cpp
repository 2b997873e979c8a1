#include "runtime/run/graph_substitution.hpp"

#include "runtime/run/variant_table.hpp"
#include "runtime/state/graph_nodes.hpp"
#include "runtime/state/process.hpp"

namespace gridfit::runtime {
namespace {

using gpu::get_driver;

/// The executable graphs whose nodes get no variants.
class ExcludedGraphs {
 public:
  void set_excluded(CUgraphExec exec, bool is_excluded) {
    const std::scoped_lock lock(mutex_);
    execs_.erase(exec);
    if (is_excluded) execs_.insert(exec);
  }
  bool contains(CUgraphExec exec) {
    const std::scoped_lock lock(mutex_);
    return execs_.contains(exec);
  }

 private:
  std::mutex mutex_;
  std::set<CUgraphExec> execs_;
};

ExcludedGraphs& get_excluded_graphs() {
  static ExcludedGraphs instance;
  return instance;
}

/// Calls `set` with the parameters of the node's variant, if it has one.
template <class Set>
void substitute_node(CUgraphNode node, const CUDA_KERNEL_NODE_PARAMS& original, Set set) {
  Substitute substitute;
  if (!find_substitute(get_node_launch(node, original), substitute)) return;
  const Dimensions grid = to_dimensions(substitute.shape.grid);
  const Dimensions block = to_dimensions(substitute.shape.block);
  const bool is_kernel =
      original.func == nullptr && substitute.function == reinterpret_cast<CUfunction>(original.kern);
  const CUDA_KERNEL_NODE_PARAMS parameters{is_kernel ? nullptr : substitute.function,
                                           grid[0],
                                           grid[1],
                                           grid[2],
                                           block[0],
                                           block[1],
                                           block[2],
                                           static_cast<unsigned>(substitute.shared_bytes),
                                           substitute.arguments,
                                           nullptr,
                                           is_kernel ? original.kern : nullptr,
                                           is_kernel ? original.ctx : nullptr};
  if (const CUresult status = set(node, &parameters); status != CUDA_SUCCESS)
    log_trace(gpu::DriverError(status, "set a graph node").what());
}

template <class Set>
void substitute_nodes(CUgraph graph, Set set) {
  for (CUgraphNode node : sort_nodes_topologically(graph)) {
    if (get_node_type(node) == CU_GRAPH_NODE_TYPE_KERNEL)
      substitute_node(node, get_kernel_parameters(node), set);
  }
}

auto make_node_setter(CUgraphExec exec) {
  return [exec](CUgraphNode node, const CUDA_KERNEL_NODE_PARAMS* parameters) {
    return get_driver().cuGraphExecKernelNodeSetParams(exec, node, parameters);
  };
}

}  // namespace

void substitute_graph(CUgraphExec exec, CUgraph graph) noexcept {
  if (!has_tuning()) return;
  preload_variants();
  get_excluded_graphs().set_excluded(exec, true);
  if (graph == nullptr) return;
  log_exceptions([&] {
    substitute_nodes(graph, make_node_setter(exec));
    get_excluded_graphs().set_excluded(exec, false);
  });
}

void substitute_graph_node(CUgraphExec exec, CUgraphNode node,
                           const CUDA_KERNEL_NODE_PARAMS& parameters) noexcept {
  if (has_tuning() && !get_excluded_graphs().contains(exec))
    substitute_node(node, parameters, make_node_setter(exec));
}

bool update_with_substitutes(CUgraphExec exec, CUgraph graph,
                             const std::function<CUresult(CUgraph)>& update) noexcept {
  bool is_updated = false;
  log_exceptions([&] {
    if (!has_tuning() || get_excluded_graphs().contains(exec)) return;
    const Graph copy = clone_graph(graph);
    substitute_nodes(copy.get(), get_driver().cuGraphKernelNodeSetParams);
    is_updated = update(copy.get()) == CUDA_SUCCESS;
  });
  return is_updated;
}

}  // namespace gridfit::runtime
