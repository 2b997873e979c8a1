#include "compiler/analysis/shared_usage.hpp"

#include <map>
#include <set>

#include "compiler/frontend/structurizer.hpp"
#include "compiler/ir/polynomial.hpp"
#include "support/text.hpp"

namespace gridfit::compiler {
namespace {

/// Array i gets the address (i + 1) * kArraySpacing. Array 0 is the dynamic shared memory.
constexpr int64_t kArraySpacing = 1 << 22;
constexpr unsigned kMaxEvaluatedSteps = 50000;
constexpr unsigned kMaxEvaluatedIterations = 256;

/// A kernel whose only loads and stores are those of shared memory, with their size in `type.bits`.
struct SharedKernel {
  std::vector<Step> steps;
  std::vector<unsigned> register_bits;
  std::vector<uint64_t> array_bytes{0};
  bool uses_dynamic = false;
  bool uses_shared = false;
  bool has_opaque_access = false;
};

/// Replaces the name of each shared array by its address.
void assign_shared_addresses(Module& module, SharedKernel& kernel) {
  std::map<std::string, const Variable*> declarations;
  std::map<std::string, size_t> indices;
  const auto declare = [&](const auto& item) {
    if (const auto* variable = std::get_if<Variable>(&item);
        variable != nullptr && variable->space == "shared")
      declarations[variable->name] = variable;
  };
  const auto replace_name = [&](Operand& leaf) {
    const auto declaration = declarations.find(leaf.text);
    if (declaration == declarations.end()) return;
    const uint64_t bytes = declaration->second->get_byte_count();
    const auto [index, is_new] = indices.try_emplace(leaf.text, bytes == 0 ? 0 : kernel.array_bytes.size());
    if (is_new && bytes != 0) kernel.array_bytes.push_back(bytes);
    kernel.uses_shared = true;
    kernel.uses_dynamic |= bytes == 0;
    leaf = {.kind = Operand::Kind::literal,
            .text = std::to_string(static_cast<int64_t>(index->second + 1) * kArraySpacing + leaf.offset)};
  };
  for (auto& item : module.items) {
    declare(item);
    auto* function = std::get_if<Function>(&item);
    if (function == nullptr) continue;
    for (Statement& statement : function->body) {
      declare(statement);
      if (auto* instruction = std::get_if<Instruction>(&statement)) {
        for (Operand& operand : instruction->operands) for_each_leaf(operand, replace_name);
      }
    }
  }
}

Operation decode_for_evaluation(const Instruction& instruction, const Cfg& cfg, Register carry,
                                SharedKernel& kernel) {
  const bool is_shared = instruction.opcode.contains(".shared");
  try {
    if (!is_shared) {
      if (Operation operation = decode(instruction, cfg, carry); operation.is_pure()) return operation;
    }
  } catch (const Unsupported&) {  // NOLINT(bugprone-empty-catch): its results are unknown, as below
  }
  Operation operation{.kind = Operation::Kind::unknown};
  const std::vector<Operand>& operands = instruction.operands;
  if (!operands.empty() && operands[0].kind != Operand::Kind::address)
    for_each_leaf(operands[0], [&](const Operand& leaf) { operation.outputs.push_back(leaf.reg); });
  std::erase(operation.outputs, kNoRegister);
  if (!is_shared) return operation;
  const auto address = std::ranges::find(operands, Operand::Kind::address, &Operand::kind);
  const std::vector<Type> types = instruction.get_types();
  if (!is_one_of(instruction.name(), {"ld", "st", "atom", "red"}) || address == operands.end() ||
      address->parts.empty() || types.empty()) {
    kernel.has_opaque_access = true;
    return operation;
  }
  const Operand& base = address->parts[0];
  operation.kind = instruction.name() == "ld" ? Operation::Kind::load : Operation::Kind::store;
  operation.type.bits = types.back().bits * (instruction.has("v4") ? 4 : (instruction.has("v2") ? 2 : 1));
  operation.offset = base.offset;
  operation.inputs = {{.kind = base.reg != kNoRegister ? Source::Kind::reg : Source::Kind::constant,
                       .bits = 32,
                       .reg = base.reg,
                       .number = parse_literal_bits(base.text, {}).value_or(0)}};
  return operation;
}

void lower_for_evaluation(const Module& module, const Function& function, SharedKernel& kernel) {
  Cfg cfg = build_cfg(module, function);
  const DominatorTree dominators(cfg);
  const Register carry = cfg.add_register(kCarryBits);
  std::vector<std::vector<Step>> code(cfg.blocks.size());
  for (const BlockId block : dominators.get_reverse_postorder()) {
    for (const Instruction& instruction : cfg.blocks[block].code)
      code[block].push_back(make_step(instruction, decode_for_evaluation(instruction, cfg, carry, kernel)));
  }
  kernel.steps = structurize(cfg, dominators, std::move(code));
  kernel.register_bits = std::move(cfg.register_bits);
}

uint64_t truncate_bits(uint64_t number, unsigned bits) {
  return bits >= 64 ? number : number & ((uint64_t{1} << bits) - 1);
}

/// The result of an integer operation before truncation, or nothing if it is not evaluated.
std::optional<Wide> evaluate_operation(const Operation& operation, const std::array<uint64_t, 3>& inputs) {
  using enum Operation::Kind;
  const Type type = operation.type;
  const auto extend = [&](uint64_t number) {
    return type.is_signed() && type.bits > 1
               ? Wide{wrap_to_width(number, type.bits)}
               : Wide{type.bits == 0 ? number : truncate_bits(number, type.bits)};
  };
  const Wide a = extend(inputs[0]);
  const Wide b = extend(inputs[1]);
  const auto low_product = [&] { return static_cast<uint64_t>(a) * static_cast<uint64_t>(b); };
  switch (operation.kind) {
    case move:
    case convert: return a;
    case add: return a + b;
    case subtract: return a - b;
    case multiply: return low_product();
    case multiply_add: return low_product() + inputs[2];
    case multiply_high: return type.bits <= 32 ? std::optional(a * b >> type.bits) : std::nullopt;
    case negate: return -a;
    case divide: return b != 0 ? std::optional(a / b) : std::nullopt;
    case remainder: return b != 0 ? std::optional(a % b) : std::nullopt;
    case minimum: return std::min(a, b);
    case maximum: return std::max(a, b);
    case shift_left: return inputs[1] < 64 ? inputs[0] << inputs[1] : 0;
    case shift_right: return a >> std::min<uint64_t>(inputs[1], 64);
    case bit_and: return a & b;
    case bit_or: return a | b;
    case bit_xor: return a ^ b;
    case bit_not: return ~a;
    case less: return (a < b) != operation.inverted ? 1 : 0;
    case equal: return (a == b) != operation.inverted ? 1 : 0;
    case select: return inputs[2] != 0 ? a : b;
    default: return std::nullopt;
  }
}

class SharedAccessEvaluator {
 public:
  SharedAccessEvaluator(const SharedKernel& kernel, const Extent& block)
      : kernel_(kernel),
        usage_{.block = block, .is_complete = !kernel.has_opaque_access},
        load_ends_(kernel.array_bytes.size()),
        store_ends_(kernel.array_bytes.size()) {}

