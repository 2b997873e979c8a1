// The thread is run symbolically in cases that together cover every trip count N. In each, it must execute
// exactly N copies of one body, where copy k is a function of the index position + k * total alone.
#include "compiler/analysis/counted_stride_loop.hpp"

#include <algorithm>

#include "compiler/analysis/iteration_accesses.hpp"
#include "compiler/analysis/trip_count_case.hpp"
#include "compiler/analysis/unrolled_sum.hpp"
#include "compiler/ir/build_predicates.hpp"

namespace gridfit::compiler {
namespace {

constexpr int64_t kMaxUnrollFactor = 16;

/// The range [start, end) of the index, from the first branch that compares the position.
struct GuardedRange {
  Polynomial start;
  Polynomial end;
  unsigned bits = 0;
};

/// Only a guess, which the proof then checks.
std::optional<GuardedRange> find_guarded_range(const SymbolicThread& thread) {
  const ValueTable& values = thread.program.values;
  const ValueId position = thread.position[0];
  for (const Node& node : thread.program.nodes) {
    if (node.kind != Node::Kind::branch) continue;
    for (const ValueId literal : get_literals(values, node.condition)) {
      const bool negated = values[literal].op == Op::negation;
      const Value& test = values[negated ? values[literal].arguments[0] : literal];
      if (test.op != Op::less) continue;
      Polynomial index = values[test.arguments[negated ? 1 : 0]].polynomial;
      Polynomial end = values[test.arguments[negated ? 0 : 1]].polynomial + Polynomial{.constant = negated};
      if (end.has_atom(position)) {
        // Numba tests 0 < end - index.
        Polynomial subtracted = end;
        std::erase_if(subtracted.terms, [](const Term& term) { return term.coefficient > 0; });
        subtracted.constant = std::min<int64_t>(subtracted.constant, 0);
        index = index - subtracted;
        end = end - subtracted;
      }
      if (index.get_coefficient(position) == 1)
        return GuardedRange{index - Polynomial::atom(position), end, values[test.arguments[0]].bits};
    }
  }
  return std::nullopt;
}

bool divides_by_total(const SymbolicThread& thread) {
  const ValueTable& values = thread.program.values;
  const Polynomial total = thread.get_total();
  for (ValueId id = 1; id < values.get_next_id(); ++id) {
    const Value& value = values[id];
    if (value.text.starts_with("div.") && value.arguments.size() == 2 &&
        values[value.arguments[1]].polynomial.equals(total))
      return true;
  }
  return false;
}

class CountedLoopProof {
 public:
  CountedLoopProof(const SymbolicThread& thread, const GuardedRange& range, int64_t unroll_factor)
      : thread_(thread),
        values_(thread.program.values),
        range_(range),
        unroll_factor_(unroll_factor),
        invariants_(thread),
        numbering_(thread),
        accesses_(thread) {
    numbering_.simplify = [this](const Polynomial& polynomial) { return state_->model.simplify(polynomial); };
  }
  CountedLoopProof(const CountedLoopProof&) = delete;
  CountedLoopProof& operator=(const CountedLoopProof&) = delete;

  bool prove() {
    if (!is_invariant(range_.start) || !is_invariant(range_.end)) return false;
    // The first case defines the body.
    std::vector<Polynomial> trip_counts;
    for (int64_t count = 1; count <= unroll_factor_; ++count) {
      trip_counts.push_back({.constant = count});
      trip_counts.push_back(Polynomial::atom(TripCountCase::kRounds) * unroll_factor_ +
                            Polynomial{.constant = unroll_factor_ + count});
    }
    trip_counts.emplace_back();
    for (const Polynomial& trip_count : trip_counts) {
      for (const bool has_offset : {false, true}) {
        for (const bool has_gap : {false, true}) {
          if (!check_case({range_.start, range_.end, trip_count, has_offset, has_gap})) return false;
        }
      }
    }
    return accesses_.are_independent();
  }

 private:
  /// For each phi, its value if that is known.
  using PhiValues = std::vector<std::optional<Polynomial>>;
  /// For each phi of a loop, what each earlier copy has added to it, if it is such a sum.
  using PhiSums = std::vector<std::optional<UnrolledSum::Addends>>;
  /// The atomics that add a sum over all copies.
  using Reductions = std::map<const Node*, UnrolledSum::Addends>;

  struct PartialSum {
    UnrolledSum::Addends addends;
    Polynomial copy_count;
  };

