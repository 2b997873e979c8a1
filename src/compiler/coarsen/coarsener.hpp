// Runs a kernel symbolically for several logical threads at once, and builds one physical thread's Program.
//
// Logical threads advance in lockstep. A branch whose condition is equal for all of them stays a branch. Any
// other runs both arms under masks or, before the first write to global memory, may speculate that the
// conditions are equal and jump to the scalar fallback if they are not.
#pragma once

#include <functional>
#include <set>

#include "compiler/frontend/structured_kernel.hpp"
#include "compiler/ir/uniformity.hpp"
#include "support/clock.hpp"

namespace gridfit::compiler {

struct LogicalThread {
  /// tid, ntid, ctaid and nctaid, along x, y and z.
  std::array<std::array<ValueId, kAxisCount>, 4> specials{};
  ValueId exists = kNoValue;  ///< false outside the original grid
  size_t block = 0;  ///< numbers the logical blocks of a physical block, if the kernel is cooperative

  ValueId& get_special_register(Special which, size_t axis) {
    return specials.at(static_cast<size_t>(which)).at(axis);
  }
};

/// The logical thread's index in its block, with x varying fastest. Consecutive ranks form a warp.
ValueId build_thread_rank(ValueTable& values, LogicalThread& thread);

/// Which logical threads have equal memory, and so use one copy of it. A missing element is 0.
struct MemoryPartition {
  /// For each logical thread, the first whose local memory always equals its own. They share computations
  /// through it, such as the argument reduction of `sinf`.
  std::map<size_t, size_t> local_copies{};
  /// For each shared array and logical block, the first logical block whose contents always equal its own.
  std::map<std::pair<unsigned, size_t>, size_t> shared_copies{};
  /// Each shared variable is an array of its own, which requires every address to name its variable.
  bool separates_shared_variables = false;
};

struct CoarsenOptions {
  bool allow_scalar_fallback = false;
  /// Counted loops get this many copies of their body; short ones are fully unrolled. 0 unrolls nothing.
  unsigned unroll = 0;
  Deadline deadline = kNoDeadline;
  /// Every thread of the physical block runs every barrier; check_convergence confirms it. Otherwise there
  /// must be one logical thread, and barriers stay under their conditions.
  bool has_uniform_barriers = false;
  MemoryPartition partition{};
};

class ThreadCoarsener {
 public:
  /// `threads` holds values of `program`, to which the nodes are appended. If `options.partition` does not
  /// hold, returns the next one to try and leaves `program` incomplete.
  static std::optional<MemoryPartition> run(const StructuredKernel& kernel,
                                            const Preconditions& preconditions, const CoarsenOptions& options,
                                            std::vector<LogicalThread> threads, Program& program);

 private:
  /// The values of a list of registers, for each logical thread in turn.
  using State = std::vector<ValueId>;
  using PerThread = std::vector<ValueId>;
  using Action = std::function<void()>;
  class LoopBuilder;

  /// The logical threads that share one memory access, and its operands.
  struct AccessGroup {
    std::vector<ValueId> inputs;
    size_t shared_copy = 0;
    std::vector<size_t> threads{};
  };

  /// An operation's operands in one logical thread. A shared address is an offset into its array.
  struct AccessOperands {
    std::vector<ValueId> inputs;
    std::optional<unsigned> shared_array{};
  };

  ThreadCoarsener(const StructuredKernel& kernel, const Preconditions& preconditions,
                  const CoarsenOptions& options, std::vector<LogicalThread> threads, Program& program);

  // coarsener.cpp: control flow
  void run(const std::vector<Step>& steps);
  void coarsen_branch(PerThread conditions, const Step& step, const std::vector<Step>& body);
  bool can_use_scalar_fallback(const PerThread& conditions);
  void build_masked_branch(const PerThread& conditions, const Step& step, const std::vector<Step>& body,
                           bool runs_body_last = false);
  State build_masked_arm(const PerThread& conditions, const std::vector<Step>& steps,
                         const std::vector<Register>& changed);
  /// Without `otherwise`, the registers are undefined where the condition is false.
  void build_branch(ValueId condition, const std::vector<Register>& changed, const Action& body,
                    const Action& otherwise);
  ValueId merge_values(Node& branch, ValueId first_inside, ValueId taken, ValueId not_taken);
  void run_in_region(Region& region, ValueId known, const Action& action);
  ValueId simplify_predicate(ValueId predicate);
  /// The value that all running logical threads share, or kNoValue.
  ValueId find_common_value(const PerThread& per_thread) const;
  bool is_running(size_t thread) const { return !values_.is_false(masks_[thread]); }
  void append_node(Node node);

