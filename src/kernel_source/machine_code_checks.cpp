#include "kernel_source/machine_code_checks.hpp"

#include <algorithm>

#include "compiler/contraction/scaled_products.hpp"
#include "support/error.hpp"
#include "toolkit/cubin.hpp"
#include "toolkit/line_table.hpp"
#include "toolkit/machine_code.hpp"

namespace gridfit::kernel_source {
namespace {

using toolkit::find_machine_code;

/// Whether each function has the same literal pool in both cubins, and code that satisfies `is_equivalent`.
template <class IsEquivalent>
bool compare_functions(const compiler::Module& module, std::string_view cubin, std::string_view other_cubin,
                       IsEquivalent is_equivalent) {
  return std::ranges::all_of(module.items, [&](const auto& item) {
    const auto* function = std::get_if<compiler::Function>(&item);
    return function == nullptr ||
           (is_equivalent(find_machine_code(cubin, function->name).value_or(""),
                          find_machine_code(other_cubin, function->name).value_or("")) &&
            toolkit::get_literal_pool(cubin, function->name) ==
                toolkit::get_literal_pool(other_cubin, function->name));
  });
}

/// The statements of `module` by their lines in `text`, which is its printed form.
std::map<int64_t, compiler::StatementIndex> map_lines_to_statements(const compiler::Module& module,
                                                                    std::string_view text) {
  std::map<int64_t, compiler::StatementIndex> statements;
  int64_t line = 1;
  for (size_t item = 0; item < module.items.size(); ++item) {
    const auto* function = std::get_if<compiler::Function>(&module.items[item]);
    if (function == nullptr || !function->parse_error.empty()) continue;
    for (size_t i = 0; i < function->body.size(); ++i) {
      const auto* instruction = std::get_if<compiler::Instruction>(&function->body[i]);
      const auto* directive = std::get_if<compiler::Directive>(&function->body[i]);
      if (instruction == nullptr && directive == nullptr) continue;
      const std::string statement = instruction != nullptr ? print(*instruction) + ";" : directive->text;
      const std::string_view consumed = text.substr(0, text.find(statement) + statement.size());
      line += std::ranges::count(consumed, '\n');
      text.remove_prefix(consumed.size());
      // A directive with a brace is an expanded scaled product.
      if (instruction != nullptr || statement.starts_with('{')) statements[line] = {item, i};
    }
  }
  return statements;
}

void record_operation(const toolkit::MachineInstruction& instruction,
                      compiler::MachineOperations& operations) {
  using enum toolkit::MachineInstruction::Operation;
  operations.multiplies |= instruction.get_operation() == multiply;
  operations.adds |= instruction.get_operation() == add;
  operations.fuses |= instruction.get_operation() == fused_multiply_add;
  operations.scales |= instruction.is_scaled_product();
  operations.scales_absolute_value |=
      instruction.is_scaled_product() && instruction.has_absolute_first_factor();
}

}  // namespace

bool has_same_code(const compiler::Module& module, const std::string& kernel, std::string_view cubin,
                   std::string_view other_cubin) {
  return find_machine_code(other_cubin, kernel) &&
         compare_functions(module, cubin, other_cubin, std::equal_to{});
}

compiler::MachineOperationMap read_machine_operations(const compiler::Module& module,
                                                      const std::string& kernel,
                                                      const AssembleFunction& assemble) {
  const std::string text = print(module);
  const std::string cubin = assemble(text);
  compiler::MachineOperationMap operations;
  if (!toolkit::has_known_encoding(cubin)) return operations;
  const std::map<int64_t, compiler::StatementIndex> statements = map_lines_to_statements(module, text);
  std::map<size_t, std::string_view> code_by_item;
  for (const toolkit::LineRange& range : toolkit::read_ptx_line_table(cubin)) {
    const auto statement = statements.find(range.line);
    if (statement == statements.end()) continue;
    const auto [code, is_new] = code_by_item.try_emplace(statement->second.first);
    if (is_new) {
      // Without -rdc, the code of a callee is part of the kernel's.
      const std::string& name = std::get<compiler::Function>(module.items[code->first]).name;
      code->second = find_machine_code(cubin, name).value_or(find_machine_code(cubin, kernel).value_or(""));
    }
    if (range.begin >= range.end || range.end > code->second.size()) continue;
    for (const toolkit::MachineInstruction& instruction :
         toolkit::decode_instructions(code->second.substr(range.begin, range.end - range.begin))) {
      if (instruction.get_operation() != toolkit::MachineInstruction::Operation::other)
        record_operation(instruction, operations[statement->second]);
    }
  }
  return operations;
}

std::optional<std::string> assemble_scaled_products(const compiler::Module& module,
                                                    const AssembleFunction& assemble) {
  if (compiler::may_evaluate_scaled_product(module)) return std::nullopt;
  const std::string text = print(compiler::expand_scaled_products(module));
  const std::string probe_text =
      print(compiler::expand_scaled_products(module, compiler::ScaleExpansion::probe));
  std::string cubin = assemble(text);
  if (!toolkit::has_known_encoding(cubin)) return std::nullopt;
  const std::string probe = probe_text == text ? cubin : assemble(probe_text);
  if (!compare_functions(module, cubin, probe, toolkit::differs_only_in_scales)) return std::nullopt;
  return cubin;
}

std::string assemble_variant(const std::string& ptx, const AssembleFunction& assemble) {
  if (!compiler::may_scale_products(ptx)) return assemble(ptx);
  std::optional<std::string> cubin = assemble_scaled_products(compiler::parse_module(ptx), assemble);
  if (!cubin)
    fail<Unsupported>("has a product times a power of two that ptxas folds differently in a variant");
  return std::move(*cubin);
}

}  // namespace gridfit::kernel_source
