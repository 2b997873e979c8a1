#include "compiler/analysis/access_patterns.hpp"

#include "compiler/analysis/axis_usage.hpp"
#include "compiler/analysis/provenance.hpp"
#include "compiler/analysis/shared_strides.hpp"
#include "compiler/analysis/shared_usage.hpp"
#include "compiler/analysis/source_line.hpp"
#include "compiler/analysis/symbolic_thread.hpp"

namespace gridfit::compiler {
namespace {

constexpr int64_t kUnknownStride = AccessPattern::kUnknownStride;

/// How a value changes from one thread of a block to the next along one axis.
class ThreadStrideAnalysis {
 public:
  struct Step {
    int64_t size = 0;
    bool from_data = false;
  };

  ThreadStrideAnalysis(const SymbolicThread& thread, unsigned axis)
      : values_(thread.program.values), sources_(find_phi_sources(thread.program.nodes)) {
    known_[thread.position.at(axis)] = {1};
    for_each_node(thread.program.nodes, [&](const Node& node) {
      for (const ValueId result : node.results)
        load_addresses_[result] = node.inputs.empty() ? kNoValue : node.inputs[0];
    });
  }

  Step get_step(ValueId id) {
    if (const auto [known, is_new] = known_.try_emplace(id); !is_new || id == kNoValue) return known->second;
    if (++depth_ > kMaxDepth) return --depth_, known_[id] = {kUnknownStride};
    const Step step = values_.is_atom(id) ? get_atom_step(id) : get_sum_step(values_[id].polynomial);
    --depth_;
    return known_[id] = step;
  }

 private:
  static constexpr int kMaxDepth = 500;

  Step get_sum_step(const Polynomial& polynomial) {
    Wide total = 0;
    Step result;
    for (const Term& term : polynomial.terms) {
      for (const ValueId atom : term.atoms) {
        const Step own = get_step(atom);
        result.from_data |= own.from_data;
        total += Wide{own.size} * term.coefficient;
        if (own.size != 0 && !term.is_linear()) result.size = kUnknownStride;
      }
    }
    if (result.size == 0)
      result.size = static_cast<int64_t>(std::clamp<Wide>(total, -kUnknownStride, kUnknownStride));
    return result;
  }

  /// Clamps and remainders have their argument's step, and a quotient is equal for most adjacent threads.
  Step get_atom_step(ValueId id) {
    if (const auto address = load_addresses_.find(id); address != load_addresses_.end())
      return get_step(address->second).size != 0 ? Step{kUnknownStride, true} : Step{};
    const Value& value = values_[id];
    std::vector<ValueId> inputs = value.arguments;
    for (auto [source, end] = sources_.equal_range(id); source != end; ++source)
      inputs.push_back(source->second);
    Step widest;
    for (const ValueId input : inputs) {
      const Step own = values_[input].bits > 1 ? get_step(input) : Step{};
      if (std::abs(own.size) > std::abs(widest.size)) widest = own;
    }
    const bool divides = value.op == Op::scale || value.text.starts_with("div");
    return divides && std::abs(widest.size) < kUnknownStride ? Step{} : widest;
  }

  const ValueTable& values_;
  std::multimap<ValueId, ValueId> sources_;
  std::map<ValueId, ValueId> load_addresses_;
  std::map<ValueId, Step> known_;
  int depth_ = 0;
};

class AccessFinder {
 public:
  AccessFinder(const SymbolicThread& thread, AccessProfile& profile)
      : thread_(thread),
        stride_analyses_{{{thread, 0}, {thread, 1}, {thread, 2}}},
        provenance_(thread.program, [](const ArgumentField&) { return true; }),
        profile_(profile) {}

  /// `loops` counts those around the region, less the grid-stride loop.
  void visit_region(const Region& region, int loop_depth) {
    for (const Node& node : region) {
      const int nested_depth = loop_depth + (node.kind == Node::Kind::loop ? 1 : 0);
      profile_.has_thread_loop |= nested_depth > 0;
      if (node.kind == Node::Kind::branch) record_tag_branch(node);
      visit_region(node.body, nested_depth);
      visit_region(node.otherwise, nested_depth);
      if (!node.is_memory_access() || provenance_.get_access_roots(node) == kPrivateRoot) continue;
      AccessPattern access{
          .bytes = node.bytes, .is_store = node.writes_memory(), .is_in_loop = loop_depth > 0};
      for (unsigned axis = 0; axis < kAxisCount; ++axis) {
        const ThreadStrideAnalysis::Step step = stride_analyses_.at(axis).get_step(node.get_address());
        access.steps[axis] = step.size;
        access.is_gather |= step.from_data;
      }
      // ptxas adds up a warp's 32-bit integers first, but not other numbers.
      const bool is_serial = node.kind == Node::Kind::atomic && (node.type.is_float() || node.bytes > 4);
      profile_.ends_in_atomic |= loop_depth < 0 && is_serial && access.steps[0] == 0;
      if (has_runtime_stride(node, access)) {
        profile_.has_runtime_stride = true;
      } else {
        add_pattern(access);
      }
    }
  }

 private:
  /// Whether x is multiplied by a run-time number of bytes, which may well be the element's size.
  bool has_runtime_stride(const Node& node, const AccessPattern& access) const {
    const auto is_contiguous = [&](int64_t step) { return step != 0 && std::abs(step) <= access.bytes; };
    const auto is_byte_stride = [&](const Term& term) {
      return !term.is_linear() && std::ranges::contains(term.atoms, thread_.position[0]) &&
             term.coefficient > 0 && term.coefficient < access.bytes;
    };
    return std::ranges::none_of(access.steps, is_contiguous) &&
           std::ranges::any_of(thread_.program.values[node.get_address()].polynomial.terms, is_byte_stride);
  }