  SharedUsage evaluate() {
    // The ends of the block, of its halves and of its first warp, where guards usually change.
    const uint64_t last = usage_.block[0] - 1;
    for (const uint64_t x : std::set<uint64_t>{0, last / 2, last, last / kWarpSize * kWarpSize,
                                               std::min<uint64_t>(last, kWarpSize - 1)})
      evaluate_column(x);
    // The first few threads often store a halo.
    for (uint64_t x = 1;
         x < std::min<uint64_t>(last, kWarpSize) && reads_unwritten() && !usage_.is_out_of_bounds; ++x)
      evaluate_column(x);
    usage_.dynamic_bytes = std::max(load_ends_[0], store_ends_[0]);
    usage_.reads_unwritten = reads_unwritten();
    return usage_;
  }

 private:
  struct PartialValue {
    std::optional<uint64_t> number;
    /// It compares a known register with an unknown value, as `threadIdx.x < count` does, so it may be
    /// what keeps an index in bounds.
    bool is_index_guard = false;
  };

  bool reads_unwritten() const { return !std::ranges::equal(load_ends_, store_ends_, std::less_equal{}); }

  /// Runs the first and the last thread with this `threadIdx.x`.
  void evaluate_column(uint64_t x) {
    for (const Extent& thread : std::set<Extent>{{x, 0, 0}, {x, usage_.block[1] - 1, usage_.block[2] - 1}}) {
      thread_ = thread;
      step_count_ = 0;
      registers_.assign(kernel_.register_bits.size(), {});
      run_steps(kernel_.steps, false);
    }
  }

