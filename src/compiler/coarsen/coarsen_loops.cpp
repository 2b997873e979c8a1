// A loop is evaluated under optimistic hypotheses: that logical threads have equal values, and that registers
// advance by invariant steps. The hypotheses that its body refutes are dropped, and it is evaluated again,
// until the rest hold by induction.
#include <algorithm>

#include "compiler/coarsen/coarsener.hpp"
#include "compiler/coarsen/trip_count.hpp"
#include "compiler/ir/build_arithmetic.hpp"
#include "compiler/ir/build_predicates.hpp"

namespace gridfit::compiler {
namespace {

/// With an unroll factor of n, loops of up to this many times n trips are fully unrolled.
constexpr unsigned kFullUnrollFactor = 3;

/// A tree or a scan over a block has at most this many levels.
constexpr unsigned kMaxTreeLevels = 11;

}  // namespace

class ThreadCoarsener::LoopBuilder {
 public:
  LoopBuilder(ThreadCoarsener& outer, const Step& step, unsigned copies)
      : coarsener_(outer),
        values_(outer.values_),
        step_(step),
        copy_count_(copies),
        entry_(outer.save_registers(step.live_out_registers)),
        initial_(outer.save_registers(step.loop_carried_registers)),
        hypotheses_(initial_.size()),
        active_groups_(outer.threads_.size()) {
    std::map<std::pair<size_t, ValueId>, size_t> first_equal;
    for (size_t i = 0; i < initial_.size(); ++i) {
      if (get_slot_bits(i) == kCarryBits) fail<Unsupported>("keeps the carry flag across a loop");
      if (initial_[i] == kNoValue) initial_[i] = values_.constant(get_slot_bits(i), 0);
      hypotheses_[i].group =
          first_equal.try_emplace({i % step.loop_carried_registers.size(), initial_[i]}, i).first->second;
    }
  }

  /// Evaluates the body until it refutes no remaining hypothesis.
  void solve() {
    evaluate();
    if (infer_induction_steps()) evaluate();
    while (invalidate_induction_steps() || bound_trip_count() || split_groups() || enable_masks()) evaluate();
  }

  const std::optional<TripCount>& get_trip_count() const { return trip_count_; }
  void discard() { coarsener_.restore_registers(step_.live_out_registers, entry_); }

  void commit() {
    for (size_t i = 0; i < hypotheses_.size(); ++i) {
      if (values_[current_[i]].op != Op::node_result || current_[i] <= node_.counter || has_phi(current_[i]))
        continue;
      const std::optional<Polynomial>& step = hypotheses_[i].step;
      const ValueId next =
          step ? add(values_, current_[i], build_polynomial(values_, *step, get_slot_bits(i))) : next_[i];
      node_.phis.push_back({current_[i], get_initial_value(i), next});
    }
    node_.phis.push_back({node_.counter, values_.constant(64, 0), add_constant(values_, node_.counter, 1)});
    PerThread is_active;
    for (size_t thread = 0; thread < continue_conditions_.size(); ++thread) {
      if (is_masked_ && !has_phi(active_[thread]))
        node_.phis.push_back({active_[thread], values_.boolean(true), continue_conditions_[thread]});
      is_active.push_back(all_of(values_, {coarsener_.masks_[thread], continue_conditions_[thread]}));
    }
    node_.condition = is_masked_ ? coarsener_.simplify_predicate(any_of(values_, is_active))
                                 : coarsener_.find_common_value(continue_conditions_);
    node_.no_unroll = step_.no_unroll || copy_count_ > 1;
    add_exits();
    coarsener_.append_node(std::move(node_));
  }

