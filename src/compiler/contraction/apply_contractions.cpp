#include "compiler/contraction/apply_contractions.hpp"

#include <algorithm>
#include <array>

#include "compiler/contraction/scaled_products.hpp"
#include "support/format.hpp"

namespace gridfit::compiler {

Module apply_contractions(Module module, const ProductUses& product_uses, const ContractionChoice& choice) {
  std::map<StatementIndex, std::vector<Statement>> before;
  std::map<StatementIndex, std::array<Operand, 2>> factors;
  size_t temporaries = 0;
  // `opcode` writes a new register, just before the statement at `index`.
  const auto insert_definition = [&](StatementIndex index, const std::string& opcode, unsigned bits,
                                     const Operand& source) {
    Operand target{.text = format_text("%gridfit_fused{}", ++temporaries)};
    auto& declarations = before[{index.first, 0}];
    declarations.insert(declarations.begin(), make_register_declaration(target.text, bits));
    before[index].emplace_back(Instruction{opcode, {target, source}});
    return target;
  };
  for (const auto& [index, candidate] : choice) {
    Instruction& consumer = get_instruction(module, index);
    const unsigned bits = consumer.get_types()[0].bits;
    const std::string type(consumer.get_modifiers().back());
    const FunctionRegisters& registers = product_uses.registers.at(index.first);
    // A factor is copied if its register may change before it is used.
    const auto [entry, is_new] = factors.try_emplace(candidate.product);
    for (size_t k = 0; is_new && k < 2; ++k) {
      const Operand& factor = get_instruction(module, candidate.product).operands[k + 1];
      entry->second.at(k) =
          registers.is_stable(factor)
              ? factor
              : insert_definition(candidate.product, format_text("mov.b{}", bits), bits, factor);
    }
    auto [left, right] = entry->second;
    Operand other_operand = consumer.operands[3 - candidate.operand];
    if (consumer.name() == "mul") {
      make_scaled_product(consumer, left, right, registers.resolve_constant(other_operand));
      continue;
    }
    const bool subtracts = consumer.name() == "sub";
    if (subtracts && candidate.operand == 1)
      other_operand = insert_definition(index, "neg." + type, bits, other_operand);
    // Machine code has the sign on a constant factor if there is one, and else not on a parameter.
    Operand& signed_factor =
        right.kind == Operand::Kind::literal || registers.parameters.contains(left.text) ? right : left;
    if (candidate.negated != (subtracts && candidate.operand == 2))
      signed_factor = insert_definition(index, "neg." + type, bits, signed_factor);
    consumer.opcode.replace(0, consumer.name().size(), "fma.rn");
    consumer.operands = {consumer.operands[0], left, right, other_operand};
  }
  for (size_t item = 0; item < module.items.size(); ++item) {
    auto* function = std::get_if<Function>(&module.items[item]);
    if (function == nullptr) continue;
    std::vector<Statement> body;
    for (size_t i = 0; i < function->body.size(); ++i) {
      if (const auto added = before.find({item, i}); added != before.end())
        std::ranges::move(added->second, std::back_inserter(body));
      body.push_back(std::move(function->body[i]));
    }
    function->body = std::move(body);
  }
  return module;
}

}  // namespace gridfit::compiler
