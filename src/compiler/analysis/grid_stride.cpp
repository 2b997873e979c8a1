// Iteration k of thread g has the index g + k * total. The proof rewrites every value in the loop in terms of
// that index, and requires that none still depends on g, k or the total.
// An unrolled loop must repeat one body exactly.
#include "compiler/analysis/grid_stride.hpp"

#include <algorithm>
#include <span>

#include "compiler/analysis/counted_stride_loop.hpp"
#include "compiler/analysis/iteration_accesses.hpp"
#include "compiler/analysis/reduction_matcher.hpp"
#include "compiler/ir/build_predicates.hpp"

namespace gridfit::compiler {
namespace {

class GridStrideAnalysis {
 public:
  explicit GridStrideAnalysis(const SymbolicThread& thread)
      : program_(thread.program),
        values_(thread.program.values),
        position_(thread.position[0]),
        total_(thread.get_total()),
        accesses_(thread),
        numbering_(thread),
        reductions_(thread.program, numbering_) {}

  std::optional<GridStrideLimits> prove() {
    if (count_stride_loops(program_.nodes, false) != 1 || !bounds_ || !accesses_.are_independent())
      return std::nullopt;
    const Interval start = values_.compute_range(bounds_->start, bounds_->bits);
    const Interval end = values_.compute_range(bounds_->end, bounds_->bits);
    const Wide headroom = Interval::get_type_range(bounds_->bits, true).high - start.hull(end).high;
    if (start.hull(end).low < 0 || headroom <= 0) return GridStrideLimits{};
    return GridStrideLimits{static_cast<uint64_t>(std::max<Wide>(end.high - start.low, 1)),
                            static_cast<uint64_t>(std::min<Wide>(headroom, kMaxAxisThreads))};
  }

 private:
  /// The index runs over [start, end).
  struct IndexBounds {
    Polynomial start;
    Polynomial end;
    unsigned bits = 0;
  };

  /// position + start + (copy_count * counter + copy) * total < end, which guards one copy of the body.
  struct IndexTest {
    IndexBounds bounds;
    int64_t copy = 0;
  };

  std::optional<IndexTest> match_index_test(ValueId literal) const {
    const bool negated = values_[literal].op == Op::negation;
    const Value& test = values_[negated ? values_[literal].arguments[0] : literal];
    if (test.op != Op::less) return std::nullopt;
    const Polynomial& index = values_[test.arguments[negated ? 1 : 0]].polynomial;
    if (index.get_coefficient(position_) != 1) return std::nullopt;
    const auto total = std::ranges::find(index.terms, total_.terms[0].atoms, &Term::atoms);
    const int64_t copy = total == index.terms.end() ? 0 : total->coefficient;
    Polynomial start = index - Polynomial::atom(position_) - total_ * copy;
    if (copy > 0) start = start - iteration_offset_;
    const Polynomial end =
        values_[test.arguments[negated ? 0 : 1]].polynomial + Polynomial{.constant = negated ? 1 : 0};
    return IndexTest{{start, end, values_[test.arguments[0]].bits}, copy};
  }

  /// The first bounds must be equal for all threads, and all later ones must equal them.
  bool unify_bounds(const IndexBounds& bounds) {
    if (bounds_)
      return bounds.bits == bounds_->bits && bounds.start.equals(bounds_->start) &&
             bounds.end.equals(bounds_->end);
    bounds_ = bounds;
    return bounds.bits >= 32 && numbering_.get_number(bounds.start, bounds.bits) &&
           numbering_.get_number(bounds.end, bounds.bits);
  }

  std::optional<int64_t> find_guarded_copy(ValueId literal) {
    const std::optional<IndexTest> test = match_index_test(literal);
    return test && unify_bounds(test->bounds) ? std::optional(test->copy) : std::nullopt;
  }

  /// The most loops that a thread can pass through: nvcc may copy one into both arms of a branch. Empty if
  /// the proof fails. `is_guarded` says that the first iteration's index has been tested.
  std::optional<int> count_stride_loops(const Region& region, bool is_guarded) {
    int loop_count = 0;
    for (const Node& node : region) {
      if (node.kind == Node::Kind::loop) {
        if (!is_guarded || !check_loop(node)) return std::nullopt;
        ++loop_count;
      } else if (node.kind == Node::Kind::branch) {
        const std::optional<int> nested_count = count_stride_loops_in_branch(node, is_guarded);
        if (!nested_count) return std::nullopt;
        loop_count += *nested_count;
      } else if (!check_access_outside_loop(node)) {
        return std::nullopt;
      }
    }
    return loop_count;
  }