  /// Runs the body `count` times, with no test in between.
  static void run_body(ThreadCoarsener& outer, const Step& step, Wide count) {
    auto& edges = outer.back_edges_[step.condition] = {&step.loop_carried_registers, {}};
    const State entry = outer.save_registers(step.live_out_registers);
    for (Wide i = 0; i < count; ++i) {
      const State carried = outer.save_registers(step.loop_carried_registers);
      outer.restore_registers(step.live_out_registers, entry);
      outer.restore_registers(step.loop_carried_registers, carried);
      edges.second.clear();
      outer.run(step.body);
    }
  }

 private:
  struct InductionHypothesis {
    size_t group = 0;  ///< the first slot of this register that always equals this slot
    std::optional<Polynomial> step;
  };

  unsigned get_slot_bits(size_t slot) const {
    return coarsener_.kernel_
        .register_bits[step_.loop_carried_registers[slot % step_.loop_carried_registers.size()]];
  }

  bool has_phi(ValueId result) const { return std::ranges::contains(node_.phis, result, &Phi::result); }

  /// A register may be another's phi plus a constant; then the phi starts at the other's first value.
  ValueId get_initial_value(size_t slot) const { return starts_.at(current_[slot]); }

  ValueId build_induction_variable(size_t slot, const Polynomial& step) {
    const Value& start = values_[initial_[slot]];
    if (step.is_constant() && step.constant == 0) return initial_[slot];
    const std::optional<Polynomial> advance = multiply_polynomials(step, Polynomial::atom(node_.counter));
    const Interval range =
        start.range + values_.compute_range(step, start.bits) * values_[node_.counter].range;
    // Every phi of a loop is available wherever its counter is.
    Value phi{.op = Op::node_result,
              .bits = start.bits,
              .latest_dependency = node_.counter,
              .from_memory = start.from_memory,
              .varies = start.varies};
    return advance ? values_.intern_sum(start.polynomial + *advance, range, std::move(phi))
                   : values_.intern_atom(std::move(phi));
  }

  ValueId create_opaque_phi(unsigned width) {
    return values_.intern_atom({.op = Op::node_result,
                                .bits = width,
                                .latest_dependency = node_.counter,
                                .from_memory = true,
                                .varies = true});
  }

  void evaluate() {
    discard();
    node_ = {.kind = Node::Kind::loop};
    node_.counter = values_.create_node_result(
        64, Interval{0, trip_count_ ? std::max<Wide>(trip_count_->maximum - 1, 1) : INT64_MAX});
    values_.mark_predictable(node_.counter);
    current_.clear();
    starts_.clear();
    std::map<size_t, ValueId> group_phis;
    for (size_t i = 0; i < hypotheses_.size(); ++i) {
      ValueId& shared = group_phis[hypotheses_[i].group];
      if (!hypotheses_[i].step && shared == kNoValue) shared = create_opaque_phi(get_slot_bits(i));
      current_.push_back(hypotheses_[i].step ? build_induction_variable(i, *hypotheses_[i].step) : shared);
      starts_.try_emplace(current_.back(), initial_[i]);
    }
    coarsener_.restore_registers(step_.loop_carried_registers, current_);

    const PerThread outer_masks = coarsener_.masks_;
    active_.assign(outer_masks.size(), values_.boolean(true));
    for (size_t thread = 0; is_masked_ && thread < active_.size(); ++thread) {
      active_[thread] =
          active_groups_[thread] == thread ? create_opaque_phi(1) : active_[active_groups_[thread]];
      coarsener_.masks_[thread] = all_of(values_, {outer_masks[thread], active_[thread]});
    }
    coarsener_.run_in_region(node_.body, values_.boolean(true),
                             [&] { run_body(coarsener_, step_, copy_count_); });
    coarsener_.masks_ = outer_masks;
    back_edges_ = std::move(coarsener_.back_edges_.extract(step_.condition).mapped().second);
    next_ = coarsener_.save_registers(step_.loop_carried_registers);
    continue_conditions_ = coarsener_.read_predicates(step_.condition);
    for (size_t thread = 0; thread < continue_conditions_.size(); ++thread)
      continue_conditions_[thread] = all_of(values_, {active_[thread], continue_conditions_[thread]});
  }

