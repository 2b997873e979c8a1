#pragma once

#include <cstdint>

namespace gridfit::runtime {

/// What a driver function means to queued launches and kept blocks, and where its time counts.
enum class CallClass : uint8_t {
  unclassified,
  inert,       ///< it neither orders work nor uses memory, so it needs no hook
  code_query,  ///< as `inert`, except that it may load code
  launch,      ///< of a kernel
  wait,
  block_allocation,  ///< cuMemAlloc and cuMemFree
  graph_launch,
  copy,
  allocation,
  stream_work,
  other,             ///< the default
  exposes_block,     ///< it shows a block's identity, or lets another device or process use it
  changes_launches,  ///< it sets state that a launch inherits, and that a graph's node may not
};

inline bool ends_launch_run(CallClass call_class) { return call_class > CallClass::launch; }
inline bool clears_graphs(CallClass call_class) { return call_class >= CallClass::other; }
inline bool releases_kept_blocks(CallClass call_class) {
  return call_class != CallClass::wait && call_class != CallClass::block_allocation;
}

}  // namespace gridfit::runtime
