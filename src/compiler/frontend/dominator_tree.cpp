#include "compiler/frontend/dominator_tree.hpp"

#include <algorithm>

namespace gridfit::compiler {

DominatorTree::DominatorTree(const Cfg& cfg) : blocks_(cfg.blocks.size()) {
  visit(cfg, 0);
  std::ranges::reverse(order_);
  for (size_t i = 0; i < order_.size(); ++i) blocks_[order_[i]].rank = static_cast<int>(i);

  // Back edges of a reducible graph do not affect dominators, so one pass is enough.
  for (const BlockId block : order_) {
    BlockInfo& info = blocks_[block];
    for (const BlockId source : info.predecessors) {
      if (blocks_[source].rank >= info.rank) continue;
      info.dominator = info.dominator == kExit ? source : find_common_dominator(info.dominator, source);
    }
  }
  // A subtree is an interval of preorder indices, so `dominates` takes constant time.
  for (size_t i = order_.size(); i-- > 1;) {
    BlockInfo& info = blocks_[order_[i]];
    info.preorder_index = blocks_[info.dominator].subtree_size;
    blocks_[info.dominator].subtree_size += info.subtree_size;
  }
  for (size_t i = 1; i < order_.size(); ++i)
    blocks_[order_[i]].preorder_index += blocks_[blocks_[order_[i]].dominator].preorder_index;
  for (const BlockId block : order_) find_loop(block);
}

void DominatorTree::visit(const Cfg& cfg, BlockId block) {
  blocks_[block].rank = 0;
  for (const BlockId next : cfg.blocks[block].get_successors()) {
    if (next == kExit) continue;
    blocks_[next].predecessors.push_back(block);
    if (blocks_[next].rank < 0) visit(cfg, next);
  }
  order_.push_back(block);
}

BlockId DominatorTree::find_common_dominator(BlockId a, BlockId b) const {
  while (a != b) {
    BlockId& later = blocks_[a].rank > blocks_[b].rank ? a : b;
    later = blocks_[later].dominator;
  }
  return a;
}

bool DominatorTree::dominates(BlockId ancestor, BlockId block) const {
  if (block == kExit || blocks_[block].rank < 0 || blocks_[ancestor].rank < 0) return block == ancestor;
  const int offset = blocks_[block].preorder_index - blocks_[ancestor].preorder_index;
  return offset >= 0 && offset < blocks_[ancestor].subtree_size;
}

bool DominatorTree::is_in_loop(BlockId header, BlockId block) const {
  BlockId loop = block == kExit ? kExit : get_innermost_loop(block);
  while (loop != kExit && loop != header) loop = get_outer_loop(loop);
  return loop == header;
}

/// Outer loops come first in reverse postorder, so inner ones overwrite them.
void DominatorTree::find_loop(BlockId header) {
  std::vector<BlockId> pending;
  for (const BlockId source : blocks_[header].predecessors) {
    if (blocks_[source].rank < blocks_[header].rank) continue;
    if (!dominates(header, source)) fail<Unsupported>("jumps into the middle of a loop");
    pending.push_back(source);
  }
  if (pending.empty()) return;
  blocks_[header].outer_loop = blocks_[header].loop;
  blocks_[header].loop = header;
  while (!pending.empty()) {
    BlockInfo& info = blocks_[pending.back()];
    pending.pop_back();
    if (info.loop == header) continue;
    info.loop = header;
    pending.insert(pending.end(), info.predecessors.begin(), info.predecessors.end());
  }
}

}  // namespace gridfit::compiler
