#include "compiler/coarsen/coarsener.hpp"

#include <algorithm>

#include "compiler/ir/build_predicates.hpp"

namespace gridfit::compiler {
namespace {

/// A masked arm with more instructions than this is skipped when every mask is false.
constexpr size_t kMaxUnskippedArmSize = 8;

/// Nested loops are evaluated several times each, so the work needs a bound of its own.
constexpr size_t kMaxStepCount = 1'000'000;

}  // namespace

size_t estimate_instruction_count(const std::vector<Step>& steps) {
  size_t total = 0;
  for (const Step& step : steps) {
    const bool is_free = step.kind != Step::Kind::operation || step.operation.kind == Operation::Kind::move;
    total += (is_free ? 0 : 1) + (step.kind == Step::Kind::loop ? kLoopWeight : 0);
    total += estimate_instruction_count(step.body) + estimate_instruction_count(step.otherwise);
  }
  return total;
}

ThreadCoarsener::ThreadCoarsener(const StructuredKernel& kernel, const Preconditions& preconditions,
                                 const CoarsenOptions& options, std::vector<LogicalThread> threads,
                                 Program& program)
    : kernel_(kernel),
      preconditions_(preconditions),
      options_(options),
      threads_(std::move(threads)),
      program_(program),
      values_(program.values),
      region_(&program.nodes),
      registers_(threads_.size() * kernel.register_bits.size()),
      masks_(threads_.size(), values_.boolean(true)) {
  declare_shared_arrays();
}

std::optional<MemoryPartition> ThreadCoarsener::run(const StructuredKernel& kernel,
                                                    const Preconditions& preconditions,
                                                    const CoarsenOptions& options,
                                                    std::vector<LogicalThread> threads, Program& program) {
  PerThread exists;
  std::ranges::transform(threads, std::back_inserter(exists), &LogicalThread::exists);
  ThreadCoarsener coarsener(kernel, preconditions, options, std::move(threads), program);
  coarsener.coarsen_branch(exists, {}, kernel.steps);
  return coarsener.next_partition_;
}

void ThreadCoarsener::run(const std::vector<Step>& steps) {
  if (Clock::now() > options_.deadline) fail<TimeoutError>("compilation passed its deadline");
  for (size_t i = 0; i < steps.size() && !next_partition_; ++i) {
    const Step& step = steps[i];
    step_count_ += threads_.size();
    if (step_count_ > kMaxStepCount) fail<Unsupported>("is too large to analyse");
    if (step.kind == Step::Kind::branch) {
      coarsen_branch(read_predicates(step.condition), step, step.body);
    } else if (step.kind == Step::Kind::loop) {
      coarsen_loop(step);
    } else if (step.kind == Step::Kind::back_edge) {
      auto& [carried, states] = back_edges_.at(step.condition);
      states.push_back(save_registers(*carried));
    } else if (step.operation.uses_carry) {
      // There is one carry flag, so each logical thread finishes its chain before the next begins.
      const size_t first = i;
      while (i + 1 < steps.size() && steps[i + 1].operation.uses_carry) ++i;
      for (size_t thread = 0; thread < threads_.size(); ++thread) {
        for (size_t link = first; link <= i; ++link) compute_results(steps[link].operation, thread);
      }
    } else {
      coarsen_operation(step.operation);
    }
    restore_registers(step.dead_registers, State(threads_.size() * step.dead_registers.size(), kNoValue));
  }
}

void ThreadCoarsener::coarsen_branch(PerThread conditions, const Step& step, const std::vector<Step>& body) {
  for (ValueId& condition : conditions) condition = simplify_predicate(condition);
  const auto taken = [&] { run(body); };
  if (try_split_branch(conditions, step, body)) return;
  if (const ValueId shared = find_common_value(conditions); shared != kNoValue) {
    build_branch(shared, step.live_out_registers, taken, [&] { run(step.otherwise); });
  } else if (can_use_scalar_fallback(conditions) &&
             estimate_instruction_count(body) + estimate_instruction_count(step.otherwise) > 0) {
    // Speculate that every logical thread takes the arm with more instructions. If `conditions` differ
    // between threads, jump to the scalar fallback.
    const bool expects_taken = estimate_instruction_count(body) >= estimate_instruction_count(step.otherwise);
    for (ValueId& condition : conditions)
      condition = expects_taken ? condition : logical_not(values_, condition);
    build_branch(
        all_of(values_, conditions), step.live_out_registers,
        [&] { run(expects_taken ? body : step.otherwise); },
        [&] {
          append_node({.kind = Node::Kind::exit,
                       .condition = any_of(values_, conditions),
                       .text = format_text("bra {}", kScalarFallbackLabel)});
          program_.has_scalar_fallback = true;
          run(expects_taken ? step.otherwise : body);
        });
  } else {
    build_masked_branch(conditions, step, body);
  }
}

bool ThreadCoarsener::can_use_scalar_fallback(const PerThread& conditions) {
  // A condition that depends on no load diverges only at the grid's boundary, so the fallback is rare.
  const auto is_boundary_test = [&](ValueId condition) { return !values_[condition].from_memory; };
  const auto is_always_active = [&](ValueId mask) { return values_.is_true(mask); };
  // The fallback has barriers, so the whole block must jump.
  const auto is_uniform = [&](ValueId id) {
    return proven_uniformity_.get_uniformity(id) == Uniformity::block;
  };
  if (kernel_.is_cooperative &&
      !(std::ranges::all_of(conditions, is_uniform) && std::ranges::all_of(known_literals_, is_uniform)))
    return false;
  return options_.allow_scalar_fallback && !has_written_ && back_edges_.empty() &&
         std::ranges::all_of(masks_, is_always_active) && std::ranges::all_of(conditions, is_boundary_test);
}

void ThreadCoarsener::build_masked_branch(const PerThread& conditions, const Step& step,
                                          const std::vector<Step>& body, bool runs_body_last) {
  PerThread opposite;
  for (const ValueId condition : conditions) opposite.push_back(logical_not(values_, condition));
  State merged;
  if (!runs_body_last) merged = build_masked_arm(conditions, body, step.live_out_registers);
  const State otherwise = build_masked_arm(opposite, step.otherwise, step.live_out_registers);
  if (runs_body_last) merged = build_masked_arm(conditions, body, step.live_out_registers);
  for (size_t i = 0; i < merged.size(); ++i) {
    if (merged[i] != otherwise[i] &&
        kernel_.register_bits[step.live_out_registers[i % step.live_out_registers.size()]] == kCarryBits) {
      fail<Unsupported>("keeps the carry flag across a branch");
    }
    merged[i] = select(values_, conditions[i / step.live_out_registers.size()], merged[i], otherwise[i]);
  }
  restore_registers(step.live_out_registers, merged);
}

ThreadCoarsener::State ThreadCoarsener::build_masked_arm(const PerThread& conditions,
                                                         const std::vector<Step>& steps,
                                                         const std::vector<Register>& changed) {
  State before = save_registers(changed);
  if (steps.empty()) return before;
  const PerThread outer = masks_;
  for (size_t thread = 0; thread < masks_.size(); ++thread)
    masks_[thread] = all_of(values_, {outer[thread], conditions[thread]});
  ValueId is_active = simplify_predicate(any_of(values_, masks_));
  const Uniformity group = get_required_uniformity(steps);
  const bool enters_together = is_divergent(is_active, group);
  // An arm with a loop is always skipped, because the exit condition is undefined for inactive threads.
  const bool is_skipped =
      estimate_instruction_count(steps) > kMaxUnskippedArmSize || values_.is_false(is_active);
  if (enters_together && is_skipped) is_active = append_vote(group, is_active);
  const bool was_idle = std::exchange(may_be_idle_, is_skipped ? enters_together : may_be_idle_);
  build_branch(is_skipped ? is_active : values_.boolean(true), changed, [&] { run(steps); }, {});
  may_be_idle_ = was_idle;
  masks_ = outer;
  State after = save_registers(changed);
  restore_registers(changed, before);
  return after;
}

void ThreadCoarsener::build_branch(ValueId condition, const std::vector<Register>& changed,
                                   const Action& body, const Action& otherwise) {
  if (values_.is_constant(condition)) {
    const Action& side = values_.is_true(condition) ? body : otherwise;
    if (side) side();
    return;
  }
  Node node{.kind = Node::Kind::branch, .condition = condition};
  const ValueId first_inside = values_.get_next_id();
  const State before = save_registers(changed);
  const bool had_written = has_written_;
  const bool had_skipped = has_skipped_barrier_;
  run_in_region(node.body, condition, body);
  State merged = save_registers(changed);
  restore_registers(changed, before);
  const bool body_wrote = std::exchange(has_written_, had_written);
  const bool body_skipped = std::exchange(has_skipped_barrier_, had_skipped);
  if (otherwise) run_in_region(node.otherwise, logical_not(values_, condition), otherwise);
  has_written_ |= body_wrote;
  has_skipped_barrier_ |= body_skipped;

  const State not_taken = save_registers(changed);
  std::map<std::pair<ValueId, ValueId>, ValueId> known_phis;
  for (size_t i = 0; i < merged.size(); ++i) {
    if (merged[i] == not_taken[i]) continue;
    const ValueId second = otherwise ? not_taken[i] : kNoValue;
    const auto [entry, is_new] = known_phis.try_emplace({merged[i], second});
    if (is_new) entry->second = merge_values(node, first_inside, merged[i], second);
    merged[i] = entry->second;
  }
  restore_registers(changed, merged);
  if (node.body.empty()) {
    node.condition = logical_not(values_, condition);
    std::swap(node.body, node.otherwise);
    for (Phi& phi : node.phis) std::swap(phi.first, phi.second);
  }
  if (!node.body.empty() || !node.phis.empty()) append_node(std::move(node));
}

ValueId ThreadCoarsener::merge_values(Node& branch, ValueId first_inside, ValueId taken, ValueId not_taken) {
  const unsigned bits = values_[taken != kNoValue ? taken : not_taken].bits;
  if (bits == kCarryBits) fail<Unsupported>("keeps the carry flag across a branch");
  // A select would move an arm's computation out of the arm, so it is used only if there is none.
  const auto is_free = [&](ValueId id) {
    return id < first_inside || values_.is_constant(id) ||
           (bits == 1 && values_[id].latest_dependency < first_inside);
  };
  if (is_free(taken) && is_free(not_taken)) return select(values_, branch.condition, taken, not_taken);
  const ValueId result = values_.create_phi_result({taken, not_taken});
  if (values_[branch.condition].from_memory) values_.mark_from_memory(result);
  branch.phis.push_back({result, taken, not_taken});
  return result;
}

void ThreadCoarsener::run_in_region(Region& region, ValueId known, const Action& action) {
  Region* const outer_region = std::exchange(region_, &region);
  std::vector<ValueId> added_literals;
  for (const ValueId literal : get_literals(values_, known)) {
    if (known_literals_.insert(literal).second) added_literals.push_back(literal);
  }
  action();
  for (const ValueId literal : added_literals) known_literals_.erase(literal);
  region_ = outer_region;
}

ValueId ThreadCoarsener::simplify_predicate(ValueId predicate) {
  std::vector<ValueId> remaining;
  for (ValueId literal : get_literals(values_, predicate)) {
    if (known_literals_.contains(literal)) continue;
    const Value& value = values_[literal];
    if (value.op == Op::negation) {
      literal = logical_not(values_, simplify_predicate(value.arguments[0]));
    } else if (known_literals_.contains(logical_not(values_, literal))) {
      return values_.boolean(false);
    }
    remaining.push_back(literal);
  }
  return all_of(values_, remaining);
}

ValueId ThreadCoarsener::find_common_value(const PerThread& per_thread) const {
  ValueId shared = kNoValue;
  for (size_t thread = 0; thread < per_thread.size(); ++thread) {
    if (!is_running(thread)) continue;
    if (shared != kNoValue && shared != per_thread[thread]) return kNoValue;
    shared = per_thread[thread];
  }
  return shared;
}

void ThreadCoarsener::append_node(Node node) {
  if (node.kind != Node::Kind::loop && values_.is_false(node.condition)) return;
  node.first_value_after = values_.get_next_id();
  region_->push_back(std::move(node));
}

ThreadCoarsener::State ThreadCoarsener::save_registers(const std::vector<Register>& registers) {
  State state;
  state.reserve(threads_.size() * registers.size());
  for (size_t thread = 0; thread < threads_.size(); ++thread) {
    for (const Register reg : registers) state.push_back(get_register_value(thread, reg));
  }
  return state;
}

void ThreadCoarsener::restore_registers(const std::vector<Register>& registers, const State& state) {
  auto value = state.begin();
  for (size_t thread = 0; thread < threads_.size(); ++thread) {
    for (const Register reg : registers) get_register_value(thread, reg) = *value++;
  }
}

ThreadCoarsener::PerThread ThreadCoarsener::read_predicates(Register reg) {
  PerThread result;
  for (size_t thread = 0; thread < threads_.size(); ++thread)
    result.push_back(read_source({.bits = 1, .reg = reg}, thread));
  return result;
}

}  // namespace gridfit::compiler
