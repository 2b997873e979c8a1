// Which values are equal in all threads of a block, or of a warp, that compute them.
#pragma once

#include <unordered_map>

#include "compiler/ir/program.hpp"

namespace gridfit::compiler {

class UniformityAnalysis {
 public:
  /// Node results count as `node_results` unless `solve` shows otherwise.
  UniformityAnalysis(const ValueTable& values, Uniformity node_results)
      : values_(values), default_(node_results) {}

  /// Weakens the node results of a finished program to a fixed point. Loads are assumed not to race.
  void solve(const Region& nodes);

  Uniformity get_uniformity(ValueId id);

 private:
  std::vector<ValueId> list_operands(ValueId id) const;
  bool is_warp_comparison(ValueId id) const;
  bool update_results(const Node& node);

  const ValueTable& values_;
  Uniformity default_;
  std::unordered_map<ValueId, Uniformity> results_;
  std::unordered_map<ValueId, Uniformity> cache_;
};

/// Throws Unsupported if a barrier, a warp operation or a jump to the scalar fallback could pair with that of
/// another logical block. `is_repeated` says that the program runs logical blocks one after another.
void check_convergence(const Program& program, bool is_repeated);

}  // namespace gridfit::compiler
