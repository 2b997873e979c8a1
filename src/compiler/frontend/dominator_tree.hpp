#pragma once

#include <vector>

#include "compiler/frontend/cfg.hpp"

namespace gridfit::compiler {

/// Dominators and natural loops of the reachable blocks. A loop is named by its header.
class DominatorTree {
 public:
  /// Throws Unsupported if a loop has several entries.
  explicit DominatorTree(const Cfg& cfg);

  /// Reverse postorder: every block comes after the sources of its forward edges.
  const std::vector<BlockId>& get_reverse_postorder() const { return order_; }
  const std::vector<BlockId>& get_predecessors(BlockId block) const { return blocks_[block].predecessors; }
  BlockId get_immediate_dominator(BlockId block) const { return blocks_[block].dominator; }
  bool dominates(BlockId ancestor, BlockId block) const;

  bool is_header(BlockId block) const { return blocks_[block].loop == block; }
  /// The innermost loop around a block, or kExit.
  BlockId get_innermost_loop(BlockId block) const { return blocks_[block].loop; }
  BlockId get_outer_loop(BlockId header) const { return blocks_[header].outer_loop; }
  bool is_in_loop(BlockId header, BlockId block) const;
  /// The index in reverse postorder.
  int get_rank(BlockId block) const { return blocks_[block].rank; }

 private:
  struct BlockInfo {
    int rank = -1;
    int preorder_index = 0;  ///< in the dominator tree
    int subtree_size = 1;
    std::vector<BlockId> predecessors;
    BlockId dominator = kExit;
    BlockId loop = kExit;
    BlockId outer_loop = kExit;
  };

  void visit(const Cfg& cfg, BlockId block);
  BlockId find_common_dominator(BlockId a, BlockId b) const;
  void find_loop(BlockId header);

  std::vector<BlockInfo> blocks_;
  std::vector<BlockId> order_;
};

}  // namespace gridfit::compiler
