#include "calls/graph_cache.hpp"

#include "support/log.hpp"

namespace gridfit::calls {
namespace {

constexpr size_t kMinGraphLaunches = 8;
constexpr size_t kMaxGraphCount = 32;
constexpr size_t kMaxSequenceCount = 256;

}  // namespace

GraphCache::Graph::Graph(std::span<QueuedLaunch> launches)
    : node_launches_(launches.begin(), launches.end()) {
  CUgraph graph = nullptr;
  gpu::check(gpu::get_driver().cuGraphCreate(&graph, 0), "create a graph");
  graph_.reset(graph);
  for (QueuedLaunch& launch : launches) {
    const CUDA_KERNEL_NODE_PARAMS parameters = launch.get_parameters();
    const bool is_first = nodes_.empty();
    CUgraphNode node = nullptr;
    gpu::check(gpu::get_driver().cuGraphAddKernelNode(&node, graph, is_first ? nullptr : &nodes_.back(),
                                                      is_first ? 0 : 1, &parameters),
               "add a kernel to a graph");
    nodes_.push_back(node);
  }
  CUgraphExec executable = nullptr;
  gpu::check(gpu::get_driver().cuGraphInstantiateWithFlags(&executable, graph, 0), "instantiate a graph");
  executable_.reset(executable);
}

void GraphCache::Graph::launch(std::span<QueuedLaunch> launches, CUstream stream) {
  for (size_t i = 0; i < launches.size(); ++i) {
    if (launches[i].has_parameters_of(node_launches_[i])) continue;
    // An update affects only later launches of the graph.
    const CUDA_KERNEL_NODE_PARAMS parameters = launches[i].get_parameters();
    gpu::check(gpu::get_driver().cuGraphExecKernelNodeSetParams(executable_.get(), nodes_[i], &parameters),
               "update a graph");
    node_launches_[i] = launches[i];
  }
  gpu::check(gpu::get_driver().cuGraphLaunch(executable_.get(), stream), "launch a graph");
}

GraphCache::Sequence* GraphCache::find_sequence(std::span<const QueuedLaunch> launches, CUstream stream) {
  if (gpu::get_driver().cuStreamGetId(stream, &key_.first) != CUDA_SUCCESS) return nullptr;
  key_.second.clear();
  for (const QueuedLaunch& launch : launches) key_.second.push_back(launch.kernel->function);
  if (sequences_.size() >= kMaxSequenceCount)
    std::erase_if(sequences_, [](const auto& entry) { return !entry.second.graph; });
  return &sequences_[key_];
}

bool GraphCache::submit_launches(std::span<QueuedLaunch> launches, CUstream stream) {
  Sequence* sequence = launches.size() >= kMinGraphLaunches ? find_sequence(launches, stream) : nullptr;
  if (sequence == nullptr || sequence->has_failed) return false;
  try {
    if (!sequence->graph) {
      if (++sequence->occurrence_count < min_occurrence_count_ || graph_count_ == kMaxGraphCount)
        return false;
      sequence->graph.emplace(launches);
      ++graph_count_;
    }
    sequence->graph->launch(launches, stream);
  } catch (const std::exception& error) {
    log_trace(error.what());
    sequence->has_failed = true;
    return false;
  }
  if (is_tracing()) log_trace(format_text("{} launches are submitted as one graph", launches.size()));
  return true;
}

void GraphCache::clear() {
  // If a loop clears the cache in each step, its graphs soon stop being built.
  if (std::exchange(graph_count_, 0) > 0) min_occurrence_count_ *= 2;
  sequences_.clear();
}

}  // namespace gridfit::calls
