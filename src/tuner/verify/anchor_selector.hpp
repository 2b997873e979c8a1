// Chooses each BufferRule's anchor and margin. In every launch that was measured, the bytes from the anchor
// to its margin must include one that lies between the buffer's lowest and highest accesses. If those bytes
// are in one allocation, that allocation is therefore the buffer's, wherever the pointer itself is.
#pragma once

#include "tuner/replay/memory_discovery.hpp"

namespace gridfit::tuner {

class AnchorSelector {
 public:
  /// `arguments` and `roots` are the tuned launch's. The first `buffer_count` roots are arguments.
  AnchorSelector(void* const* arguments, const std::vector<RootMemory>& roots,
                 const ProbeSummary& probe_summary, size_t buffer_count);

  /// Drops the candidates that another launch refutes. If that would leave a buffer with none, it changes
  /// nothing and returns false.
  bool add_launch(void* const* arguments, const std::vector<OffsetRange>& extents);

  /// Sets the anchors, or clears `distinct` and `padded` if a buffer has none.
  void apply(Preconditions& preconditions) const;

 private:
  struct Anchor {
    ArgumentPolynomial offset;
    uint64_t margin = 0;
    uint64_t max_margin = 0;  ///< with more, smaller problems would not contain the anchor and its margin
  };

  std::vector<std::vector<Anchor>> candidates_;
  bool is_usable_ = true;
};

}  // namespace gridfit::tuner
