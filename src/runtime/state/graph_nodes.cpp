#include "runtime/state/graph_nodes.hpp"

namespace gridfit::runtime {

using gpu::check;
using gpu::get_driver;

Graph clone_graph(CUgraph graph) {
  CUgraph copy = nullptr;
  check(get_driver().cuGraphClone(&copy, graph), "copy a graph");
  return {copy, get_driver().cuGraphDestroy};
}

std::vector<CUgraphNode> sort_nodes_topologically(CUgraph graph) {
  constexpr std::string_view kAction = "read a graph";
  size_t count = 0;
  check(get_driver().cuGraphGetNodes(graph, nullptr, &count), kAction);
  std::vector<CUgraphNode> nodes(count);
  if (count > 0) check(get_driver().cuGraphGetNodes(graph, nodes.data(), &count), kAction);
  check(get_driver().cuGraphGetEdges(graph, nullptr, nullptr, nullptr, &count), kAction);
  std::vector<CUgraphNode> from(count);
  std::vector<CUgraphNode> to(count);
  std::vector<CUgraphEdgeData> data(count);
  if (count > 0)
    check(get_driver().cuGraphGetEdges(graph, from.data(), to.data(), data.data(), &count), kAction);

  std::map<CUgraphNode, int> waiting;
  std::multimap<CUgraphNode, CUgraphNode> dependents;
  for (size_t i = 0; i < count; ++i) {
    if (data[i].type != CU_GRAPH_DEPENDENCY_TYPE_DEFAULT || data[i].from_port != 0)
      fail("a graph has programmatic dependencies");
    ++waiting[to[i]];
    dependents.emplace(from[i], to[i]);
  }
  std::erase_if(nodes, [&](CUgraphNode node) { return waiting.contains(node); });
  for (size_t i = 0; i < nodes.size(); ++i) {
    for (auto [edge, end] = dependents.equal_range(nodes[i]); edge != end; ++edge) {
      if (--waiting[edge->second] == 0) nodes.push_back(edge->second);
    }
  }
  return nodes;
}

CUgraphNodeType get_node_type(CUgraphNode node) {
  CUgraphNodeType type{};
  check(get_driver().cuGraphNodeGetType(node, &type), "read a graph");
  return type;
}

CUDA_KERNEL_NODE_PARAMS get_kernel_parameters(CUgraphNode node) {
  CUDA_KERNEL_NODE_PARAMS parameters{};
  check(get_driver().cuGraphKernelNodeGetParams(node, &parameters), "read a graph");
  return parameters;
}

LaunchCall get_node_launch(CUgraphNode node, const CUDA_KERNEL_NODE_PARAMS& parameters) {
  LaunchCall launch{
      parameters.func != nullptr ? parameters.func : reinterpret_cast<CUfunction>(parameters.kern),
      {{parameters.gridDimX, parameters.gridDimY, parameters.gridDimZ},
       {parameters.blockDimX, parameters.blockDimY, parameters.blockDimZ}},
      parameters.sharedMemBytes,
      nullptr,
      parameters.kernelParams,
      parameters.extra};
  const auto attribute = [&](CUlaunchAttributeID which) {
    CUkernelNodeAttrValue value{};
    get_driver().cuGraphKernelNodeGetAttribute(node, which, &value);
    return value;
  };
  CUcontext current = nullptr;
  get_driver().cuCtxGetCurrent(&current);
  if (attribute(CU_LAUNCH_ATTRIBUTE_COOPERATIVE).cooperative != 0) launch.pass_through_reason = kCooperative;
  if (attribute(CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION).clusterDim.x != 0)
    launch.pass_through_reason = kInClusters;
  if (attribute(CU_LAUNCH_ATTRIBUTE_DEVICE_UPDATABLE_KERNEL_NODE).deviceUpdatableKernelNode.deviceUpdatable !=
      0) {
    launch.pass_through_reason = "is a graph node that the device may update";
  }
  if (parameters.ctx != nullptr && parameters.ctx != current)
    launch.pass_through_reason = "is a graph node of another context";
  return launch;
}

}  // namespace gridfit::runtime
