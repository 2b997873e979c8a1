// Finds a program's live nodes and values, and the region in which each pure value is computed: as deep
// inside branches as its uses allow, and outside every loop that it does not depend on.
#pragma once

#include <unordered_map>
#include <unordered_set>

#include "compiler/ir/program.hpp"

namespace gridfit::compiler {

/// An address as a register and an immediate offset.
struct BaseAndOffset {
  ValueId base;
  int64_t offset;
};
BaseAndOffset split_address(const ValueTable& values, ValueId address);

class Schedule {
 public:
  explicit Schedule(const Program& program);

  bool is_live(ValueId id) const { return value_info_[id].is_live; }
  bool is_live(const Node& node) const { return live_nodes_.contains(&node); }
  const Region* get_region(ValueId id) const { return value_info_[id].region; }
  /// The pure values of a region, oldest first.
  const std::vector<ValueId>& get_values(const Region& region) const { return scopes_.at(&region).values; }
  /// Whether every node result that a value depends on is defined before `node`.
  bool is_ready(ValueId id, const Node& node) const {
    return value_info_[id].ready_position <= positions_.at(&node).start;
  }

 private:
  struct Scope {
    const Region* parent = nullptr;
    const Node* owner = nullptr;
    int depth = 0;
    std::vector<ValueId> values{};
  };
  struct NodePosition {
    const Region* region = nullptr;
    size_t start = 0;
  };
  struct ValueInfo {
    bool is_live = false;
    const Node* node = nullptr;  ///< that defines it, if it is a node result
    const Phi* phi = nullptr;
    const Region* earliest_region = nullptr;  ///< the outermost region in which it can be computed
    size_t ready_position = 0;
    const Region* region = nullptr;
  };

  void index_regions(const Region& region, const Region* parent, const Node* owner);
  void mark_node_live(const Node& node);
  void add_use(ValueId id, const Region* region);
  void mark_definition_live(const ValueInfo& result_info);
  std::vector<ValueId> sort_topologically();
  void place_value(ValueId id);
  const Region* find_common_region(const Region* a, const Region* b) const;

  const Program& program_;
  std::unordered_map<const Region*, Scope> scopes_;
  std::unordered_map<const Node*, NodePosition> positions_;
  std::unordered_set<const Node*> live_nodes_;
  std::vector<ValueInfo> value_info_;
  std::vector<ValueId> pending_;
  size_t next_position_ = 1;
};

}  // namespace gridfit::compiler
