#include "compiler/frontend/structurizer.hpp"

#include <algorithm>
#include <map>
#include <set>

namespace gridfit::compiler {
namespace {

using RegisterSet = std::set<Register>;

/// Shorter lists of live-out registers cost little, and pruning them would renumber every variant's values.
constexpr size_t kMinPrunedRegisterCount = 96;

void collect_assigned(const std::vector<Step>& steps, RegisterSet& assigned) {
  for (const Step& step : steps) {
    assigned.insert(step.operation.outputs.begin(), step.operation.outputs.end());
    for (const Register reg : step.live_out_registers) {
      if (!std::ranges::binary_search(step.dead_registers, reg)) assigned.insert(reg);
    }
  }
}

/// Turns the registers that are live after a block into those that are live before it.
void propagate_liveness(const std::vector<Step>& steps, RegisterSet& live, bool conditional = false) {
  for (auto step = steps.rbegin(); step != steps.rend(); ++step) {
    propagate_liveness(step->body, live, true);
    propagate_liveness(step->otherwise, live, true);
    for (const Register output : step->operation.outputs) {
      if (!conditional) live.erase(output);
    }
    for (const Source& input : step->operation.inputs) live.insert(input.reg);
    live.insert(step->condition);
  }
  live.erase(kNoRegister);
}

Step make_flag_assignment(Register flag, bool value) {
  const Source constant{.kind = Source::Kind::constant, .bits = 1, .number = value ? 1 : 0};
  return {.operation = {.kind = Operation::Kind::move, .outputs = {flag}, .inputs = {constant}}};
}

class Structurizer {
 public:
  Structurizer(Cfg& cfg, const DominatorTree& dominators, std::vector<std::vector<Step>> code)
      : cfg_(cfg), dominators_(dominators), code_(std::move(code)), placements_(cfg.blocks.size()) {
    find_live_registers();
    for (const BlockId block : dominators.get_reverse_postorder()) place_block(block);
  }

  std::vector<Step> run() {
    std::vector<Step> steps;
    emit_block(0, steps);
    return steps;
  }

 private:
  struct BlockPlacement {
    bool is_on_edge = false;              ///< emitted inside the only branch that leads to it
    Register reached_flag = kNoRegister;  ///< the flag that guards it, unless it always runs
    Register repeat_flag = kNoRegister;   ///< a header's flag for another iteration
    std::vector<BlockId> joins;           ///< emitted after its branch
    std::vector<BlockId> after_loop;      ///< emitted after the loop that it heads
    RegisterSet live;
    std::vector<Register> flags;  ///< those that are cleared or tested next to its code
  };

  /// The blocks at whose entry a register is live. The blocks of a compound step are emitted consecutively.
  struct LiveRange {
    size_t first_index = SIZE_MAX;  ///< in the order of emission
    size_t pending_count = 0;       ///< not yet emitted
  };

  void find_live_registers() {
    for (bool changed = true; changed;) {
      changed = false;
      for (auto block = dominators_.get_reverse_postorder().rbegin();
           block != dominators_.get_reverse_postorder().rend(); ++block) {
        RegisterSet live{cfg_.blocks[*block].condition};
        for (const BlockId next : cfg_.blocks[*block].get_successors()) {
          if (next != kExit) live.insert(placements_[next].live.begin(), placements_[next].live.end());
        }
        propagate_liveness(code_[*block], live);
        changed |= live.size() != placements_[*block].live.size();
        placements_[*block].live = std::move(live);
      }
    }
    for (const BlockPlacement& placement : placements_) {
      for (const Register reg : placement.live) ++live_ranges_[reg].pending_count;
    }
  }

  /// A flag that is cleared in the block `first` and tested at the block `last`.
  Register add_flag(BlockId first, BlockId last) {
    const Register flag = cfg_.add_register(1);
    live_ranges_[flag].pending_count = 2;
    for (const BlockId block : {first, last}) placements_[block].flags.push_back(flag);
    return flag;
  }