  PartialValue read_source(const Source& source) const {
    if (source.kind == Source::Kind::constant)
      return {truncate_bits(static_cast<uint64_t>(source.number), source.bits)};
    if (source.kind == Source::Kind::reg) {
      PartialValue value = registers_[source.reg];
      if (value.number && source.negated) *value.number ^= 1;
      return value;
    }
    if (source.kind != Source::Kind::special) return {};
    if (source.special == Special::tid) return {thread_.at(source.number)};
    return source.special == Special::ntid ? PartialValue{usage_.block.at(source.number)} : PartialValue{};
  }

  void record_access(const Operation& access, bool is_guarded) {
    const std::optional<uint64_t> base = read_source(access.inputs[0]).number;
    const auto address = static_cast<int64_t>(truncate_bits(base.value_or(0) + access.offset, 32));
    const int64_t array = (address + kArraySpacing / 2) / kArraySpacing - 1;
    if (!base || is_guarded || array < 0 || array >= std::ssize(load_ends_)) {
      usage_.is_complete = false;
      return;
    }
    const int64_t offset = address - (array + 1) * kArraySpacing;
    const uint64_t end = static_cast<uint64_t>(std::max<int64_t>(offset, 0)) + access.type.bits / 8;
    usage_.is_out_of_bounds |= offset < 0 || (array > 0 && end > kernel_.array_bytes[array]);
    uint64_t& max_end = (access.kind == Operation::Kind::load ? load_ends_ : store_ends_)[array];
    max_end = std::max(max_end, end);
  }

  void run_operation(const Operation& operation, bool is_guarded) {
    if (operation.kind == Operation::Kind::load || operation.kind == Operation::Kind::store)
      record_access(operation, is_guarded);
    std::array<uint64_t, 3> inputs{};
    bool is_known = operation.inputs.size() <= inputs.size() && operation.outputs.size() == 1;
    bool reads_known_register = false;
    PartialValue result;
    for (size_t i = 0; i < std::min(operation.inputs.size(), inputs.size()); ++i) {
      const PartialValue input = read_source(operation.inputs[i]);
      inputs[i] = input.number.value_or(0);
      is_known &= input.number.has_value();
      reads_known_register |= input.number && operation.inputs[i].kind != Source::Kind::constant;
      result.is_index_guard |= input.is_index_guard && operation.inputs[i].bits == 1;
    }
    result.is_index_guard |= operation.kind == Operation::Kind::less && reads_known_register;
    for (const Register output : operation.outputs) {
      if (output == kNoRegister) continue;
      if (const std::optional<Wide> number = is_known ? evaluate_operation(operation, inputs) : std::nullopt)
        result = {truncate_bits(static_cast<uint64_t>(*number), kernel_.register_bits[output])};
      // An unknown operand of `&&` or `||` may hide a known one that decides the branch.
      if (!is_known && kernel_.register_bits[output] == 1 && reads_known_register) {
        if (operation.kind == Operation::Kind::bit_or && (inputs[0] | inputs[1]) != 0) result = {1};
        if (operation.kind == Operation::Kind::bit_and && (inputs[0] | inputs[1]) == 0) result = {0};
      }
      registers_[output] = result;
    }
  }

  std::vector<PartialValue> save_registers(const Step& step) const {
    std::vector<PartialValue> saved;
    for (const Register reg : step.live_out_registers) saved.push_back(registers_[reg]);
    return saved;
  }