  /// What every back edge adds to a register, if that is the same in every iteration.
  std::optional<Polynomial> get_observed_step(size_t slot) const {
    std::optional<Polynomial> step;
    for (const State& state : back_edges_) {
      if (state[slot] == kNoValue || (get_slot_bits(slot) == 1 && state[slot] != current_[slot]))
        return std::nullopt;
      Polynomial change = (values_[state[slot]].polynomial - values_[current_[slot]].polynomial)
                              .reduce_to_width(get_slot_bits(slot));
      if (values_.get_latest_dependency(change.terms) >= node_.counter || (step && !step->equals(change)))
        return std::nullopt;
      change.wrapped = false;
      step = std::move(change);
    }
    return step;
  }

  bool infer_induction_steps() {
    for (size_t i = 0; i < hypotheses_.size(); ++i) hypotheses_[i].step = get_observed_step(i);
    return std::ranges::any_of(
        hypotheses_, [](const InductionHypothesis& hypothesis) { return hypothesis.step.has_value(); });
  }

  bool invalidate_induction_steps() {
    bool changed = false;
    for (size_t i = 0; i < hypotheses_.size() && !back_edges_.empty(); ++i) {
      std::optional<Polynomial>& hypothesis = hypotheses_[i].step;
      const std::optional<Polynomial> step = hypothesis ? get_observed_step(i) : std::nullopt;
      if (!hypothesis || (step && step->equals(*hypothesis))) continue;
      hypothesis.reset();
      changed = true;
    }
    if (changed) trip_count_.reset();
    return changed;
  }

  bool bound_trip_count() {
    if (trip_count_) return false;
    std::optional<TripCount> all;
    for (size_t thread = 0; thread < continue_conditions_.size(); ++thread) {
      if (!coarsener_.is_running(thread)) continue;
      const std::optional<TripCount> own =
          compute_trip_count(values_, continue_conditions_[thread], node_.counter);
      if (!own) return false;
      all = !all ? *own
                 : TripCount{std::min(all->minimum, own->minimum), std::max(all->maximum, own->maximum),
                             std::min(all->multiple_of, own->multiple_of)};
    }
    trip_count_ = all;
    return trip_count_.has_value();
  }

  bool split_groups() {
    bool changed = false;
    const auto regroup = [&](size_t& group, ValueId next, size_t self, auto& first_equal) {
      const size_t first = first_equal.try_emplace({group, next}, self).first->second;
      changed |= std::exchange(group, first) != first;
    };
    std::map<std::pair<size_t, ValueId>, size_t> first_equal;
    for (size_t i = 0; i < hypotheses_.size(); ++i) {
      if (!hypotheses_[i].step) regroup(hypotheses_[i].group, next_[i], i, first_equal);
    }
    first_equal.clear();
    for (size_t thread = 0; is_masked_ && thread < continue_conditions_.size(); ++thread)
      regroup(active_groups_[thread], continue_conditions_[thread], thread, first_equal);
    return changed;
  }

  bool enable_masks() {
    return !is_masked_ && (is_masked_ = coarsener_.find_common_value(continue_conditions_) == kNoValue);
  }

  /// Under masks, a finished logical thread keeps running, so its last results must be preserved.
  void add_exits() {
    State state = coarsener_.save_registers(step_.live_out_registers);
    std::map<std::pair<ValueId, ValueId>, ValueId> known;
    for (size_t i = 0; i < state.size(); ++i) {
      if (state[i] == kNoValue || values_[state[i]].latest_dependency < node_.counter) continue;
      const ValueId active = active_[i / step_.live_out_registers.size()];
      ValueId& result = known[{state[i], active}];
      if (result == kNoValue) {
        ValueId last = state[i];
        if (is_masked_) {
          const ValueId preserved = create_opaque_phi(values_[last].bits);
          last = select(values_, active, last, preserved);
          node_.phis.push_back({preserved, kNoValue, last});
        }
        result = values_.create_phi_result({last});
        node_.exits.push_back({result, last});
      }
      state[i] = result;
    }
    coarsener_.restore_registers(step_.live_out_registers, state);
  }

