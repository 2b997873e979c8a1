#include "compiler/frontend/cfg.hpp"

#include <algorithm>
#include <charconv>
#include <deque>
#include <map>
#include <memory>

#include "compiler/frontend/call_parameters.hpp"
#include "compiler/ptx/lexer.hpp"
#include "support/text.hpp"

namespace gridfit::compiler {
namespace {

constexpr size_t kMaxInstructions = 100'000;
constexpr size_t kMaxBlocks = 4'000;
constexpr size_t kMaxCallDepth = 64;
constexpr uint64_t kMaxParameterBytes = 1 << 15;

/// What a name refers to in a scope.
struct SymbolBinding {
  const Variable* variable = nullptr;
  std::map<uint64_t, Register> registers{};  ///< created on first use; one for each number of a `%r<n>`
  std::string unique_name{};                 ///< of its local or shared memory
  std::vector<Register> words{};             ///< a call's parameter
  std::optional<BlockId> label{};
  std::vector<std::string> targets{};  ///< a label on `.branchtargets`
};

using Scope = std::map<std::string, std::shared_ptr<SymbolBinding>, std::less<>>;

/// Whether a function does more with a parameter than load and store it at fixed offsets.
bool takes_parameter_address(const Function& function) {
  const auto is_parameter = [&](const Operand& operand) {
    const auto has_name = [&](const Variable& parameter) { return parameter.name == operand.text; };
    return std::ranges::any_of(function.parameters, has_name) ||
           std::ranges::any_of(function.results, has_name);
  };
  return std::ranges::any_of(function.body, [&](const Statement& statement) {
    const auto* instruction = std::get_if<Instruction>(&statement);
    return instruction != nullptr && std::ranges::any_of(instruction->operands, is_parameter);
  });
}

class CfgBuilder {
 public:
  CfgBuilder(const Module& module, const Function& kernel) : module_(module) {
    for (const auto& item : module.items) {
      const auto* function = std::get_if<Function>(&item);
      if (function != nullptr && !function->is_kernel && takes_parameter_address(*function))
        has_parameters_in_memory_ = true;
    }
    current_ = add_block();
    inline_function(kernel, {}, kExit);
  }

  Cfg take_cfg() { return std::move(cfg_); }

 private:
  struct Frame {
    const Function* function;
    BlockId after;
    std::vector<Scope> scopes;
  };

  BlockId add_block() {
    if (cfg_.blocks.size() - unreachable_block_count_ >= kMaxBlocks)
      fail<Unsupported>("has over {} basic blocks", kMaxBlocks);
    cfg_.blocks.emplace_back();
    return static_cast<BlockId>(cfg_.blocks.size() - 1);
  }

  void continue_at(BlockId block) {
    cfg_.blocks[current_].otherwise = block;
    current_ = block;
  }

  void add_jump(BlockId target, const std::optional<Operand>& guard) {
    const BlockId next = add_block();
    if (!guard) ++unreachable_block_count_;
    Block& block = cfg_.blocks[current_];
    block.otherwise = target;
    if (guard) {
      block.condition = guard->reg;
      (guard->negated ? block.taken : block.otherwise) = next;
      if (!guard->negated) block.taken = target;
    }
    current_ = next;
  }

  void inline_function(const Function& function, Scope arguments, BlockId after) {
    const auto is_active = [&](const Frame& frame) { return frame.function == &function; };
    if (std::ranges::any_of(frames_, is_active) || frames_.size() >= kMaxCallDepth) {
      fail<Unsupported>("calls {} recursively", demangle_name(function.name));
    }
    if (!function.parse_error.empty())
      fail<Unsupported>("has PTX that cannot be parsed ({})", function.parse_error);
    frames_.push_back({&function, after, {std::move(arguments)}});
    std::deque<Scope> labels = declare_labels(function);
    open_scope(labels);
    for (const Statement& statement : function.body) {
      if (const auto* instruction = std::get_if<Instruction>(&statement)) {
        add_instruction(*instruction);
      } else if (const auto* variable = std::get_if<Variable>(&statement)) {
        frames_.back().scopes.back()[variable->name] = declare_variable(*variable);
      } else if (const auto* label = std::get_if<Label>(&statement)) {
        if (const auto binding = find_binding(label->name); binding->label) continue_at(*binding->label);
      } else if (const auto* directive = std::get_if<Directive>(&statement)) {
        if (directive->text.contains("nounroll")) cfg_.blocks[current_].no_unroll = true;
      } else if (std::get<Brace>(statement) == Brace::open) {
        open_scope(labels);
      } else {
        frames_.back().scopes.pop_back();
      }
    }
    continue_at(after);
    frames_.pop_back();
  }

