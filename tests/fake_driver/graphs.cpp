// Graphs. Each is a chain of kernel nodes.
#include <algorithm>

#include "fake_driver/kernels.hpp"

struct CUgraphNode_st {
  gridfit::fake::KernelLaunch launch;
  size_t index = 0;
  bool is_enabled = true;
};

struct CUgraph_st {
  std::deque<CUgraphNode_st> nodes;
};

struct CUgraphExec_st {
  std::deque<CUgraphNode_st> nodes;
  gridfit::fake::Marker last_launch{};
};

namespace gridfit::fake {
namespace {

CUresult begin_capture(CUstream stream, bool is_reported) {
  return run_call([&] {
    stream->capture = new CUgraph_st;
    stream->is_capture_reported = is_reported;
  });
}

}  // namespace

void add_captured_launch(CUgraph graph, const KernelLaunch& launch) {
  graph->nodes.push_back({launch, graph->nodes.size()});
}

extern "C" {

CUresult cuStreamBeginCapture(CUstream stream, CUstreamCaptureMode /*mode*/) {
  return begin_capture(stream, true);
}

CUresult cuStreamEndCapture(CUstream stream, CUgraph* graph) {
  return run_call([&] {
    *graph = std::exchange(stream->capture, nullptr);
    require(get_device().fault == CUDA_SUCCESS, get_device().fault);
  });
}

/// These stand for a kind of capture that is newer than gridfit,
/// and that cuStreamIsCapturing does not report.
CUresult cuStreamBeginRecording(CUstream stream, CUstreamCaptureMode /*mode*/) {
  return begin_capture(stream, false);
}
CUresult cuStreamEndRecording(CUstream stream, CUgraph* graph) { return cuStreamEndCapture(stream, graph); }

CUresult cuStreamIsCapturing(CUstream stream, CUstreamCaptureStatus* status) {
  return run_call([&] {
    const CUstream_st& resolved = *get_device().resolve_stream(stream);
    *status = resolved.capture != nullptr && resolved.is_capture_reported ? CU_STREAM_CAPTURE_STATUS_ACTIVE
                                                                          : CU_STREAM_CAPTURE_STATUS_NONE;
  });
}

CUresult cuGraphCreate(CUgraph* graph, unsigned /*flags*/) {
  return run_call([&] { *graph = new CUgraph_st; });
}

CUresult cuGraphAddKernelNode(CUgraphNode* node, CUgraph graph, const CUgraphNode* dependencies,
                              size_t dependency_count, const CUDA_KERNEL_NODE_PARAMS* parameters) {
  return run_call([&] {
    require_context();
    require(graph->nodes.empty() ? dependency_count == 0
                                 : dependency_count == 1 && dependencies[0] == &graph->nodes.back(),
            CUDA_ERROR_NOT_SUPPORTED);
    add_captured_launch(graph, KernelLaunch(*parameters));
    *node = &graph->nodes.back();
  });
}

CUresult cuGraphClone(CUgraph* clone, CUgraph graph) {
  return run_call([&] { *clone = new CUgraph_st(*graph); });
}
CUresult cuGraphDestroy(CUgraph graph) {
  return run_call([&] { delete graph; });
}

CUresult cuGraphGetNodes(CUgraph graph, CUgraphNode* nodes, size_t* count) {
  return run_call([&] {
    *count = graph->nodes.size();
    for (size_t i = 0; nodes != nullptr && i < *count; ++i) nodes[i] = &graph->nodes[i];
  });
}

CUresult cuGraphGetEdges(CUgraph graph, CUgraphNode* from, CUgraphNode* to, CUgraphEdgeData* /*data*/,
                         size_t* count) {
  return run_call([&] {
    *count = std::max<size_t>(graph->nodes.size(), 1) - 1;
    for (size_t i = 0; from != nullptr && i < *count; ++i) {
      from[i] = &graph->nodes[i];
      to[i] = &graph->nodes[i + 1];
    }
  });
}

CUresult cuGraphNodeGetType(CUgraphNode /*node*/, CUgraphNodeType* type) {
  return run_call([&] { *type = CU_GRAPH_NODE_TYPE_KERNEL; });
}
CUresult cuGraphKernelNodeGetParams(CUgraphNode node, CUDA_KERNEL_NODE_PARAMS* parameters) {
  return run_call([&] { *parameters = node->launch.get_parameters(); });
}
CUresult cuGraphKernelNodeSetParams(CUgraphNode node, const CUDA_KERNEL_NODE_PARAMS* parameters) {
  return run_call([&] { node->launch = KernelLaunch(*parameters); });
}

CUresult cuGraphInstantiateWithFlags(CUgraphExec* exec, CUgraph graph, unsigned long long /*flags*/) {
  return run_call([&] {
    require(get_setting("FAKE_CUDA_NO_GRAPHS", 0) == 0, CUDA_ERROR_OUT_OF_MEMORY);
    *exec = new CUgraphExec_st{graph->nodes};
  });
}
CUresult cuGraphExecDestroy(CUgraphExec exec) {
  return run_call([&] { delete exec; });
}

CUresult cuGraphExecKernelNodeSetParams(CUgraphExec exec, CUgraphNode node,
                                        const CUDA_KERNEL_NODE_PARAMS* parameters) {
  return cuGraphKernelNodeSetParams(&exec->nodes.at(node->index), parameters);
}

CUresult cuGraphNodeSetEnabled(CUgraphExec exec, CUgraphNode node, unsigned is_enabled) {
  return run_call([&] { exec->nodes.at(node->index).is_enabled = is_enabled != 0; });
}

CUresult cuGraphExecUpdate(CUgraphExec exec, CUgraph graph, CUgraphExecUpdateResultInfo* /*result*/) {
  return run_call([&] {
    require(graph->nodes.size() == exec->nodes.size(), CUDA_ERROR_GRAPH_EXEC_UPDATE_FAILURE);
    for (const CUgraphNode_st& node : graph->nodes) exec->nodes[node.index].launch = node.launch;
  });
}

CUresult cuGraphLaunch(CUgraphExec exec, CUstream stream) {
  return run_call([&] {
    for (const CUgraphNode_st& node : exec->nodes) node.launch.require_live_kernel();
    exec->last_launch = get_device().enqueue(stream, [nodes = exec->nodes, previous = exec->last_launch] {
      get_device().run_until(previous);
      for (const CUgraphNode_st& node : nodes) {
        if (node.is_enabled) node.launch();
      }
    });
  });
}

}  // extern "C"
}  // namespace gridfit::fake