  ValueId& get_register_value(size_t thread, Register reg) {
    return registers_[thread * kernel_.register_bits.size() + reg];
  }
  State save_registers(const std::vector<Register>& registers);
  void restore_registers(const std::vector<Register>& registers, const State& state);
  PerThread read_predicates(Register reg);

  // coarsen_loops.cpp
  void coarsen_loop(const Step& step);
  void build_loop(const Step& step);
  bool try_constant_unroll(const Step& step);

  // coarsen_synchronization.cpp
  /// The group of threads that must run these steps together, if any of them does.
  Uniformity get_required_uniformity(const std::vector<Step>& steps) const;
  bool is_divergent(ValueId condition, Uniformity group);
  Uniformity find_split_group(const PerThread& conditions, const std::vector<Step>& arm);
  bool try_split_branch(const PerThread& conditions, const Step& step, const std::vector<Step>& body);
  /// Whether `predicate` holds in any thread of the group.
  ValueId append_vote(Uniformity group, ValueId predicate);
  void append_warp_fence();
  void coarsen_barrier(const Operation& operation);
  ValueId append_barrier(BarrierReduction reduction, ValueId predicate);
  void coarsen_warp_operation(const Operation& operation);
  ValueId build_lane_register(Special special, size_t thread);

  // coarsen_shared_memory.cpp
  void declare_shared_arrays();
  ValueId build_shared_address(size_t variable);
  ValueId build_shared_window();
  void resolve_shared_address(const Operation& operation, AccessOperands& operands);
  void check_shared_copies(const Operation& write, const std::vector<AccessOperands>& operands);

  // coarsen_operations.cpp
  void coarsen_operation(const Operation& operation);
  void compute_results(const Operation& operation, size_t thread);
  std::vector<ValueId> evaluate(const Operation& operation, std::vector<ValueId> inputs);
  void coarsen_access(const Operation& operation);
  std::vector<AccessGroup> group_accesses(const Operation& operation, std::vector<AccessOperands> operands);
  void combine_atomic_add(std::vector<AccessGroup>& groups, AccessGroup own, size_t thread);
  void assign_results(const Operation& operation, size_t thread, const std::vector<ValueId>& results);
  void check_local_copies(const Operation& store);
  Node make_access_node(const Operation& operation, std::vector<ValueId> inputs);
  void assign_loaded(const Operation& operation, size_t thread,
                     const std::function<ValueId(unsigned, unsigned)>& element);
  bool load_parameter(const Operation& operation, size_t thread, ValueId address);
  ValueId build_parameter(const ArgumentField& field);
  ValueId build_symbol_address(const std::string& name, size_t thread);
  ValueId read_source(const Source& source, size_t thread);
  std::vector<ValueId> read_inputs(const Operation& operation, size_t thread);

  const StructuredKernel& kernel_;
  const Preconditions& preconditions_;
  CoarsenOptions options_;
  std::vector<LogicalThread> threads_;
  Program& program_;
  ValueTable& values_;

  Region* region_;
  State registers_;
  PerThread masks_;
  std::set<ValueId> known_literals_;  ///< literals that hold in this region
  /// For each loop in progress, by its condition: the carried registers, and their values at each back edge.
  std::map<Register, std::pair<const std::vector<Register>*, std::vector<State>>> back_edges_;
  bool has_written_ = false;
  size_t step_count_ = 0;
  std::optional<MemoryPartition> next_partition_;  ///< once set, no further step is evaluated

  /// The address that the kernel sees for each of StructuredKernel::shared.
  std::vector<uint64_t> shared_addresses_;
  UniformityAnalysis proven_uniformity_{values_, Uniformity::thread};
  UniformityAnalysis expected_uniformity_{values_, Uniformity::block};
  bool has_skipped_barrier_ = false;  ///< some threads have gone around a barrier, and may now only exit
  bool may_be_idle_ = false;  ///< the physical thread may be here only to synchronize, with every mask false
};

/// The instructions in `steps` for one thread, with kLoopWeight added for each loop.
size_t estimate_instruction_count(const std::vector<Step>& steps);
constexpr size_t kLoopWeight = 1 << 20;

}  // namespace gridfit::compiler
