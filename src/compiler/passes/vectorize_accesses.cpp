#include <algorithm>
#include <bit>

#include "compiler/ir/build_arithmetic.hpp"
#include "compiler/ir/build_bitwise.hpp"
#include "compiler/ir/build_predicates.hpp"
#include "compiler/passes/passes.hpp"

namespace gridfit::compiler {
namespace {

/// Indices into a region.
using Members = std::vector<size_t>;

/// An aligned range of bytes, as an offset from an access's base.
struct Window {
  int64_t begin;
  int64_t size;
};

/// Merges the loads, or the stores, of one region. Loads move up to the first of their group; stores move
/// down to the last.
class LoadStoreVectorizer {
 public:
  LoadStoreVectorizer(ValueTable& values, AliasAnalysis& alias_analysis, Region& region, Node::Kind kind)
      : values_(values),
        alias_analysis_(alias_analysis),
        region_(region),
        kind_(kind),
        accesses_(alias_analysis.collect_accesses(region)),
        is_erased_(region.size()) {}

  void run() {
    for (const auto& [window, members] : find_groups()) merge_group(window, members);
    erase_nodes(region_, is_erased_);
  }

 private:
  const Access& get_access(size_t i) const { return accesses_[i][0]; }

  /// The widest window around an access whose alignment is known. Without one, only duplicates merge.
  Window get_widest_window(const Access& access) const {
    const int64_t size = int64_t{1} << std::min<unsigned>(values_.get_trailing_zero_count(*access.base),
                                                          std::countr_zero(kVectorBytes));
    if (size <= access.bytes || access.offset % access.bytes != 0) return {access.offset, access.bytes};
    return {access.offset & -size, size};
  }

  std::vector<std::pair<Window, Members>> find_groups() const {
    std::vector<std::pair<Window, Members>> found;
    std::map<std::tuple<const Terms*, int64_t, int64_t, MemoryAttributes>, size_t> open_groups;
    for (size_t step = 0; step < region_.size(); ++step) {
      const size_t i = kind_ == Node::Kind::load ? step : region_.size() - 1 - step;
      if (region_[i].kind != kind_ || get_access(i).is_thread_private()) continue;
      const Window window = get_widest_window(get_access(i));
      auto [entry, is_new] =
          open_groups.try_emplace({get_access(i).base, window.begin, window.size, region_[i].memory});
      if (is_new || !can_move(i, found[entry->second].second[0])) {
        entry->second = found.size();
        found.emplace_back(window, Members{});
      }
      found[entry->second].second.push_back(i);
    }
    return found;
  }

  bool can_move(size_t from, size_t to) const {
    const Node& target = region_[to];
    if (kind_ == Node::Kind::load && values_[region_[from].condition].latest_dependency >=
                                         std::min(target.first_value_after, target.results[0])) {
      return false;
    }
    for (size_t i = std::min(from, to); i <= std::max(from, to); ++i) {
      if (i != from && alias_analysis_.may_conflict(get_access(from), accesses_[i])) return false;
    }
    return true;
  }

  void merge_group(Window window, const Members& members) {
    if (members.size() < 2) return;
    const int64_t half = window.size / 2;
    Members lower;
    Members upper;
    for (const size_t i : members) {
      if (get_access(i).bytes <= half)
        (get_access(i).offset < window.begin + half ? lower : upper).push_back(i);
    }
    const bool needs_both = lower.size() < members.size() && upper.size() < members.size();
    if (needs_both &&
        (kind_ == Node::Kind::load ? merge_loads(window, members) : merge_stores(window, members)))
      return;
    merge_group({window.begin, half}, lower);
    merge_group({window.begin + half, half}, upper);
  }

  template <class Filter>
  std::vector<ValueId> collect_guards(const Members& members, Filter is_selected) const {
    std::vector<ValueId> found;
    for (const size_t i : members) {
      if (is_selected(get_access(i))) found.push_back(region_[i].condition);
    }
    return found;
  }