  void extend_live_ranges(const BlockPlacement& placement) {
    const auto extend = [&](Register reg) {
      LiveRange& range = live_ranges_.at(reg);
      range.first_index = std::min(range.first_index, emitted_count_);
      --range.pending_count;
    };
    std::ranges::for_each(placement.live, extend);
    std::ranges::for_each(placement.flags, extend);
    ++emitted_count_;
  }

  void place_block(BlockId block) {
    BlockPlacement& placement = placements_[block];
    if (dominators_.is_header(block)) placement.repeat_flag = add_flag(block, block);
    const BlockId ancestor = dominators_.get_immediate_dominator(block);
    if (ancestor == kExit) return;
    BlockId exited_loop = kExit;  // the outermost loop that the path to `block` exits
    for (BlockId loop = dominators_.get_innermost_loop(ancestor);
         loop != kExit && !dominators_.is_in_loop(loop, block);) {
      exited_loop = std::exchange(loop, dominators_.get_outer_loop(loop));
    }
    const auto is_forward = [&](BlockId source) { return !dominators_.dominates(block, source); };
    const bool has_one_entry = std::ranges::count_if(dominators_.get_predecessors(block), is_forward) == 1;
    // The other arm cannot reach such a block. Searching it would take quadratic time in an else-if chain.
    const bool is_arm = has_one_entry && cfg_.blocks[ancestor].condition != kNoRegister;
    if (exited_loop != kExit) {
      placements_[exited_loop].after_loop.push_back(block);
      if (!always_reaches(exited_loop, block, true)) placement.reached_flag = add_flag(exited_loop, block);
    } else if (!is_arm && always_reaches(ancestor, block, false)) {
      placements_[ancestor].joins.push_back(block);
    } else if (has_one_entry) {
      placement.is_on_edge = true;
    } else {
      placements_[ancestor].joins.push_back(block);
      placement.reached_flag = add_flag(ancestor, block);
    }
  }

  /// Whether every path from `start` reaches `target` before it leaves the blocks that `start` dominates.
  bool always_reaches(BlockId start, BlockId target, bool may_return_to_start) const {
    std::vector<BlockId> pending = cfg_.blocks[start].get_successors();
    std::set<BlockId> visited{target};
    if (may_return_to_start) visited.insert(start);
    while (!pending.empty()) {
      const BlockId block = pending.back();
      pending.pop_back();
      if (!visited.insert(block).second) continue;
      if (block == kExit || block == start || !dominators_.dominates(start, block)) return false;
      // Only the back edge of a loop that excludes `target` leads from a later block to it. Stopping here
      // keeps a sequence of branches linear.
      const BlockId loop = dominators_.get_innermost_loop(block);
      if (dominators_.get_rank(block) > dominators_.get_rank(target) && dominators_.is_in_loop(loop, target))
        return false;
      for (const BlockId next : cfg_.blocks[block].get_successors()) pending.push_back(next);
    }
    return true;
  }

  /// The step holds the blocks that were emitted from `first_index` on.
  Step make_compound_step(Step::Kind kind, Register condition, size_t first_index, std::vector<Step> body,
                          std::vector<Step> otherwise = {}) const {
    Step step{
        .kind = kind, .condition = condition, .body = std::move(body), .otherwise = std::move(otherwise)};
    RegisterSet assigned;
    collect_assigned(step.body, assigned);
    collect_assigned(step.otherwise, assigned);
    std::ranges::copy_if(assigned, std::back_inserter(step.live_out_registers),
                         [&](Register reg) { return live_ranges_.contains(reg); });
    if (step.live_out_registers.size() < kMinPrunedRegisterCount) return step;
    std::ranges::copy_if(step.live_out_registers, std::back_inserter(step.dead_registers), [&](Register reg) {
      const LiveRange& range = live_ranges_.at(reg);
      return range.first_index >= first_index && range.pending_count == 0;
    });
    return step;
  }

