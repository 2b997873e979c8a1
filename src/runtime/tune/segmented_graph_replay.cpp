#include "runtime/tune/segmented_graph_replay.hpp"

#include "runtime/state/api_lock.hpp"
#include "runtime/state/graph_nodes.hpp"
#include "runtime/tune/session.hpp"

namespace gridfit::runtime {
namespace {

using gpu::check;
using gpu::get_driver;

/// The driver orders the launches of one executable graph, even on different streams. Segments belong to
/// another executable graph, so an event keeps that order.
class LaunchOrder {
 public:
  LaunchOrder() = default;
  LaunchOrder(const LaunchOrder&) = delete;
  LaunchOrder& operator=(const LaunchOrder&) = delete;
  ~LaunchOrder() {
    // The event may have been destroyed with its context.
    if (get_process().destroyed_context_count != destroyed_context_count_)
      std::ignore = last_launch_.release();
  }

  CUresult wait_for_last_launch(CUstream stream) const {
    return last_launch_ ? get_driver().cuStreamWaitEvent(stream, last_launch_.get(), 0) : CUDA_SUCCESS;
  }

  void record_launch(CUstream stream) {
    if (!last_launch_) last_launch_ = gpu::make_event();
    check(get_driver().cuEventRecord(last_launch_.get(), stream), "record a graph's launch");
  }

 private:
  gpu::Event last_launch_{nullptr, nullptr};
  uint64_t destroyed_context_count_ = get_process().destroyed_context_count;
};

/// The program must serialize its calls on one executable graph, so this needs no lock.
struct TrackedGraph {
  Graph copy{nullptr, nullptr};  ///< until its next launch
  bool is_excluded = false;
  bool was_segmented = false;  ///< in its last launch
  LaunchOrder order;
  std::vector<LaunchStatistics*> statistics;
};

std::shared_ptr<TrackedGraph> get_tracked_graph(CUgraphExec exec, bool is_destroyed = false) {
  static std::mutex mutex;
  static std::map<CUgraphExec, std::shared_ptr<TrackedGraph>> graphs;
  const std::scoped_lock lock(mutex);
  std::shared_ptr<TrackedGraph>& tracked = graphs[exec];
  if (!tracked) tracked = std::make_shared<TrackedGraph>();
  return is_destroyed ? graphs.extract(exec).mapped() : tracked;
}

/// Runs a graph once: a copy of it is launched several times, each time with only some nodes enabled.
class SegmentedReplay {
 public:
  SegmentedReplay(Graph graph, CUstream stream)
      : graph_(std::move(graph)), stream_(stream), nodes_(sort_nodes_topologically(graph_.get())) {
    std::erase_if(nodes_, [](CUgraphNode node) { return get_node_type(node) == CU_GRAPH_NODE_TYPE_EMPTY; });
    for (CUgraphNode node : nodes_) {
      const CUgraphNodeType type = get_node_type(node);
      if (type != CU_GRAPH_NODE_TYPE_KERNEL && type != CU_GRAPH_NODE_TYPE_MEMCPY &&
          type != CU_GRAPH_NODE_TYPE_MEMSET)
        fail("a graph has nodes other than kernels, copies and fills");
    }
  }

  std::vector<LaunchStatistics*> tune_kernels() {
    std::vector<LaunchStatistics*> statistics;
    for (size_t index = 0; index < nodes_.size(); ++index) {
      if (get_node_type(nodes_[index]) != CU_GRAPH_NODE_TYPE_KERNEL) continue;
      LaunchCall launch = get_node_launch(nodes_[index], get_kernel_parameters(nodes_[index]));
      launch.stream = stream_;
      if (LaunchStatistics* own = get_session().tune_graph_node(launch, [&] { launch_until(index); }))
        statistics.push_back(own);
    }
    return statistics;
  }

  bool has_started() const { return launched_count_ > 0; }
  void launch_remaining() { launch_until(nodes_.size()); }

 private:
  void launch_until(size_t end) {
    if (end == launched_count_) return;
    if (!exec_) {
      CUgraphExec exec = nullptr;
      check(get_driver().cuGraphInstantiateWithFlags(&exec, graph_.get(), 0), "instantiate a graph");
      exec_ = {exec, get_driver().cuGraphExecDestroy};
    }
    for (size_t index = 0; index < nodes_.size(); ++index)
      check(get_driver().cuGraphNodeSetEnabled(exec_.get(), nodes_[index],
                                               index >= launched_count_ && index < end ? 1 : 0),
            "select graph nodes");
    const SharedApiLock api_lock;
    check(get_driver().cuGraphLaunch(exec_.get(), stream_), "launch a graph");
    launched_count_ = end;
  }

  Graph graph_;
  CUstream stream_;
  std::vector<CUgraphNode> nodes_;
  gpu::Owned<CUgraphExec> exec_{nullptr, nullptr};
  size_t launched_count_ = 0;
};

}  // namespace

void record_graph_event(CUgraphExec exec, GraphEvent event, CUgraph graph) noexcept {
  try {
    if (event == GraphEvent::instantiated || event == GraphEvent::destroyed) get_tracked_graph(exec, true);
    if (event == GraphEvent::destroyed) return;
    const std::shared_ptr<TrackedGraph> tracked = get_tracked_graph(exec);
    tracked->copy.reset();
    tracked->is_excluded |=
        event == GraphEvent::state_changed || (event == GraphEvent::instantiated && graph == nullptr);
    if (graph != nullptr && !tracked->is_excluded) tracked->copy = clone_graph(graph);
  } catch (const std::exception& error) {
    get_session().add_note(format_text("A graph's kernels were not tuned: {}.", error.what()));
  }
}

CUresult launch_graph(CUgraphExec exec, CUstream stream, const std::function<CUresult()>& forward) {
  const std::shared_ptr<TrackedGraph> tracked = get_tracked_graph(exec);
  const bool is_captured = get_process().is_capturing(stream);
  const bool is_replayed = tracked->copy && get_process().capture_count == 0;
  if (!is_captured && (is_replayed || tracked->was_segmented)) {
    if (const CUresult status = tracked->order.wait_for_last_launch(stream); status != CUDA_SUCCESS)
      return status;
  }
  std::optional<SegmentedReplay> replay;
  try {
    if (is_replayed) tracked->statistics = replay.emplace(std::move(tracked->copy), stream).tune_kernels();
    get_session().count_launches(tracked->statistics);
  } catch (const std::exception& error) {
    get_session().add_note(format_text("A graph's kernels were not tuned: {}.", error.what()));
  }

  const SharedApiLock api_lock;
  const bool is_segmented = replay && replay->has_started();
  CUresult status = is_segmented ? CUDA_SUCCESS : forward();
  if (is_captured || status != CUDA_SUCCESS) return status;
  tracked->was_segmented = is_segmented;
  try {
    if (is_segmented) replay->launch_remaining();
    tracked->order.record_launch(stream);
  } catch (const gpu::DriverError& error) {
    tracked->is_excluded = true;
    tracked->copy.reset();
    if (is_segmented) status = error.get_status();
  }
  return status;
}

}  // namespace gridfit::runtime