  struct State {
    TripCountCase model;
    Polynomial trip_count;
    Polynomial finished_count{};  ///< of copies of the body
    /// Of the copy in progress.
    IndexNumbering::Signature signature{};
    std::map<ValueId, PartialSum> partial_sums{};  ///< only values outside the loops
    Reductions reductions{};
  };

  bool check_case(const TripCountCase::Assumptions& assumptions) {
    state_.emplace(State{{thread_, assumptions}, assumptions.trip_count});
    if (!run_region(thread_.program.nodes, false) || !require_complete_copy()) return false;
    if (!reductions_) reductions_ = state_->reductions;
    // With no iteration, a reduction adds zero.
    return state_->finished_count.equals(assumptions.trip_count) &&
           (assumptions.trip_count.equals({}) || state_->reductions == reductions_);
  }

  bool is_invariant(const Polynomial& polynomial) {
    return invariants_.get_number(polynomial, 64).has_value();
  }

  bool run_region(const Region& region, bool is_in_loop) {
    return std::ranges::all_of(region, [&](const Node& node) { return run_node(node, is_in_loop); });
  }

  bool run_node(const Node& node, bool is_in_loop) {
    if (node.kind == Node::Kind::loop) return !is_in_loop && run_loop(node);
    if (node.kind == Node::Kind::branch) {
      if (const std::optional<bool> is_taken = state_->model.decide(node.condition)) {
        if (!run_region(*is_taken ? node.body : node.otherwise, is_in_loop)) return false;
        const auto operand = *is_taken ? &Phi::first : &Phi::second;
        bind_phis(node.phis, evaluate_phis(node.phis, operand));
        for (const Phi& phi : node.phis) {
          const std::optional<PartialSum> sum = is_in_loop ? std::nullopt : find_partial_sum(phi.*operand);
          if (sum) state_->partial_sums[phi.result] = *sum;
        }
        return true;
      }
    }
    return (!is_in_loop && state_->signature.empty() && add_outside_access(node)) || add_to_copy(node);
  }

  bool add_outside_access(const Node& node) {
    if (!node.is_memory_access() || !invariants_.get_number(node.get_address()) ||
        !invariants_.get_number(node.condition) || (node.kind != Node::Kind::load && !add_reduction(node)))
      return false;
    if (!outside_accesses_.insert(&node).second) return true;
    for (const ValueId result : node.results) invariants_.add_invariant(result);
    accesses_.add_outside_loop(node);
    return true;
  }

  bool add_reduction(const Node& node) {
    if (node.memory.atomic != AtomicOperator::add || node.inputs.size() != 2) return false;
    const std::optional<PartialSum> sum = find_partial_sum(node.inputs[1]);
    const auto has_other_type = [&](const auto& addend) {
      return addend.first.empty() == node.type.is_float();
    };
    if (!sum || !sum->copy_count.equals(state_->trip_count) ||
        std::ranges::any_of(sum->addends, has_other_type))
      return false;
    state_->reductions[&node] = sum->addends;
    return true;
  }

  std::optional<PartialSum> find_partial_sum(ValueId id) const {
    if (values_.is_false(id)) return PartialSum{};
    const auto sum = state_->partial_sums.find(id);
    return sum != state_->partial_sums.end() ? std::optional(sum->second) : std::nullopt;
  }

  PhiSums find_entry_sums(const Node& loop) const {
    PhiSums sums(loop.phis.size());
    for (size_t i = 0; i < sums.size(); ++i) {
      const std::optional<PartialSum> sum = find_partial_sum(loop.phis[i].first);
      if (sum && sum->copy_count.equals(state_->finished_count)) sums[i] = sum->addends;
    }
    return sums;
  }

  void add_exit_sums(const Node& loop, const PhiSums& sums) {
    for (size_t i = 0; i < sums.size(); ++i) {
      for (const Phi& exit : loop.exits) {
        if (sums[i] && exit.first == loop.phis[i].second)
          state_->partial_sums[exit.result] = {*sums[i], state_->finished_count};
      }
    }
  }