  void emit_block(BlockId block, std::vector<Step>& out) {
    const BlockPlacement& placement = placements_[block];
    extend_live_ranges(placement);
    const size_t next_index = emitted_count_;
    if (placement.repeat_flag == kNoRegister) return emit_with_joins(block, out);
    std::vector<Step> body{make_flag_assignment(placement.repeat_flag, false)};
    clear_flags(placement.after_loop, body);
    emit_with_joins(block, body);
    Step loop = make_compound_step(Step::Kind::loop, placement.repeat_flag, next_index, std::move(body));
    std::ranges::copy_if(loop.live_out_registers, std::back_inserter(loop.loop_carried_registers),
                         [&](Register reg) { return placement.live.contains(reg); });
    loop.no_unroll = cfg_.blocks[block].no_unroll;
    out.push_back(std::move(loop));
    emit_under_flags(placement.after_loop, out);
  }

  void emit_with_joins(BlockId id, std::vector<Step>& out) {
    const Block& block = cfg_.blocks[id];
    std::ranges::move(code_[id], std::back_inserter(out));
    clear_flags(placements_[id].joins, out);
    if (block.condition == kNoRegister) {
      emit_edge(id, block.otherwise, out);
    } else {
      const size_t first_index = emitted_count_;
      std::vector<Step> taken;
      std::vector<Step> otherwise;
      emit_edge(id, block.taken, taken);
      emit_edge(id, block.otherwise, otherwise);
      out.push_back(make_compound_step(Step::Kind::branch, block.condition, first_index, std::move(taken),
                                       std::move(otherwise)));
    }
    emit_under_flags(placements_[id].joins, out);
  }

  void emit_edge(BlockId from, BlockId to, std::vector<Step>& out) {
    if (to == kExit) return;
    const BlockPlacement& placement = placements_[to];
    if (dominators_.dominates(to, from)) {
      out.push_back(make_flag_assignment(placement.repeat_flag, true));
      out.push_back({.kind = Step::Kind::back_edge, .condition = placement.repeat_flag});
    } else if (placement.is_on_edge) {
      emit_block(to, out);
    } else if (placement.reached_flag != kNoRegister) {
      out.push_back(make_flag_assignment(placement.reached_flag, true));
    }
  }

  void clear_flags(const std::vector<BlockId>& blocks, std::vector<Step>& out) const {
    for (const BlockId block : blocks) {
      if (placements_[block].reached_flag != kNoRegister)
        out.push_back(make_flag_assignment(placements_[block].reached_flag, false));
    }
  }

  void emit_under_flags(const std::vector<BlockId>& blocks, std::vector<Step>& out) {
    for (const BlockId block : blocks) {
      const Register flag = placements_[block].reached_flag;
      const size_t first_index = emitted_count_;
      std::vector<Step> body;
      emit_block(block, flag == kNoRegister ? out : body);
      if (!body.empty())
        out.push_back(make_compound_step(Step::Kind::branch, flag, first_index, std::move(body)));
    }
  }

  Cfg& cfg_;
  const DominatorTree& dominators_;
  std::vector<std::vector<Step>> code_;
  std::vector<BlockPlacement> placements_;
  std::map<Register, LiveRange> live_ranges_;
  size_t emitted_count_ = 0;
};

}  // namespace

Step make_step(const Instruction& instruction, Operation operation) {
  Step step{.operation = std::move(operation)};
  if (!instruction.guard) return step;

  Step branch{.kind = Step::Kind::branch,
              .condition = instruction.guard->reg,
              .live_out_registers = step.operation.outputs};
  std::erase(branch.live_out_registers, kNoRegister);
  (instruction.guard->negated ? branch.otherwise : branch.body).push_back(std::move(step));
  return branch;
}

std::vector<Step> structurize(Cfg& cfg, const DominatorTree& dominators,
                              std::vector<std::vector<Step>> code) {
  return Structurizer(cfg, dominators, std::move(code)).run();
}

}  // namespace gridfit::compiler
