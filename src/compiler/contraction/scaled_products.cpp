#include "compiler/contraction/scaled_products.hpp"

#include <algorithm>
#include <array>
#include <set>

#include "support/format.hpp"
#include "support/text.hpp"

namespace gridfit::compiler {
namespace {

constexpr std::string_view kScaledPrefix = "mul.rn.scaled";

/// 1/8, 1/4, 1/2, 2, 4 and 8.
constexpr std::array<int64_t, 6> kScaleBits{0x3E000000, 0x3E800000, 0x3F000000,
                                            0x40000000, 0x40800000, 0x41000000};

/// The index in kScaleBits, or its size.
size_t find_scale_index(const Operand& operand) {
  const int64_t bits = parse_literal_bits(operand.text, {Type::Kind::floating, 32}).value_or(0);
  return static_cast<size_t>(std::ranges::find(kScaleBits, bits) - kScaleBits.begin());
}

Operand make_scale(size_t index) {
  return {.kind = Operand::Kind::literal, .text = format_text("0f{:08X}", kScaleBits.at(index))};
}

std::string format_expansion(const Instruction& instruction, ScaleExpansion expansion) {
  const std::vector<Operand>& operands = instruction.operands;
  Instruction product{instruction.has("ftz") ? "mul.ftz.f32" : "mul.f32",
                      {{.text = "%gridfit_product"}, operands[1], operands[2]}};
  Instruction scale{"mul.rn" + instruction.opcode.substr(kScaledPrefix.size()),
                    {operands[0], product.operands[0], operands[3]},
                    instruction.guard};
  std::string absolute_value;
  if (expansion == ScaleExpansion::probe) {
    absolute_value = format_text("abs{}.f32 %gridfit_factor, {}; ", instruction.has("ftz") ? ".ftz" : "",
                                 print(operands[1]));
    for (Operand& factor : product.operands) {
      if (factor.text == operands[1].text) factor = {.text = "%gridfit_factor"};
    }
    scale.operands[2] = make_scale((find_scale_index(operands[3]) + 1) % kScaleBits.size());
  }
  return format_text("{{ .reg .b32 %gridfit_product, %gridfit_factor; {}{}; {}; }}", absolute_value,
                     print(product), print(scale));
}

/// The registers that hold a constant on some path, such as the first iteration of a loop.
class ConstantRegisters {
 public:
  explicit ConstantRegisters(const Function& function) {
    for (const Statement& statement : function.body) {
      const auto* load = std::get_if<Instruction>(&statement);
      if (load == nullptr || load->name() != "ld" || !load->guard || load->has("local")) continue;
      for_each_leaf(load->operands.at(0), [&](const Operand& leaf) { guarded_results_.insert(leaf.text); });
    }
    for (size_t previous_count = SIZE_MAX; std::exchange(previous_count, names_.size()) != names_.size();) {
      for (const Statement& statement : function.body) {
        const auto* instruction = std::get_if<Instruction>(&statement);
        if (instruction == nullptr || instruction->operands.size() < 2 || !may_give_constant(*instruction))
          continue;
        for_each_leaf(instruction->operands[0], [&](const Operand& leaf) { names_.insert(leaf.text); });
      }
    }
  }

  bool contains(const Operand& operand) const {
    bool is_constant = true;
    for_each_leaf(operand, [&](const Operand& leaf) {
      is_constant &= leaf.kind == Operand::Kind::literal || names_.contains(leaf.text);
    });
    return is_constant;
  }

 private:
  bool may_give_constant(const Instruction& instruction) const {
    const auto is_constant = [&](const Operand& operand) { return contains(operand); };
    const auto inputs = instruction.operands.begin() + 1;
    if (instruction.operands[0].kind == Operand::Kind::address) return false;
    // A variant clears the result of a guarded load first. Only inactive logical threads see that.
    if (instruction.name() == "mov" && inputs->text == "0" &&
        guarded_results_.contains(instruction.operands[0].text))
      return false;
    // ptxas may keep local memory in registers.
    if (instruction.name() == "ld") return instruction.has("local");
    if (is_one_of(instruction.name(), {"selp", "slct"}))
      return std::any_of(inputs, instruction.operands.end() - 1, is_constant);
    return std::all_of(inputs, instruction.operands.end(), is_constant);
  }

  std::set<std::string> guarded_results_;
  std::set<std::string> names_;
};

}  // namespace

bool is_foldable_scale(const Operand& operand) { return find_scale_index(operand) < kScaleBits.size(); }

void make_scaled_product(Instruction& instruction, const Operand& left, const Operand& right,
                         const Operand& scale) {
  instruction.opcode = format_text("{}{}{}.f32", kScaledPrefix, instruction.has("ftz") ? ".ftz" : "",
                                   instruction.has("sat") ? ".sat" : "");
  instruction.operands = {instruction.operands[0], left, right, scale};
}

bool is_scaled_product(const Instruction& instruction) {
  return instruction.opcode.starts_with(kScaledPrefix) && instruction.operands.size() == 4;
}

bool may_scale_products(std::string_view ptx) {
  // ptxas expands these into sequences that end in an unrounded product.
  return ptx.contains(kScaledPrefix) || ptx.contains("div.approx.f32") || ptx.contains("div.full") ||
         ptx.contains("rcp.approx.f32");
}

bool may_evaluate_scaled_product(const Module& module) {
  for (const auto& item : module.items) {
    const auto* function = std::get_if<Function>(&item);
    if (function == nullptr) continue;
    const ConstantRegisters constants(*function);
    for (const Statement& statement : function->body) {
      const auto* instruction = std::get_if<Instruction>(&statement);
      if (instruction != nullptr && is_scaled_product(*instruction) &&
          constants.contains(instruction->operands[1]) && constants.contains(instruction->operands[2]))
        return true;
    }
  }
  return false;
}

Module expand_scaled_products(Module module, ScaleExpansion expansion) {
  for (auto& item : module.items) {
    auto* function = std::get_if<Function>(&item);
    if (function == nullptr) continue;
    for (Statement& statement : function->body) {
      const auto* instruction = std::get_if<Instruction>(&statement);
      if (instruction != nullptr && is_scaled_product(*instruction))
        statement = Directive{format_expansion(*instruction, expansion)};
    }
  }
  return module;
}

}  // namespace gridfit::compiler