  void open_scope(std::deque<Scope>& labels) {
    frames_.back().scopes.push_back(std::move(labels.front()));
    labels.pop_front();
  }

  /// Labels are visible before their line, so each scope starts with its own. Only targets begin a block.
  std::deque<Scope> declare_labels(const Function& function) {
    std::deque<Scope> scopes(1);
    std::vector<size_t> open{0};
    std::map<std::string, bool> is_target;
    std::shared_ptr<SymbolBinding> latest;
    for (const Statement& statement : function.body) {
      const auto* instruction = std::get_if<Instruction>(&statement);
      const auto* directive = std::get_if<Directive>(&statement);
      if (const auto* label = std::get_if<Label>(&statement)) {
        latest = scopes[open.back()][label->name] = std::make_shared<SymbolBinding>();
      } else if (instruction != nullptr && instruction->name() == "bra") {
        is_target[instruction->operands.at(0).text] = true;
      } else if (directive != nullptr && latest && directive->text.starts_with(".branchtargets")) {
        for (Lexer lexer(directive->text); lexer.peek().kind != Token::Kind::end;) {
          const Token token = lexer.next();
          if (token.kind == Token::Kind::word) is_target[latest->targets.emplace_back(token.text)] = true;
        }
      } else if (const auto* brace = std::get_if<Brace>(&statement);
                 brace != nullptr && *brace == Brace::open) {
        open.push_back(scopes.size());
        scopes.emplace_back();
      } else if (brace != nullptr) {
        open.pop_back();
      }
    }
    for (Scope& scope : scopes) {
      for (auto& [name, binding] : scope) {
        if (is_target[name]) binding->label = add_block();
      }
    }
    return scopes;
  }

  std::shared_ptr<SymbolBinding> declare_variable(const Variable& variable) {
    auto binding = std::make_shared<SymbolBinding>(SymbolBinding{&variable});
    if (variable.space == "local" || (variable.space == "param" && has_parameters_in_memory_)) {
      Variable& local = cfg_.locals.emplace_back(variable);
      local.name = binding->unique_name = format_text("gridfit_local{}", cfg_.locals.size());
    } else if (variable.space == "shared") {
      // Every call of a function uses the same variable.
      const auto [entry, is_new] =
          shared_names_.try_emplace(&variable, format_text("gridfit_shared{}", cfg_.shared.size()));
      if (is_new) cfg_.shared.emplace_back(variable).name = entry->second;
      binding->unique_name = entry->second;
    } else if (variable.space == "param") {
      if (variable.get_byte_count() > kMaxParameterBytes)
        fail<Unsupported>("passes {} bytes to a call", variable.get_byte_count());
      while (binding->words.size() * 4 < variable.get_byte_count())
        binding->words.push_back(cfg_.add_register(32));
    }
    return binding;
  }

  std::shared_ptr<SymbolBinding> find_binding(std::string_view name, uint64_t* number = nullptr) const {
    const std::string_view stem = name.substr(0, name.find_last_not_of("0123456789") + 1);
    uint64_t index = 0;
    std::from_chars(name.data() + stem.size(), name.data() + name.size(), index);
    const std::vector<Scope>& scopes = frames_.back().scopes;
    for (auto scope = scopes.rbegin(); scope != scopes.rend(); ++scope) {
      const auto register_count = [](const SymbolBinding& binding) {
        return binding.variable ? binding.variable->register_count : 0;
      };
      if (const auto it = scope->find(name); it != scope->end() && register_count(*it->second) == 0)
        return it->second;
      if (const auto it = scope->find(stem);
          number && it != scope->end() && index < register_count(*it->second)) {
        *number = index;
        return it->second;
      }
    }
    return nullptr;
  }

  void resolve_name(Operand& leaf) {
    if (leaf.kind != Operand::Kind::name) return;
    uint64_t number = 0;
    const auto binding = find_binding(leaf.text, &number);
    if (!binding || binding->variable == nullptr) return;
    const Variable& variable = *binding->variable;
    if (!binding->unique_name.empty()) leaf.text = binding->unique_name;
    if (variable.space != "reg") return;
    const unsigned bits = variable.type.bits;
    if (variable.vector != 1 || (bits != 1 && bits != 16 && bits != 32 && bits != 64)) {
      fail<Unsupported>("uses a register declared '{}'", variable.qualifiers);
    }
    const auto [entry, is_new] = binding->registers.try_emplace(number);
    if (is_new) entry->second = cfg_.add_register(bits);
    leaf.reg = entry->second;
  }

  BlockId get_branch_target(const std::string& name) const {
    const auto binding = find_binding(name);
    if (!binding || !binding->label) fail<Unsupported>("branches to {}, which is not a label", name);
    return *binding->label;
  }