  ThreadCoarsener& coarsener_;
  ValueTable& values_;
  const Step& step_;
  unsigned copy_count_;
  State entry_;
  State initial_;

  std::vector<InductionHypothesis> hypotheses_;
  std::vector<size_t> active_groups_;
  std::optional<TripCount> trip_count_;
  bool is_masked_ = false;

  // The latest evaluation.
  Node node_;
  State current_, next_;
  std::map<ValueId, ValueId> starts_;
  std::vector<State> back_edges_;
  PerThread active_, continue_conditions_;
};

void ThreadCoarsener::coarsen_loop(const Step& step) {
  if (!may_be_idle_ || get_required_uniformity(step.body) != Uniformity::thread) return build_loop(step);
  // The exit condition is undefined for inactive threads.
  may_be_idle_ = false;
  build_branch(simplify_predicate(any_of(values_, masks_)), step.live_out_registers,
               [&] { build_loop(step); }, {});
  may_be_idle_ = true;
}

/// Fully unrolls a short loop whose condition is constant in each iteration, as with `d /= 2`.
bool ThreadCoarsener::try_constant_unroll(const Step& step) {
  const State entry = save_registers(step.live_out_registers);
  const size_t node_count = region_->size();
  ValueId repeats = values_.boolean(true);
  for (unsigned level = 0; level < kMaxTreeLevels && values_.is_true(repeats); ++level) {
    const State carried = save_registers(step.loop_carried_registers);
    restore_registers(step.live_out_registers, entry);
    restore_registers(step.loop_carried_registers, carried);
    LoopBuilder::run_body(*this, step, 1);
    repeats = find_common_value(read_predicates(step.condition));
  }
  back_edges_.erase(step.condition);
  if (values_.is_false(repeats)) return true;
  region_->resize(node_count);
  restore_registers(step.live_out_registers, entry);
  return false;
}

void ThreadCoarsener::build_loop(const Step& step) {
  const auto unroll_fully = [&](Wide count) {
    LoopBuilder::run_body(*this, step, count);
    back_edges_.erase(step.condition);
  };
  LoopBuilder rolled(*this, step, 1);
  rolled.solve();
  const TripCount trips = rolled.get_trip_count().value_or(TripCount{});
  if (options_.unroll > 0 && trips.is_exact() && trips.maximum <= Wide{kFullUnrollFactor} * options_.unroll) {
    rolled.discard();
    return unroll_fully(trips.maximum);
  }
  if (kernel_.is_cooperative && options_.unroll > 0 && !rolled.get_trip_count() &&
      estimate_instruction_count(step.body) < kLoopWeight) {
    const State solved = save_registers(step.live_out_registers);
    rolled.discard();
    if (try_constant_unroll(step)) return;
    restore_registers(step.live_out_registers, solved);
  }
  const uint64_t copies =
      trips.is_exact() ? options_.unroll : std::min<uint64_t>(options_.unroll, trips.multiple_of);
  if (copies <= 1 || estimate_instruction_count(step.body) >= kLoopWeight) return rolled.commit();

  rolled.discard();
  const State entry = save_registers(step.live_out_registers);
  unroll_fully(trips.is_exact() ? trips.maximum % copies : 0);
  const State carried = save_registers(step.loop_carried_registers);
  restore_registers(step.live_out_registers, entry);
  restore_registers(step.loop_carried_registers, carried);
  LoopBuilder unrolled(*this, step, static_cast<unsigned>(copies));
  unrolled.solve();
  unrolled.commit();
}

}  // namespace gridfit::compiler
