// Finds the floating-point products that ptxas might fuse into sums.
#pragma once

#include <map>
#include <set>

#include "compiler/ptx/ast.hpp"

namespace gridfit::compiler {

/// An item of a module, and a statement of its body.
using StatementIndex = std::pair<size_t, size_t>;

constexpr const char* kFloatOne = "0f3F800000";

/// Calls `visit(instruction, index)` in the order of the text.
template <class AnyModule, class Visit>
void for_each_instruction(AnyModule& module, Visit visit) {
  for (size_t item = 0; item < module.items.size(); ++item) {
    auto* function = std::get_if<Function>(&module.items[item]);
    for (size_t i = 0; function != nullptr && i < function->body.size(); ++i) {
      if (auto* instruction = std::get_if<Instruction>(&function->body[i]))
        visit(*instruction, StatementIndex{item, i});
    }
  }
}

template <class AnyModule>
auto& get_instruction(AnyModule& module, StatementIndex index) {
  return std::get<Instruction>(std::get<Function>(module.items[index.first]).body[index.second]);
}

/// An operand of a sum that is a product, or its negation.
struct FmaCandidate {
  StatementIndex product;
  size_t operand = 0;
  bool negated = false;
};

/// The registers of one function, by name.
struct FunctionRegisters {
  std::set<std::string> assigned_once;
  std::set<std::string> parameters;          ///< those that parameters are loaded into
  std::map<std::string, Operand> constants;  ///< those whose only assignment is a literal

  /// Whether `operand` keeps its value after it is defined.
  bool is_stable(const Operand& operand) const;
  /// The literal that `operand` holds, or else `operand`.
  Operand resolve_constant(const Operand& operand) const;
};

FunctionRegisters classify_registers(const Function& function);

struct ProductUses {
  std::map<StatementIndex, std::vector<FmaCandidate>> sums;
  std::map<StatementIndex, FmaCandidate> scales;  ///< the `mul` of a product by a foldable scale
  std::map<StatementIndex, int> uses;             ///< of each product
  std::map<StatementIndex, int> local_sums;       ///< the uses that are sums in the product's own block
  std::map<size_t, FunctionRegisters> registers;  ///< by item
};

ProductUses find_product_uses(const Module& module);

/// The unrounded products and sums between which a value could flow. ProductUses is only a heuristic, but
/// this must be complete.
///
/// Below double precision, ptxas also drops an unrounded product by 1, and makes scaled products.
struct ContractibleOperations {
  std::set<StatementIndex> unrounded;
  std::set<StatementIndex> sums;
  std::set<StatementIndex> products;
  std::set<StatementIndex> foldable;  ///< the products that could be dropped, or folded into another
  std::set<StatementIndex> sums_of_hidden_products;  ///< whose flow starts inside an approximate instruction
};

ContractibleOperations find_contractible_operations(const Module& module);

/// Whether this is one of the named floating-point instructions, with no rounding modifier.
bool is_unrounded(const Instruction& instruction, std::initializer_list<std::string_view> names);

/// `div.approx.ftz`, which does not scale its operands.
bool is_fast_division(const Instruction& instruction);

}  // namespace gridfit::compiler
