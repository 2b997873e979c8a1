#include "compiler/frontend/structured_kernel.hpp"

#include <algorithm>
#include <set>

#include "compiler/frontend/structurizer.hpp"
#include "support/text.hpp"

namespace gridfit::compiler {
namespace {

Operation make_unknown_operation(const Instruction& instruction) {
  Operation operation{.kind = Operation::Kind::unknown, .text = instruction.opcode};
  if (instruction.operands.empty() || instruction.operands[0].kind == Operand::Kind::address)
    return operation;
  for_each_leaf(instruction.operands[0], [&](const Operand& leaf) {
    if (leaf.reg != kNoRegister) operation.outputs.push_back(leaf.reg);
  });
  return operation;
}

bool reaches_outside_block(const Instruction& instruction) {
  const auto is_address = [](const Operand& operand) { return operand.kind == Operand::Kind::address; };
  const bool is_on_chip = instruction.opcode.contains(".shared") && !instruction.has("global");
  return instruction.name() == "call" ||
         (instruction.name() != "ld" && !is_on_chip && std::ranges::any_of(instruction.operands, is_address));
}

/// An atomic's result may be copied, as by a function that returns it, but no copy may be used.
void check_atomics(const StructuredKernel& kernel) {
  std::set<Register> results;
  for (size_t known = SIZE_MAX; std::exchange(known, results.size()) != results.size();) {
    for_each_step(kernel.steps, [&](const Step& step) {
      const Operation& operation = step.operation;
      const bool reads = std::ranges::any_of(
          operation.inputs, [&](const Source& input) { return results.contains(input.reg); });
      const bool copies = operation.kind == Operation::Kind::move ||
                          operation.kind == Operation::Kind::pack ||
                          operation.kind == Operation::Kind::unpack;
      if (reads && !copies) fail<Unsupported>("uses the value that an atomic returns");
      if (reads || operation.kind == Operation::Kind::atomic)
        results.insert(operation.outputs.begin(), operation.outputs.end());
      results.erase(kNoRegister);
    });
  }
}

/// Whether nvcc generated the variable, so that the program cannot name it and change its contents.
bool is_compiler_table(std::string_view name) {
  return name.starts_with("$str") || name.starts_with("__const_$") || name.starts_with("__unnamed_") ||
         is_one_of(name, {kFloatArgumentReductionTable, "__cudart_i2opi_d", "__cudart_sin_cos_coeffs"});
}

const Variable* find_shared_variable(const Module& module, const Cfg& cfg, const std::string& name) {
  const auto own = std::ranges::find(cfg.shared, name, &Variable::name);
  const Variable* variable = own != cfg.shared.end() ? &*own : module.find_variable(name);
  return variable != nullptr && variable->space == "shared" ? variable : nullptr;
}

bool is_cooperative(const Module& module, const Cfg& cfg, const Operation& operation) {
  return operation.kind == Operation::Kind::barrier || operation.kind == Operation::Kind::warp ||
         operation.memory.space == AddressSpace::shared ||
         std::ranges::any_of(operation.inputs, [&](const Source& input) {
           if (input.kind == Source::Kind::special) return input.special >= Special::laneid;
           return input.kind == Source::Kind::symbol &&
                  (input.symbol == kSharedWindow ||
                   find_shared_variable(module, cfg, input.symbol) != nullptr);
         });
}

void add_symbol(const Module& module, const Cfg& cfg, const std::string& name, StructuredKernel& kernel) {
  if (name == kSharedWindow) {
    kernel.has_generic_shared_addresses = true;
    return;
  }
  for (const auto* known :
       {&kernel.parameters, &kernel.locals, &kernel.variables, &kernel.tables, &kernel.shared}) {
    if (std::ranges::find(*known, name, &Variable::name) != known->end()) return;
  }
  if (const Variable* shared = find_shared_variable(module, cfg, name))
    return kernel.shared.push_back(*shared);
  const Variable* variable = module.find_variable(name);
  if (variable == nullptr) fail<Unsupported>("takes the address of {}", demangle_name(name));
  if (!is_one_of(variable->space, {"global", "const"}) || variable->type.bits == 0) {
    fail<Unsupported>("uses '{}'", print(*variable));
  }
  (is_compiler_table(name) ? kernel.tables : kernel.variables).push_back(*variable);
}

void find_axes(StructuredKernel& kernel) {
  for_each_step(kernel.steps, [&](const Step& step) {
    for (const Source& input : step.operation.inputs) {
      if (input.kind != Source::Kind::special) continue;
      if (input.special >= Special::laneid) kernel.reads_thread.fill(true);
      kernel.reads_thread.at(input.number) |= input.special == Special::tid;
      kernel.reads_block.at(input.number) |= input.special == Special::ctaid;
    }
  });
}

void find_literals(StructuredKernel& kernel) {
  std::vector<int> assignments(kernel.register_bits.size());
  for_each_step(kernel.steps, [&](const Step& step) {
    for (const Register output : step.operation.outputs) {
      if (output != kNoRegister) ++assignments[output];
    }
  });
  kernel.is_literal.resize(assignments.size());
  const auto is_literal = [&](const Source& input) {
    return input.kind == Source::Kind::constant ||
           (input.kind == Source::Kind::reg && kernel.is_literal[input.reg]);
  };
  for_each_step(kernel.steps, [&](const Step& step) {
    if (!step.operation.is_pure() || !std::ranges::all_of(step.operation.inputs, is_literal)) return;
    for (const Register output : step.operation.outputs) kernel.is_literal[output] = assignments[output] == 1;
  });
}

}  // namespace

StructuredKernel lower_kernel(const Module& module, std::string_view name, Cooperation cooperation) {
  const bool is_strict = cooperation == Cooperation::within_blocks;
  const Function* function = module.find_function(name);
  if (function == nullptr || !function->is_kernel) fail("the PTX has no kernel {}", name);
  if (is_strict && function->attributes.contains("cluster")) fail<Unsupported>("is compiled for clusters");
  Cfg cfg = build_cfg(module, *function);
  const DominatorTree dominators(cfg);
  const Register carry = cfg.add_register(kCarryBits);
  StructuredKernel kernel{std::string(name), module.version, module.target.substr(0, module.target.find(',')),
                          function->parameters, cfg.locals};
  std::vector<std::vector<Step>> code(cfg.blocks.size());
  for (const BlockId block : dominators.get_reverse_postorder()) {
    for (const Instruction& instruction : cfg.blocks[block].code) {
      if (is_one_of(instruction.name(), {"prefetch", "prefetchu"})) continue;  // only hints
      Operation operation;
      try {
        operation = decode(instruction, cfg, carry);
        if (is_cooperative(module, cfg, operation)) {
          if (!is_strict) fail<Unsupported>("cooperates through {}", instruction.opcode);
          kernel.is_cooperative = true;
        }
        if (operation.kind == Operation::Kind::assertion) {
          if (!is_strict) fail<Unsupported>("calls assert");
          kernel.has_assertion = true;
        }
        for (const Source& input : operation.inputs) {
          if (input.kind == Source::Kind::symbol) add_symbol(module, cfg, input.symbol, kernel);
        }
      } catch (const Unsupported&) {
        if (is_strict) throw;
        operation = make_unknown_operation(instruction);
        if (reaches_outside_block(instruction)) kernel.unknown_effect = instruction.opcode;
      }
      code[block].push_back(make_step(instruction, std::move(operation)));
    }
  }
  kernel.steps = structurize(cfg, dominators, std::move(code));

  kernel.register_bits = std::move(cfg.register_bits);
  if (is_strict) check_atomics(kernel);
  find_axes(kernel);
  find_literals(kernel);
  return kernel;
}

}  // namespace gridfit::compiler