  /// The first member of the group, widened to the window.
  Node make_widened_node(Window window, const Members& members) {
    Node node = region_[members[0]];
    node.inputs = {
        add_constant(values_, node.get_address(), Wide{window.begin} - get_access(members[0]).offset)};
    node.bytes = static_cast<unsigned>(window.size);
    for (const size_t i : members) {
      node.threads |= region_[i].threads;
      is_erased_[i] = i != members[0];
    }
    return node;
  }

  bool merge_loads(Window window, const Members& members) {
    const ValueId any = any_of(values_, collect_guards(members, [](const Access&) { return true; }));
    const auto reads_first = [&](const Access& load) { return load.offset == window.begin; };
    const auto reads_last = [&](const Access& load) {
      return load.offset + load.bytes == window.begin + window.size;
    };
    const bool is_inside = any_of(values_, collect_guards(members, reads_first)) == any &&
                           any_of(values_, collect_guards(members, reads_last)) == any;
    if (!is_inside && !alias_analysis_.may_overread(get_access(members[0]))) {
      for (const size_t i : members) region_[i].needs_opaque_address |= region_[i].condition != any;
      return false;
    }

    Node vector = make_widened_node(window, members);
    vector.condition = any;
    vector.first_value_after = std::min(vector.first_value_after, vector.results[0]);
    vector.results.clear();
    while (4 * vector.results.size() < vector.bytes) {
      vector.results.push_back(values_.create_node_result(
          32, Interval::get_type_range(std::min(8 * vector.bytes, 32U), vector.bytes >= 4)));
    }
    for (const size_t i : members) {
      auto offset = static_cast<unsigned>(get_access(i).offset - window.begin);
      for (const ValueId result : region_[i].results) {
        values_.replace(result,
                        extract_element(values_, vector.results, offset, std::min(get_access(i).bytes, 4U)));
        offset += 4;
      }
    }
    region_[members[0]] = std::move(vector);
    return true;
  }

  bool merge_stores(Window window, const Members& members) {
    Members in_order = members;
    std::ranges::sort(in_order, {}, [&](size_t i) { return get_access(i).offset; });
    const unsigned bytes = get_access(members[0]).bytes;
    std::vector<ValueId> elements;
    int64_t next = window.begin;
    for (const size_t i : in_order) {
      if (get_access(i).offset != next || get_access(i).bytes != bytes) return false;
      elements.insert(elements.end(), region_[i].inputs.begin() + 1, region_[i].inputs.end());
      next += bytes;
    }
    const std::vector<ValueId> each = collect_guards(members, [](const Access&) { return true; });
    const ValueId all = all_of(values_, each);
    if (next != window.begin + window.size || values_.is_false(all)) return false;

    Node vector = make_widened_node(window, members);
    std::ranges::copy(pack_words(values_, elements, std::min(bytes, 4U)), std::back_inserter(vector.inputs));
    if (any_of(values_, each) == all) {
      region_[members[0]] = std::move(vector);
      return true;
    }
    // If only some logical threads store, they use scalar stores.
    Node branch{.kind = Node::Kind::branch, .condition = all, .first_value_after = vector.first_value_after};
    vector.condition = values_.boolean(true);
    branch.body.push_back(std::move(vector));
    for (const size_t i : in_order) branch.otherwise.push_back(region_[i]);
    region_[members[0]] = std::move(branch);
    return true;
  }

  ValueTable& values_;
  AliasAnalysis& alias_analysis_;
  Region& region_;
  Node::Kind kind_;
  std::vector<Accesses> accesses_;
  std::vector<bool> is_erased_;
};

}  // namespace

void vectorize_accesses(Program& program, PassContext& context) {
  for_each_region(program.nodes, [&](Region& region) {
    for (const Node::Kind kind : {Node::Kind::store, Node::Kind::load})
      LoadStoreVectorizer(program.values, context.alias_analysis, region, kind).run();
  });
}

}  // namespace gridfit::compiler