  /// A tag is a value that each thread loads and compares with several constants, to select long code.
  void record_tag_branch(const Node& branch) {
    constexpr size_t kMinValueCount = 150;
    const ValueTable& values = thread_.program.values;
    const Value* test = &values[branch.condition];
    if (test->op == Op::negation) test = &values[test->arguments[0]];
    if (test->op != Op::equal) return;
    const size_t tag_index = values.is_constant(test->arguments[0]) ? 1 : 0;
    const ValueId tag = test->arguments[tag_index];
    if (!values.is_constant(test->arguments[1 - tag_index]) || values[tag].polynomial.terms.size() != 1)
      return;
    const ValueId atom = values[tag].polynomial.terms[0].atoms[0];
    if (values[atom].op == Op::instruction && !values[atom].text.starts_with("and")) return;
    if (!stride_analyses_[0].get_step(tag).from_data) return;
    const auto has_loop = [](const Region& arm) {
      return std::ranges::contains(arm, Node::Kind::loop, &Node::kind);
    };
    std::set<const Value*>& tests = tag_tests_[atom];
    tests.insert(test);
    const bool is_long =
        values.get_next_id() > kMinValueCount || has_loop(branch.body) || has_loop(branch.otherwise);
    profile_.branches_on_tag |=
        (tests.size() > 1 && is_long) || (has_loop(branch.body) && has_loop(branch.otherwise));
  }

  void add_pattern(AccessPattern access) {
    for (AccessPattern& known : profile_.accesses) {
      access.count = known.count;
      if (known == access) return void(++known.count);
    }
    access.count = 1;
    profile_.accesses.push_back(access);
  }

  const SymbolicThread& thread_;
  std::map<ValueId, std::set<const Value*>> tag_tests_;
  std::array<ThreadStrideAnalysis, kAxisCount> stride_analyses_;
  Provenance provenance_;
  AccessProfile& profile_;
};

std::vector<NarrowIndex> find_narrow_indices(const SymbolicThread& thread) {
  const ValueTable& values = thread.program.values;
  std::vector<NarrowIndex> found;
  for (ValueId id = 1; id < values.get_next_id(); ++id) {
    const Value& use = values[id];
    if ((use.op != Op::extend && use.op != Op::less && use.op != Op::scale) ||
        values[use.arguments[0]].bits != 32)
      continue;
    const Polynomial& index = values[use.arguments[0]].polynomial;
    NarrowIndex narrow{use.is_signed, {}, false, index.has_atom(thread.nctaid[0])};
    int axes = 0;
    for (unsigned axis = 0; axis < kAxisCount; ++axis) {
      if (!index.has_atom(thread.position[axis]) || index.has_atom(thread.ctaid[axis])) continue;
      narrow.factors[axis] = std::max<uint64_t>(
          1, static_cast<uint64_t>(std::abs(index.get_coefficient(thread.position[axis]))));
      narrow.is_flat = ++axes > 1;
    }
    if (axes > 0) found.push_back(narrow);
  }
  return found;
}

/// A kernel that also loads or stores `double` data is taken to need the precision.
bool promotes_to_double(const Program& program) {
  const ValueTable& values = program.values;
  const auto has_opcode = [&](ValueId id, std::string_view name, std::string_view types) {
    const std::string_view opcode = std::string_view(values[id].text).substr(0, values[id].text.find(' '));
    return opcode.starts_with(name) && opcode.ends_with(types);
  };
  bool computes = false;
  bool narrows = false;
  for (ValueId id = 1; id < values.get_next_id(); ++id) {
    narrows |= has_opcode(id, "cvt", ".f32.f64");
    computes |= has_opcode(id, "", ".f64") && !has_opcode(id, "cvt", "") &&
                std::ranges::any_of(values[id].arguments,
                                    [&](ValueId input) { return has_opcode(input, "cvt", ".f64.f32"); });
  }
  bool has_double_data = false;
  for_each_node(program.nodes, [&](const Node& node) {
    has_double_data |= node.is_memory_access() && node.type.is_float() && node.type.bits == 64 &&
                       node.memory.space == AddressSpace::global &&
                       (node.writes_memory() || !node.memory.is_read_only);
  });
  return computes && narrows && !has_double_data;
}

}  // namespace

AccessProfile compute_access_profile(const Module& module, const Analysis& analysis,
                                     std::string_view kernel) {
  AccessProfile profile{.is_debug = module.is_debug(),
                        .source_line = find_source_line(module, *module.find_function(kernel))};
  try {
    const StructuredKernel lowered = analysis.freedom >= TransformLevel::rewrite
                                         ? analysis.kernel
                                         : lower_kernel(module, kernel, Cooperation::skipped);
    profile.local_bytes = 0;
    for (const Variable& local : lowered.locals) *profile.local_bytes += local.get_byte_count();
    const SymbolicThread thread = trace_symbolic_thread(lowered, {}, true);
    AccessFinder(thread, profile)
        .visit_region(thread.program.nodes, analysis.freedom == TransformLevel::stride ? -1 : 0);
    profile.indices = find_narrow_indices(thread);
    profile.promotes_to_double = promotes_to_double(thread.program);
    profile.axes = find_axis_usage(lowered, thread);
    if (analysis.freedom < TransformLevel::rewrite) find_shared_usage(module, kernel, profile);
    if (analysis.freedom == TransformLevel::merge)
      profile.shared_accesses = find_shared_strides(analysis.kernel);
    profile.is_analyzed = true;
  } catch (const Unsupported&) {
    profile.accesses.clear();
  }
  return profile;
}

}  // namespace gridfit::compiler