  void add_instruction(Instruction instruction) {
    if (++instruction_count_ > kMaxInstructions)
      fail<Unsupported>("has over {} instructions", kMaxInstructions);
    const std::shared_ptr<SymbolBinding> parameter = find_call_parameter(instruction);
    if (instruction.guard) {
      resolve_name(*instruction.guard);
      const Register guard = instruction.guard->reg;
      if (guard == kNoRegister || cfg_.register_bits[guard] != 1)
        fail<Unsupported>("is guarded by {}, which is no predicate", instruction.guard->text);
    }
    if (instruction.name() == "call") return add_call(instruction);
    for (Operand& operand : instruction.operands)
      for_each_leaf(operand, [&](Operand& leaf) { resolve_name(leaf); });

    std::vector<Instruction>& code = cfg_.blocks[current_].code;
    if (instruction.name() == "bra") {
      add_jump(get_branch_target(instruction.operands.at(0).text), instruction.guard);
    } else if (instruction.name() == "ret" || instruction.name() == "exit") {
      add_jump(instruction.name() == "ret" ? frames_.back().after : kExit, instruction.guard);
    } else if (instruction.name() == "brx") {
      add_jump_table(instruction);
    } else if (parameter && !has_parameters_in_memory_) {
      for (Instruction& move : lower_parameter_access(instruction, parameter->words, cfg_))
        code.push_back(move);
    } else {
      const size_t space = instruction.opcode.find(".param");
      if (space != std::string::npos && (parameter || frames_.size() > 1)) {
        instruction.opcode.replace(space, instruction.opcode.find('.', space + 1) - space, ".local");
      }
      code.push_back(std::move(instruction));
    }
  }

  /// The parameter of a call that this instruction loads or stores, if any.
  std::shared_ptr<SymbolBinding> find_call_parameter(const Instruction& instruction) const {
    for (const Operand& operand : instruction.operands) {
      if (operand.kind != Operand::Kind::address || operand.parts.empty()) continue;
      auto binding = find_binding(operand.parts[0].text);
      if (binding && binding->variable != nullptr && binding->variable->space == "param") return binding;
    }
    return nullptr;
  }

  void add_jump_table(const Instruction& instruction) {
    const auto table = find_binding(instruction.operands.at(1).text);
    if (!table || table->targets.empty() || instruction.guard) fail<Unsupported>("has an indirect branch");
    for (size_t i = 0; i + 1 < table->targets.size(); ++i) {
      const Operand is_selected = make_register_operand(cfg_.add_register(1));
      const Operand index{.kind = Operand::Kind::literal, .text = std::to_string(i)};
      cfg_.blocks[current_].code.push_back({"setp.eq.u32", {is_selected, instruction.operands[0], index}});
      add_jump(get_branch_target(table->targets[i]), is_selected);
    }
    add_jump(get_branch_target(table->targets.back()), std::nullopt);
  }

  void add_call(const Instruction& instruction) {
    const std::vector<Operand>& operands = instruction.operands;
    const size_t at = operands.at(0).kind == Operand::Kind::list ? 1 : 0;
    const std::string& name = operands.at(at).text;
    const Function* callee = module_.find_function(name);
    if (callee == nullptr) return cfg_.blocks[current_].code.push_back({"call", {operands[at]}});
    Scope arguments;
    const auto bind = [&](const std::vector<Variable>& formals, const std::vector<Operand>& actuals) {
      for (size_t i = 0; i < formals.size(); ++i) {
        const auto binding = i < actuals.size() ? find_binding(actuals[i].text) : nullptr;
        if (!binding || binding->variable == nullptr || binding->variable->space != "param") {
          fail<Unsupported>("passes registers straight to {}", demangle_name(name));
        }
        arguments[formals[i].name] = binding;
      }
    };
    bind(callee->results, operands[0].parts);
    bind(callee->parameters, operands.back().parts);
    const BlockId after = add_block();
    if (std::optional<Operand> skip = instruction.guard) {
      skip->negated = !skip->negated;
      add_jump(after, skip);
    }
    inline_function(*callee, std::move(arguments), after);
  }

  const Module& module_;
  Cfg cfg_;
  std::vector<Frame> frames_;
  std::map<const Variable*, std::string> shared_names_;
  BlockId current_ = 0;
  size_t instruction_count_ = 0;
  size_t unreachable_block_count_ = 0;     ///< one follows each unconditional jump
  bool has_parameters_in_memory_ = false;  ///< calls pass their parameters through local memory
};

}  // namespace

Cfg build_cfg(const Module& module, const Function& kernel) {
  try {
    return CfgBuilder(module, kernel).take_cfg();
  } catch (const std::out_of_range&) {
    fail<Unsupported>("has an instruction with too few operands");
  }
}

}  // namespace gridfit::compiler