  std::optional<int> count_stride_loops_in_branch(const Node& branch, bool is_guarded) {
    bool tests_index = false;
    for (const ValueId literal : get_literals(values_, branch.condition)) {
      const std::optional<IndexTest> test = match_index_test(literal);
      const bool is_valid = test ? test->copy == 0 && branch.otherwise.empty() && unify_bounds(test->bounds)
                                 : numbering_.get_number(literal).has_value();
      if (!is_valid) return std::nullopt;
      tests_index |= test.has_value();
    }
    const std::optional<int> body_count = count_stride_loops(branch.body, is_guarded || tests_index);
    const std::optional<int> otherwise_count = count_stride_loops(branch.otherwise, is_guarded);
    return body_count && otherwise_count ? std::max(body_count, otherwise_count) : std::nullopt;
  }

  bool check_access_outside_loop(const Node& node) {
    const bool adds_reduction = node.memory.atomic == AtomicOperator::add && node.inputs.size() == 2 &&
                                reductions_.is_reduction(node.inputs[1]);
    if (node.kind != Node::Kind::load && !adds_reduction) return false;
    if (!numbering_.get_number(node.get_address()) || !numbering_.get_number(node.condition)) return false;
    for (const ValueId result : node.results) numbering_.add_invariant(result);
    accesses_.add_outside_loop(node);
    return true;
  }

  /// A loop with n copies of its body continues if the indices of copies 1 to n all pass their tests.
  bool check_loop(const Node& loop) {
    const std::vector<ValueId> tests = get_literals(values_, loop.condition);
    const auto copy_count = static_cast<int64_t>(tests.size());
    iteration_offset_ = *multiply_polynomials(total_, Polynomial::atom(loop.counter)) * copy_count;
    std::set<int64_t> copies;
    for (const ValueId test : tests) copies.insert(find_guarded_copy(test).value_or(0));
    if (copy_count == 0 || copies.size() != tests.size() || *copies.begin() != 1 ||
        *copies.rbegin() != copy_count)
      return false;

    const IndexNumbering::Scope outer_scope = numbering_.scope;
    if (!check_body_copies(loop, copy_count, outer_scope)) return false;
    if (copy_count == 1) reductions_.add_loop(loop);
    numbering_.scope = outer_scope;
    return true;
  }

  /// Each copy but the last ends in a branch that tests the next index and holds the remaining copies.
  bool check_body_copies(const Node& loop, int64_t copy_count, const IndexNumbering::Scope& outer_scope) {
    std::span<const Node> body = loop.body;
    std::optional<IndexNumbering::Signature> previous;
    for (int64_t copy = 0; copy < copy_count; ++copy) {
      std::span<const Node> remaining;
      if (copy + 1 < copy_count) {
        if (body.empty() || body.back().kind != Node::Kind::branch || !body.back().otherwise.empty() ||
            find_guarded_copy(body.back().condition) != copy + 1)
          return false;
        remaining = body.back().body;
        body = body.first(body.size() - 1);
      }
      numbering_.scope = {iteration_offset_ + total_ * copy, outer_scope.numbers};
      const std::optional<IndexNumbering::Signature> signature = numbering_.get_signature(body);
      if (!signature || (previous && signature != previous)) return false;
      accesses_.add_body(body, numbering_, [&](const Polynomial& base) {
        return values_.get_latest_dependency(base.terms) < loop.counter;
      });
      previous = signature;
      body = remaining;
    }
    return true;
  }

  const Program& program_;
  const ValueTable& values_;
  ValueId position_;
  Polynomial total_;
  IterationAccesses accesses_;
  IndexNumbering numbering_;
  ReductionMatcher reductions_;

  std::optional<IndexBounds> bounds_;
  Polynomial iteration_offset_;  ///< what earlier iterations of the latest loop have added to the index
};

}  // namespace

std::optional<GridStrideLimits> find_stride_loop(const SymbolicThread& thread) {
  const std::optional<GridStrideLimits> limits = GridStrideAnalysis(thread).prove();
  return limits ? limits : find_counted_stride_loop(thread);
}

GridStrideLimits compute_stride_limits(const StructuredKernel& kernel, std::vector<ScalarRule> scalars) {
  for (ScalarRule& rule : scalars) rule.multiple_of = 1;
  return find_stride_loop(trace_symbolic_thread(kernel, scalars, true)).value_or(GridStrideLimits{});
}

}  // namespace gridfit::compiler