  bool add_to_copy(const Node& node) {
    IndexNumbering::Signature& signature = state_->signature;
    if (signature.empty()) {
      numbering_.scope = {multiply_polynomials(thread_.get_total(), state_->finished_count), {}};
      for (const Node* access : outside_accesses_) {
        for (const ValueId result : access->results) numbering_.add_invariant(result);
      }
    }
    // An earlier iteration may have decided these branches.
    const std::span<const Node> nodes(&node, 1);
    for_each_node(nodes, [&](const Node& nested) { bind_phis(nested.phis, PhiValues(nested.phis.size())); });
    const std::optional<IndexNumbering::Signature> numbers = numbering_.get_signature(nodes);
    if (!numbers) return false;
    signature.insert(signature.end(), numbers->begin(), numbers->end());
    if (!body_) {
      accesses_.add_body(nodes, numbering_, [&](const Polynomial& base) { return is_invariant(base); });
      return true;
    }
    return signature.size() < body_->size() || finish_copy();
  }

  bool finish_copy() {
    for (auto& [index, sum] : open_sums_) sum.finish_copy(numbering_);
    state_->finished_count = state_->finished_count + Polynomial{.constant = 1};
    return std::exchange(state_->signature, {}) == body_;
  }

  /// No copy may span a loop's back edge, after which its value IDs stand for other values.
  bool require_complete_copy() {
    if (state_->signature.empty()) return true;
    if (!body_) body_ = state_->signature;
    return finish_copy();
  }

  /// A value is kept only if it means the same in every iteration: a load's result, for one, does not.
  PhiValues evaluate_phis(const std::vector<Phi>& phis, ValueId Phi::* operand) {
    const auto is_stable = [&](ValueId atom) {
      return atom == kNoValue || atom >= TripCountCase::kRounds || atom == thread_.position[0] ||
             atom == thread_.ntid[0] || atom == thread_.nctaid[0] || invariants_.get_number(atom);
    };
    const auto is_stable_term = [&](const Term& term) { return std::ranges::all_of(term.atoms, is_stable); };
    PhiValues results(phis.size());
    for (size_t i = 0; i < phis.size(); ++i) {
      // The polynomial of an induction variable already has the loop's counter.
      if (phis[i].*operand == kNoValue || !values_.is_atom(phis[i].result)) continue;
      Polynomial value = state_->model.evaluate(phis[i].*operand);
      if (std::ranges::all_of(value.terms, is_stable_term)) results[i] = std::move(value);
    }
    return results;
  }

  void bind_phis(const std::vector<Phi>& phis, const PhiValues& phi_values) {
    for (size_t i = 0; i < phis.size(); ++i) state_->model.bind(phis[i].result, phi_values[i]);
  }

  /// Returns whether another iteration follows. Empty if that is unknown or the body differs.
  std::optional<bool> run_iteration(const Node& loop, const PhiValues& phi_values, PhiSums& sums) {
    bind_phis(loop.phis, phi_values);
    for (size_t i = 0; i < sums.size(); ++i) {
      if (sums[i]) open_sums_.try_emplace(i, values_, loop.phis[i], *sums[i]);
    }
    const bool has_same_body = run_region(loop.body, true) && require_complete_copy();
    for (const auto& [index, sum] : std::exchange(open_sums_, {})) sums[index] = sum.get_addends();
    return has_same_body ? state_->model.decide(loop.condition) : std::nullopt;
  }

  bool run_loop(const Node& loop) {
    if (!state_->signature.empty()) return false;
    const State entry = *state_;
    if (run_short_loop(loop)) return true;
    state_ = entry;
    return run_by_induction(loop);
  }

  bool run_short_loop(const Node& loop) {
    PhiSums sums = find_entry_sums(loop);
    for (int64_t iteration = 0; iteration < unroll_factor_; ++iteration) {
      const std::optional<bool> continues =
          run_iteration(loop, evaluate_phis(loop.phis, iteration == 0 ? &Phi::first : &Phi::second), sums);
      if (!continues) return false;
      if (*continues) continue;
      bind_phis(loop.exits, evaluate_phis(loop.exits, &Phi::first));
      add_exit_sums(loop, sums);
      return true;
    }
    return false;
  }

  /// The value of each phi in iteration kIteration, if it advances as it does in the first one.
  std::optional<PhiValues> guess_induction_variables(const Node& loop) {
    const State entry = *state_;
    PhiValues guesses = evaluate_phis(loop.phis, &Phi::first);
    state_->model.assume_rounds(Polynomial::atom(TripCountCase::kSurplus) + Polynomial{.constant = 1});
    if (PhiSums no_sums; run_iteration(loop, guesses, no_sums) != true) return std::nullopt;
    const PhiValues next = evaluate_phis(loop.phis, &Phi::second);
    state_ = entry;
    for (size_t i = 0; i < guesses.size(); ++i) {
      const std::optional<Polynomial> advance =
          guesses[i] && next[i]
              ? multiply_polynomials(*next[i] - *guesses[i], Polynomial::atom(TripCountCase::kIteration))
              : std::nullopt;
      guesses[i] = advance.transform([&](const Polynomial& sum) { return *guesses[i] + sum; });
    }
    return guesses;
  }

