#include "harness/loaded_kernel.hpp"

#include <algorithm>
#include <cstring>
#include <ranges>
#include <set>

#include "compiler/ir/polynomial.hpp"
#include "support/text.hpp"

namespace gridfit::test {
namespace {

constexpr uint64_t kMaxSteps = 5'000'000;
/// As on sm_90, where the driver reserves the bytes below it.
constexpr uint64_t kFirstSharedAddress = 1024;

uint64_t read_special_register(std::string_view name, const Shape& shape, const Extent& block,
                               const Extent& index) {
  const uint64_t lane = ((index[2] * shape.block[1] + index[1]) * shape.block[0] + index[0]) % kWarpSize;
  if (name == "%laneid") return lane;
  if (name.starts_with("%lanemask")) {
    const uint32_t own = 1U << lane;
    const std::string_view test = name.substr(name.size() - 2);
    return (test.contains('e') ? own : 0) | (test[0] == 'l' ? own - 1 : 0) |
           (test[0] == 'g' ? 0 - 2 * own : 0);
  }
  const bool is_count = name[1] == 'n';
  const Extent& extent =
      name.contains("ctaid") ? (is_count ? shape.grid : block) : (is_count ? shape.block : index);
  return extent.at(static_cast<size_t>(name.back() - 'x'));
}

}  // namespace

LoadedKernel::LoadedKernel(Interpreter& machine, const compiler::Module& module,
                           const compiler::Function& kernel, void* const* arguments,
                           uint64_t dynamic_shared_bytes)
    : machine_(machine),
      module_(module),
      cfg_(compiler::build_cfg(module, kernel)),
      initial_registers_(cfg_.register_bits.size()) {
  for (size_t i = 0; i < kernel.parameters.size(); ++i) {
    symbols_[kernel.parameters[i].name] = allocations_.emplace_back(
        machine.allocate({static_cast<const char*>(arguments[i]), kernel.parameters[i].get_byte_count()}));
  }
  allocate_shared_memory(dynamic_shared_bytes);
  for (const compiler::Block& block : cfg_.blocks) {
    std::vector<Step>& steps = code_.emplace_back();
    for (const compiler::Instruction& instruction : block.code) steps.push_back(compile_step(instruction));
  }
}

LoadedKernel::~LoadedKernel() {
  for (const uint64_t address : allocations_) machine_.release(address);
}

void LoadedKernel::allocate_shared_memory(uint64_t dynamic_bytes) {
  std::vector<compiler::Variable> variables = cfg_.shared;
  std::set<std::string> used_names;
  for (const compiler::Block& block : cfg_.blocks) {
    for (const compiler::Instruction& instruction : block.code) {
      for (const compiler::Operand& operand : instruction.operands)
        for_each_leaf(operand, [&](const compiler::Operand& leaf) {
          if (leaf.reg == compiler::kNoRegister) used_names.insert(leaf.text);
        });
    }
  }
  for (const auto& item : module_.items) {
    const auto* variable = std::get_if<compiler::Variable>(&item);
    if (variable != nullptr && variable->space == "shared" && used_names.contains(variable->name))
      variables.push_back(*variable);
  }
  if (variables.empty()) return;
  // Dynamic variables have no bytes, so they all start at the end.
  std::ranges::stable_partition(variables,
                                [](const compiler::Variable& variable) { return variable.elements != 0; });
  uint64_t end = 0;
  for (const compiler::Variable& variable : variables) {
    const uint64_t alignment = std::max<uint64_t>(variable.alignment, variable.type.bits / 8);
    end = ceil_div(end, alignment) * alignment;
    symbols_[variable.name] = kFirstSharedAddress + end;
    end += variable.get_byte_count();
  }
  shared_window_ = allocations_.emplace_back(machine_.allocate(std::string(end + dynamic_bytes, '\0'))) -
                   kFirstSharedAddress;
}

void LoadedKernel::scramble_shared_memory(uint64_t seed) {
  if (shared_window_ == 0) return;
  for (char& byte : machine_.at(shared_window_ + kFirstSharedAddress))
    byte = static_cast<char>((seed = seed * 6364136223846793005 + 1) >> 56);
}

std::vector<ThreadState> LoadedKernel::create_threads(size_t count) {
  std::vector<ThreadState> threads(count, {initial_registers_});
  for (ThreadState& thread : threads) {
    for (const compiler::Variable& local : cfg_.locals) {
      if (!std::ranges::contains(locals_ | std::views::keys, local.name)) continue;
      allocations_.push_back(machine_.allocate(std::string(local.get_byte_count(), '\0')));
      for (const auto& [name, slot] : locals_)
        thread.registers[slot] += name == local.name ? allocations_.back() : 0;
    }
  }
  return threads;
}

void LoadedKernel::start_thread(ThreadState& thread, const Shape& shape, const Extent& block,
                                const Extent& index) const {
  thread = {std::move(thread.registers), 0};
  for (const auto& [name, slot] : specials_)
    thread.registers[slot] = read_special_register(name, shape, block, index);
}

LoadedKernel::Input LoadedKernel::compile_input(const compiler::Operand& leaf, compiler::Type type) {
  if (leaf.reg != compiler::kNoRegister) return {static_cast<size_t>(leaf.reg), leaf.negated};
  uint64_t value = 0;
  if (leaf.kind == compiler::Operand::Kind::literal) {
    const bool is_predicate = type.kind == compiler::Type::Kind::predicate;
    type.bits = leaf.text.starts_with("0d") ? 64 : 32;
    type.kind = compiler::Type::Kind::bits;
    value = static_cast<uint64_t>(
        compiler::parse_literal_bits(leaf.text, type).value_or(std::hash<std::string>{}(leaf.text)));
    if (is_predicate) value = value != 0 ? 1 : 0;
  } else if (leaf.text.starts_with('%')) {
    specials_.emplace_back(leaf.text, initial_registers_.size());
  } else if (std::ranges::contains(cfg_.locals, leaf.text, &compiler::Variable::name)) {
    locals_.emplace_back(leaf.text, initial_registers_.size());
  } else {
    value = symbols_.contains(leaf.text) ? symbols_[leaf.text]
                                         : machine_.variable(*module_.find_variable(leaf.text));
  }
  initial_registers_.push_back(value + static_cast<uint64_t>(leaf.offset));
  return {initial_registers_.size() - 1, false};
}

/// For instructions whose operands are not all registers or constants.
Semantics LoadedKernel::find_special_semantics(const compiler::Instruction& instruction) {
  if (instruction.operands.size() == 2 && instruction.operands[1].text == "%globaltimer")
    return [this](const Words&, Words& out, bool&) { out[0] = machine_.step_count; };
  if (!is_one_of(instruction.name(), {"trap", "call"})) return nullptr;
  return [text = print(instruction)](const Words&, Words&, bool&) { fail("a thread executed {}", text); };
}

LoadedKernel::Step LoadedKernel::compile_step(const compiler::Instruction& instruction) {
  Step step{.semantics = find_special_semantics(instruction)};
  const std::string_view name = instruction.name();
  compiler::Type type = instruction.get_types().empty() ? compiler::Type{} : instruction.get_types().back();
  if (instruction.guard) step.guard = compile_input(*instruction.guard, type);
  if (step.semantics && !instruction.operands.empty()) step.outputs = {instruction.operands[0].reg};
  if (step.semantics) return step;
  step.is_in_lockstep = instruction.has("volatile") && instruction.has("shared");
  if (is_collective(instruction)) {
    step.collective = &instruction;
    has_collective_ = true;
    type = {};  // a member mask is no predicate
  }
  const bool has_output = !name.starts_with("bar") || instruction.has("red");
  std::optional<int64_t> offset;
  for (compiler::Operand operand : instruction.operands) {
    const bool is_address = operand.kind == compiler::Operand::Kind::address;
    if (is_address) offset = std::exchange(operand.parts[0].offset, 0);
    const bool is_output = has_output && !is_address && step.inputs.empty() && step.outputs.empty();
    for_each_leaf(operand, [&](const compiler::Operand& leaf) {
      if (is_output) return step.outputs.push_back(leaf.reg);
      step.inputs.push_back(compile_input(leaf, type));
    });
  }
  if (offset) {
    step.semantics = compile_access(instruction, type, *offset,
                                    name == "ld" ? step.outputs.size() : step.inputs.size() - 1);
  } else if (name == "cvta" && instruction.has("shared")) {
    step.semantics = [window = instruction.has("to") ? 0 - shared_window_ : shared_window_](
                         const Words& in, Words& out, bool&) { out[0] = in[0] + window; };
  } else if (step.collective == nullptr) {
    step.semantics = get_semantics(instruction);
  }
  return step;
}

Semantics LoadedKernel::compile_access(const compiler::Instruction& instruction, compiler::Type type,
                                       int64_t offset, size_t elements) {
  const bool loads = instruction.name() == "ld";
  const bool stores = instruction.name() == "st" || instruction.has("exch");
  const bool is_shared = instruction.has("shared");
  // Floating-point sums become integer ones, which no order changes.
  const std::string operation =
      instruction.has("add") ? "add"
                             : std::string(instruction.get_modifiers().rbegin()[loads || stores ? 0 : 1]);
  const Semantics combine =
      loads || stores
          ? nullptr
          : get_semantics({format_text("{}.{}{}", operation, type.is_signed() ? 's' : 'u', type.bits)});
  return [=, this, bytes = type.bits / 8](const Words& in, Words& out, bool& carry) {
    const uint64_t address = in[0] + static_cast<uint64_t>(offset);
    char* memory = machine_.access(is_shared ? shared_window_ + static_cast<uint32_t>(address) : address,
                                   static_cast<unsigned>(bytes * elements));
    for (size_t i = 0; i < elements; ++i, memory += bytes) {
      Words cell{0, in[i + 1]};
      std::memcpy(cell.data(), memory, bytes);
      out[i] =
          type.is_signed() ? static_cast<uint64_t>(compiler::wrap_to_width(cell[0], type.bits)) : cell[0];
      if (combine) combine(Words(cell), cell, carry);
      if (!loads) std::memcpy(memory, &cell[stores ? 1 : 0], bytes);
    }
  };
}

void LoadedKernel::write_results(ThreadState& thread, const Step& step, const Words& results) const {
  for (size_t i = 0; i < step.outputs.size(); ++i) {
    const compiler::Register reg = step.outputs[i];
    if (reg != compiler::kNoRegister)
      thread.registers[reg] = results[i] & ~uint64_t{0} >> (64 - cfg_.register_bits[reg]);
  }
}

void LoadedKernel::resume(ThreadState& thread) {
  const auto read = [&](const Input& input) {
    return thread.registers[input.slot] ^ (input.negated ? 1 : 0);
  };
  while (!thread.has_exited()) {
    const std::vector<Step>& steps = code_[thread.block];
    for (; thread.step_index < steps.size(); ++thread.step_index) {
      const Step& step = steps[thread.step_index];
      if (step.guard && read(*step.guard) == 0) continue;
      if (step.is_in_lockstep && !std::exchange(thread.lockstep_position, std::nullopt)) {
        thread.lockstep_position = {dominators_.get_rank(thread.block), thread.step_index};
        return;
      }
      Words in{};
      Words out{};
      for (size_t i = 0; i < step.inputs.size(); ++i) in[i] = read(step.inputs[i]);
      if (step.collective != nullptr) {
        thread.pending = step.collective;
        thread.inputs = in;
        thread.member_mask = static_cast<uint32_t>(in[step.inputs.size() - 1]);
        return;
      }
      step.semantics(in, out, thread.carry);
      write_results(thread, step, out);
    }
    machine_.step_count += steps.size() + 1;
    thread.step_count += steps.size() + 1;
    if (thread.step_count > kMaxSteps) fail("a thread does not end");
    const compiler::Block& block = cfg_.blocks[thread.block];
    const bool is_taken = block.condition != compiler::kNoRegister && thread.registers[block.condition] != 0;
    thread.block = is_taken ? block.taken : block.otherwise;
    thread.step_index = 0;
  }
}

void LoadedKernel::finish_collective(ThreadState& thread, const Words& results) const {
  write_results(thread, code_[thread.block][thread.step_index++], results);
  thread.pending = nullptr;
}

}  // namespace gridfit::test
