#pragma once

#include <map>
#include <optional>

#include "calls/launch_queue.hpp"

namespace gridfit::calls {

/// One executable graph for each sequence of kernels that recurs on a stream. Not thread-safe.
class GraphCache {
 public:
  /// Submits the launches as one graph, in the current context. False if none of them was submitted.
  bool submit_launches(std::span<QueuedLaunch> launches, CUstream stream);
  /// Destroys the graphs, which does not wait for them.
  void clear();

 private:
  /// A chain of kernel nodes.
  class Graph {
   public:
    explicit Graph(std::span<QueuedLaunch> launches);
    void launch(std::span<QueuedLaunch> launches, CUstream stream);

   private:
    gpu::Owned<CUgraph> graph_{nullptr, gpu::get_driver().cuGraphDestroy};
    gpu::Owned<CUgraphExec> executable_{nullptr, gpu::get_driver().cuGraphExecDestroy};
    std::vector<CUgraphNode> nodes_;
    std::vector<QueuedLaunch> node_launches_;  ///< what the nodes hold now; their `kernel` may dangle
  };

  struct Sequence {
    uint64_t occurrence_count = 0;
    std::optional<Graph> graph;
    bool has_failed = false;
  };

  /// A graph's launches are ordered even across streams, so each stream has its own. Its ID is never reused.
  using Key = std::pair<unsigned long long, std::vector<CUfunction>>;

  Sequence* find_sequence(std::span<const QueuedLaunch> launches, CUstream stream);

  std::map<Key, Sequence> sequences_;
  Key key_;
  size_t graph_count_ = 0;
  uint64_t min_occurrence_count_ = 2;
};

}  // namespace gridfit::calls