  static PhiValues substitute_iteration(PhiValues phi_values, const Polynomial& iteration) {
    for (std::optional<Polynomial>& value : phi_values) {
      if (!value) continue;
      value = substitute_atoms(*value, [&](ValueId atom) {
        return atom == TripCountCase::kIteration ? iteration : Polynomial::atom(atom);
      });
    }
    return phi_values;
  }

  /// Shows that the loop runs as many times as the remaining copies fill it with `unroll_factor_` each.
  bool run_by_induction(const Node& loop) {
    const Polynomial rounds = Polynomial::atom(TripCountCase::kRounds);
    const Polynomial iteration = Polynomial::atom(TripCountCase::kIteration);
    const Polynomial one{.constant = 1};
    const State entry = *state_;
    const Polynomial remaining = entry.trip_count - entry.finished_count;
    if (remaining.terms != (rounds * unroll_factor_).terms || remaining.constant < unroll_factor_)
      return false;
    // The last iteration is rounds + last_offset.
    const Polynomial last_offset{.constant = remaining.constant / unroll_factor_ - 1};
    const std::optional<PhiValues> guesses = guess_induction_variables(loop);
    if (!guesses) return false;

    PhiSums sums = find_entry_sums(loop);
    for (const bool is_last : {false, true}) {
      state_ = entry;
      const Polynomial later_count = is_last ? Polynomial{} : Polynomial::atom(TripCountCase::kSurplus) + one;
      state_->model.assume_rounds(iteration + later_count - last_offset);
      state_->finished_count = entry.finished_count + iteration * unroll_factor_;
      if (run_iteration(loop, *guesses, sums) != !is_last ||
          !state_->finished_count.equals(entry.finished_count + (iteration + one) * unroll_factor_))
        return false;
      if (is_last) break;
      const PhiValues next = evaluate_phis(loop.phis, &Phi::second);
      const PhiValues expected = substitute_iteration(*guesses, iteration + one);
      for (size_t i = 0; i < next.size(); ++i) {
        if ((*guesses)[i] && !(next[i] && expected[i] && next[i]->equals(*expected[i]))) return false;
      }
    }
    const PhiValues exits =
        substitute_iteration(evaluate_phis(loop.exits, &Phi::first), rounds + last_offset);
    state_ = entry;
    state_->finished_count = entry.finished_count + (rounds + last_offset + one) * unroll_factor_;
    bind_phis(loop.exits, exits);
    add_exit_sums(loop, sums);
    return true;
  }

  const SymbolicThread& thread_;
  const ValueTable& values_;
  const GuardedRange& range_;
  int64_t unroll_factor_;
  IndexNumbering invariants_;  ///< never inside the loop, and independent of the case
  IndexNumbering numbering_;
  IterationAccesses accesses_;
  std::set<const Node*> outside_accesses_;
  std::map<size_t, UnrolledSum> open_sums_;  ///< of the iteration in progress, by the index of the phi
  std::optional<Reductions> reductions_;
  std::optional<IndexNumbering::Signature> body_;
  std::optional<State> state_;
};

}  // namespace

std::optional<GridStrideLimits> find_counted_stride_loop(const SymbolicThread& thread) {
  const std::optional<GuardedRange> range =
      divides_by_total(thread) ? find_guarded_range(thread) : std::nullopt;
  if (!range) return std::nullopt;
  int64_t unroll_factor = 1;
  while (!CountedLoopProof(thread, *range, unroll_factor).prove()) {
    unroll_factor *= 2;
    if (unroll_factor > kMaxUnrollFactor) return std::nullopt;
  }
  const Interval start = thread.program.values.compute_range(range->start, range->bits);
  const Interval end = thread.program.values.compute_range(range->end, range->bits);
  const Wide max_threads = (INT32_MAX - TripCountCase::kMargin - start.hull(end).high) / 2;
  if (start.hull(end).low < 0 || max_threads <= 0) return GridStrideLimits{};
  return GridStrideLimits{static_cast<uint64_t>(std::max<Wide>(end.high - start.low, 1)),
                          static_cast<uint64_t>(max_threads)};
}

}  // namespace gridfit::compiler