  /// Makes the registers that differ from `other` unknown. Returns whether `other` knew any of them.
  bool merge_registers(const Step& step, const std::vector<PartialValue>& other) {
    bool has_changed = false;
    for (size_t i = 0; i < other.size(); ++i) {
      PartialValue& value = registers_[step.live_out_registers[i]];
      if (value.number == other[i].number) continue;
      has_changed |= other[i].number.has_value();
      value = {};
    }
    return has_changed;
  }

  void run_branch(const Step& step, bool is_guarded) {
    const PartialValue condition = registers_[step.condition];
    if (condition.number) return run_steps(*condition.number != 0 ? step.body : step.otherwise, is_guarded);
    std::vector<PartialValue> saved = save_registers(step);
    run_steps(step.body, is_guarded || condition.is_index_guard);
    for (size_t i = 0; i < saved.size(); ++i) std::swap(saved[i], registers_[step.live_out_registers[i]]);
    run_steps(step.otherwise, is_guarded || condition.is_index_guard);
    merge_registers(step, saved);
  }

  /// A loop with an unknown or large trip count runs until its unknown registers reach a fixed point.
  void run_loop(const Step& step, bool is_guarded) {
    bool is_widening = false;
    for (unsigned iteration = 0; step_count_ <= kMaxEvaluatedSteps; ++iteration) {
      const std::vector<PartialValue> before = save_registers(step);
      run_steps(step.body, is_guarded);
      const std::optional<uint64_t> repeats = registers_[step.condition].number;
      if (!is_widening && repeats == 0U) return;
      is_widening |= !repeats || iteration == kMaxEvaluatedIterations;
      if (is_widening && !merge_registers(step, before)) return;
    }
  }

  void run_steps(const std::vector<Step>& steps, bool is_guarded) {
    for (const Step& step : steps) {
      if (++step_count_ > kMaxEvaluatedSteps) {
        usage_.is_complete = false;
        return;
      }
      if (step.kind == Step::Kind::branch) {
        run_branch(step, is_guarded);
      } else if (step.kind == Step::Kind::loop) {
        run_loop(step, is_guarded);
      } else if (step.kind != Step::Kind::back_edge) {
        run_operation(step.operation, is_guarded);
      }
    }
  }

  const SharedKernel& kernel_;
  SharedUsage usage_;
  std::vector<uint64_t> load_ends_, store_ends_;
  Extent thread_{};
  std::vector<PartialValue> registers_;
  unsigned step_count_ = 0;
};

std::set<Extent> list_sample_blocks(const AccessProfile& profile) {
  std::set<Extent> blocks;
  Extent indexed_block = kUnitExtent;
  for (unsigned axis = 0; axis < kAxisCount; ++axis)
    indexed_block[axis] = std::max<uint64_t>(1, profile.axes[axis].required_threads);
  if (is_legal({kUnitExtent, indexed_block})) blocks.insert(indexed_block);
  if (!profile.axes[1].reads_thread) {
    for (uint64_t x = kWarpSize; x <= kMaxBlockThreads; x += kWarpSize) blocks.insert({x, 1, 1});
    return blocks;
  }
  for (uint64_t x = 8; x <= kMaxBlockThreads; x *= 2) {
    for (uint64_t y = 1; x * y <= kMaxBlockThreads; y *= 2) blocks.insert({x, y, 1});
  }
  return blocks;
}

}  // namespace

void find_shared_usage(const Module& module, std::string_view kernel, AccessProfile& profile) {
  // A debug module is not reduced to one kernel by `extract_kernel`, so its target is replaced first.
  Module own = module.is_debug() ? extract_kernel({module.version, "", module.items}, kernel)
                                 : extract_kernel(module, kernel);
  SharedKernel shared_kernel;
  assign_shared_addresses(own, shared_kernel);
  profile.uses_dynamic_shared = shared_kernel.uses_dynamic;
  if (!shared_kernel.uses_shared) return;
  lower_for_evaluation(own, *own.find_function(kernel), shared_kernel);
  for (const Extent& block : list_sample_blocks(profile))
    profile.shared_usage.push_back(SharedAccessEvaluator(shared_kernel, block).evaluate());
}

}  // namespace gridfit::compiler
