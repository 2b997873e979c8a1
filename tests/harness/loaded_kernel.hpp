// One launch's kernel in executable form, with its parameters, its local memory and its shared memory.
#pragma once

#include "compiler/frontend/dominator_tree.hpp"
#include "harness/collectives.hpp"
#include "harness/interpreter.hpp"

namespace gridfit::test {

struct ThreadState {
  std::vector<uint64_t> registers;
  compiler::BlockId block = compiler::kExit;
  size_t step_index = 0;
  uint64_t step_count = 0;
  bool carry = false;

  /// The collective instruction at which it waits, and that instruction's inputs.
  const compiler::Instruction* pending = nullptr;
  Words inputs{};
  uint32_t member_mask = 0;
  /// If it waits before a volatile access to shared memory: that instruction's position in program order.
  std::optional<std::pair<size_t, size_t>> lockstep_position{};

  bool has_exited() const { return block == compiler::kExit; }
};

/// Literals, symbols and special registers are given registers too, so that every operand is one.
class LoadedKernel {
 public:
  LoadedKernel(Interpreter& machine, const compiler::Module& module, const compiler::Function& kernel,
               void* const* arguments, uint64_t dynamic_shared_bytes);
  LoadedKernel(const LoadedKernel&) = delete;
  LoadedKernel& operator=(const LoadedKernel&) = delete;
  ~LoadedKernel();

  bool is_cooperative() const { return has_collective_ || shared_window_ != 0; }
  /// Each has its own local memory.
  std::vector<ThreadState> create_threads(size_t count);
  void start_thread(ThreadState& thread, const Shape& shape, const Extent& block, const Extent& index) const;
  /// So that a load before any store gives a result that depends on the physical block.
  void scramble_shared_memory(uint64_t seed);

  /// Runs until the thread exits, or reaches a collective instruction or the next volatile shared access.
  void resume(ThreadState& thread);
  void finish_collective(ThreadState& thread, const Words& results) const;

 private:
  struct Input {
    size_t slot;
    bool negated;
  };
  struct Step {
    std::optional<Input> guard;
    std::vector<Input> inputs;
    std::vector<compiler::Register> outputs;
    Semantics semantics;
    const compiler::Instruction* collective = nullptr;
    bool is_in_lockstep = false;
  };

  void allocate_shared_memory(uint64_t dynamic_bytes);
  Input compile_input(const compiler::Operand& leaf, compiler::Type type);
  Step compile_step(const compiler::Instruction& instruction);
  Semantics find_special_semantics(const compiler::Instruction& instruction);
  Semantics compile_access(const compiler::Instruction& instruction, compiler::Type type, int64_t offset,
                           size_t elements);
  void write_results(ThreadState& thread, const Step& step, const Words& results) const;

  Interpreter& machine_;
  const compiler::Module& module_;
  compiler::Cfg cfg_;
  compiler::DominatorTree dominators_{cfg_};
  std::vector<uint64_t> initial_registers_;
  std::map<std::string, uint64_t> symbols_;
  std::vector<uint64_t> allocations_;
  /// The slots of special registers, and of the addresses of local variables.
  std::vector<std::pair<std::string, size_t>> specials_, locals_;
  std::vector<std::vector<Step>> code_;
  uint64_t shared_window_ = 0;  ///< the generic address of shared address 0
  bool has_collective_ = false;
};

}  // namespace gridfit::test
