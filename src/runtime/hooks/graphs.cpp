#include <cstring>

#include "runtime/hooks/hooks.hpp"
#include "runtime/run/graph_substitution.hpp"
#include "runtime/tune/call_profiler.hpp"
#include "runtime/tune/segmented_graph_replay.hpp"

namespace gridfit::runtime {
namespace {

void record_if_profiling(CUgraphExec exec, GraphEvent event, CUgraph graph = nullptr) {
  if (get_process().settings.is_profiling()) record_graph_event(exec, event, graph);
}

CUresult handle_instantiation(CUresult status, const CUgraphExec* exec, CUgraph graph, uint64_t flags) {
  // The device launches what was last uploaded, which later changes do not reach.
  if ((flags & CUDA_GRAPH_INSTANTIATE_FLAG_DEVICE_LAUNCH) != 0) graph = nullptr;
  return on_success(status, [&] {
    record_if_profiling(*exec, GraphEvent::instantiated, graph);
    substitute_graph(*exec, graph);
  });
}

void handle_node_update(CUgraphExec exec, CUgraphNode node, const CUDA_KERNEL_NODE_PARAMS& parameters) {
  record_if_profiling(exec, GraphEvent::parameters_changed);
  substitute_graph_node(exec, node, parameters);
}

CUresult handle_graph_launch(Hook& hook, CUgraphExec exec, CUstream stream, CUstream resolved_stream) {
  const auto forward = [&] { return call_next(hook, exec, stream); };
  if (!get_process().settings.is_profiling()) return forward();
  return launch_graph(exec, resolved_stream, [&] { return get_call_profiler().time_launch(forward); });
}

}  // namespace

GRIDFIT_HOOK(cuGraphInstantiate_v2, 11000,
             (CUgraphExec * exec, CUgraph graph, CUgraphNode* error_node, char* log, size_t log_bytes),
             (exec, graph, error_node, log, log_bytes)) {
  return handle_instantiation(call_locked(hook, exec, graph, error_node, log, log_bytes), exec, graph, 0);
}

GRIDFIT_HOOK(cuGraphInstantiateWithFlags, kCuda12,
             (CUgraphExec * exec, CUgraph graph, unsigned long long flags), (exec, graph, flags)) {
  return handle_instantiation(call_locked(hook, exec, graph, flags), exec, graph, flags);
}

GRIDFIT_HOOK(cuGraphInstantiateWithParams, kCuda12,
             (CUgraphExec * exec, CUgraph graph, CUDA_GRAPH_INSTANTIATE_PARAMS* options),
             (exec, graph, options)) {
  return handle_instantiation(call_locked(hook, exec, graph, options), exec, graph,
                              options != nullptr ? options->flags : 0);
}

GRIDFIT_HOOK(cuGraphInstantiateWithParams_ptsz, kCuda12,
             (CUgraphExec * exec, CUgraph graph, CUDA_GRAPH_INSTANTIATE_PARAMS* options),
             (exec, graph, options)) {
  return handle_instantiation(call_locked(hook, exec, graph, options), exec, graph,
                              options != nullptr ? options->flags : 0);
}

GRIDFIT_HOOK(cuGraphExecKernelNodeSetParams_v2, kCuda12,
             (CUgraphExec exec, CUgraphNode node, const CUDA_KERNEL_NODE_PARAMS* parameters),
             (exec, node, parameters)) {
  return on_success(call_locked(hook, exec, node, parameters),
                    [&] { handle_node_update(exec, node, *parameters); });
}

GRIDFIT_HOOK(cuGraphExecNodeSetParams, 12020,
             (CUgraphExec exec, CUgraphNode node, CUgraphNodeParams* parameters), (exec, node, parameters)) {
  return on_success(call_locked(hook, exec, node, parameters), [&] {
    if (parameters->type != CU_GRAPH_NODE_TYPE_KERNEL)
      return record_if_profiling(exec, GraphEvent::parameters_changed);
    CUDA_KERNEL_NODE_PARAMS kernel{};
    static_assert(sizeof kernel == sizeof parameters->kernel, "version 3 repeats version 2");
    std::memcpy(&kernel, &parameters->kernel, sizeof kernel);
    handle_node_update(exec, node, kernel);
  });
}

GRIDFIT_HOOK(cuGraphExecUpdate_v2, kCuda12,
             (CUgraphExec exec, CUgraph graph, CUgraphExecUpdateResultInfo* result), (exec, graph, result)) {
  const auto update = [&](CUgraph source) { return call_locked(hook, exec, source, result); };
  // After a failure the program's own graph is tried, so that the result describes that graph.
  if (update_with_substitutes(exec, graph, update)) return CUDA_SUCCESS;
  return on_success(update(graph), [&] { record_if_profiling(exec, GraphEvent::parameters_changed, graph); });
}

GRIDFIT_HOOK(cuGraphExecDestroy, kCuda12, (CUgraphExec exec), (exec)) {
  record_if_profiling(exec, GraphEvent::destroyed);
  return call_locked(hook, exec);
}

GRIDFIT_HOOK(cuGraphLaunch, kCuda12, (CUgraphExec exec, CUstream stream), (exec, stream)) {
  return handle_graph_launch(hook, exec, stream, stream);
}

GRIDFIT_HOOK(cuGraphLaunch_ptsz, kCuda12, (CUgraphExec exec, CUstream stream), (exec, stream)) {
  return handle_graph_launch(hook, exec, stream, to_per_thread(stream));
}

}  // namespace gridfit::runtime
