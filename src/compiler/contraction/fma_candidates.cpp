#include "compiler/contraction/fma_candidates.hpp"

#include <algorithm>
#include <array>

#include "compiler/contraction/scaled_products.hpp"
#include "support/text.hpp"

namespace gridfit::compiler {
namespace {

enum class RoundingRole {
  product,         ///< an unrounded `mul`
  sum,             ///< an unrounded `add` or `sub`
  hidden_product,  ///< an approximate instruction whose expansion may end in a multiplication
  rounded,         ///< no unrounded value passes through it
  transparent,     ///< it may pass an operand on unchanged
};

RoundingRole classify_rounding(const Instruction& instruction) {
  if (is_unrounded(instruction, {"mul"})) return RoundingRole::product;
  if (is_unrounded(instruction, {"add", "sub"})) return RoundingRole::sum;
  if (!instruction.has("approx") && !instruction.has("full"))
    return instruction.has("rn") || instruction.name() == "setp" ? RoundingRole::rounded
                                                                 : RoundingRole::transparent;
  const bool is_one_machine_instruction = is_fast_division(instruction)
                                              ? instruction.operands[1].text == kFloatOne
                                              : instruction.has("ftz") && instruction.name() != "div";
  return is_one_machine_instruction ? RoundingRole::rounded : RoundingRole::hidden_product;
}

/// The data flow of unrounded values between registers.
class UnroundedDataFlow {
 public:
  void add(const Instruction& instruction, StatementIndex index) {
    const auto [targets, sources] = collect_operand_names(instruction, index.first);
    if (is_one_of(instruction.name(), {"mul", "div"})) append(factors_, sources);
    switch (classify_rounding(instruction)) {
      case RoundingRole::product:
        products_[index] = {targets, instruction.has("f64"), instruction.has("ftz")};
        break;
      case RoundingRole::sum: sums_[index] = sources; break;
      case RoundingRole::hidden_product: append(hidden_, targets); break;
      case RoundingRole::transparent: add_edges(sources, targets); break;
      case RoundingRole::rounded: break;
    }
  }

  ContractibleOperations get_contractible_operations() const {
    std::vector<Name> product_names = hidden_;
    std::vector<Name> summed;
    for (const auto& [index, product] : products_) append(product_names, product.targets);
    for (const auto& [index, names] : sums_) append(summed, names);
    const std::set<Name> from_product = compute_closure(product_names, forward_);
    const std::set<Name> from_hidden = compute_closure(hidden_, forward_);
    const std::set<Name> to_sum = compute_closure(summed, backward_);
    const std::set<Name> to_factor = compute_closure(factors_, backward_);
    ContractibleOperations contractible;
    for (const auto& [index, product] : products_) {
      contractible.unrounded.insert(index);
      if (intersects(product.targets, to_sum)) contractible.products.insert(index);
      // A product that flushes denormals is not an identity even if its factor is 1, so ptxas keeps it.
      if (!product.is_double && (!product.flushes || intersects(product.targets, to_factor)))
        contractible.foldable.insert(index);
    }
    for (const auto& [index, names] : sums_) {
      contractible.unrounded.insert(index);
      if (intersects(names, from_product)) contractible.sums.insert(index);
      if (intersects(names, from_hidden)) contractible.sums_of_hidden_products.insert(index);
    }
    return contractible;
  }

 private:
  using Name = std::pair<size_t, std::string>;  ///< a function and a register; "" is all memory

  struct Product {
    std::vector<Name> targets;
    bool is_double = false;
    bool flushes = false;
  };

  /// The names that `instruction` writes, and those that it reads.
  static std::array<std::vector<Name>, 2> collect_operand_names(const Instruction& instruction, size_t item) {
    std::array<std::vector<Name>, 2> names;
    for (const Operand& operand : instruction.operands) {
      std::vector<Name>& list = names.at(&operand == instruction.operands.data() ? 0 : 1);
      if (operand.kind == Operand::Kind::address) {
        // ptxas may keep local memory and parameters in registers.
        if (!instruction.has("global")) list.emplace_back(0, "");
      } else {
        for_each_leaf(operand, [&](const Operand& leaf) {
          if (leaf.kind == Operand::Kind::name) list.emplace_back(item, leaf.text);
        });
      }
    }
    return names;
  }

  void add_edges(const std::vector<Name>& sources, const std::vector<Name>& targets) {
    for (const Name& source : sources) {
      for (const Name& target : targets) {
        forward_.emplace(source, target);
        backward_.emplace(target, source);
      }
    }
  }

  static void append(std::vector<Name>& to, const std::vector<Name>& names) {
    to.insert(to.end(), names.begin(), names.end());
  }

  static std::set<Name> compute_closure(std::vector<Name> pending, const std::multimap<Name, Name>& edges) {
    std::set<Name> reached;
    while (!pending.empty()) {
      const auto [name, is_new] = reached.insert(pending.back());
      pending.pop_back();
      for (auto [edge, end] = edges.equal_range(*name); is_new && edge != end; ++edge)
        pending.push_back(edge->second);
    }
    return reached;
  }

  static bool intersects(const std::vector<Name>& names, const std::set<Name>& set) {
    return std::ranges::any_of(names, [&](const Name& name) { return set.contains(name); });
  }

  std::map<StatementIndex, Product> products_;
  std::map<StatementIndex, std::vector<Name>> sums_;
  std::vector<Name> hidden_, factors_;
  std::multimap<Name, Name> forward_, backward_;
};

/// Follows products through copies and negations, in the order of the text.
class ProductTracker {
 public:
  ProductTracker(const Function& function, size_t item, ProductUses& product_uses)
      : function_(function),
        item_(item),
        product_uses_(product_uses),
        registers_(product_uses.registers[item] = classify_registers(function)) {}

  void run() {
    for (size_t i = 0; i < function_.body.size(); ++i) {
      if (is_block_boundary(function_.body[i])) block_start_ = i;
      const auto* instruction = std::get_if<Instruction>(&function_.body[i]);
      if (instruction == nullptr || instruction->operands.empty()) continue;
      std::optional<FmaCandidate> result = record_uses(*instruction, i);
      if (is_unrounded(*instruction, {"mul"}) && !instruction->guard && !instruction->has("sat"))
        result = FmaCandidate{{item_, i}};
      record_result(instruction->operands[0], result);
    }
  }

 private:
  static bool is_block_boundary(const Statement& statement) {
    const auto* instruction = std::get_if<Instruction>(&statement);
    const auto* label = std::get_if<Label>(&statement);
    return (label != nullptr && label->name.contains("BB")) ||
           (instruction != nullptr && instruction->name() == "bra");
  }

  /// Returns the product that `instruction` copies or negates, if any.
  std::optional<FmaCandidate> record_uses(const Instruction& instruction, size_t index) {
    const bool is_copy = is_one_of(instruction.name(), {"mov", "neg"}) && !instruction.guard;
    std::optional<FmaCandidate> copied;
    for (size_t k = 1; k < instruction.operands.size(); ++k) {
      for_each_leaf(instruction.operands[k], [&](const Operand& leaf) {
        const auto found = products_.find(leaf.text);
        if (found == products_.end()) return;
        const FmaCandidate candidate{found->second.product, k,
                                     found->second.negated != (instruction.name() == "neg")};
        if (is_copy && &leaf == &instruction.operands[k]) {
          copied = candidate;
          return;
        }
        ++product_uses_.uses[candidate.product];
        if (instruction.name() == "mul" && instruction.operands.size() == 3 && !candidate.negated &&
            is_foldable_scale(registers_.resolve_constant(instruction.operands[3 - k])))
          product_uses_.scales[{item_, index}] = candidate;
        if (!is_unrounded(instruction, {"add", "sub"})) return;
        product_uses_.sums[{item_, index}].push_back(candidate);
        if (candidate.product.second >= block_start_) ++product_uses_.local_sums[candidate.product];
      });
    }
    return copied;
  }

  void record_result(const Operand& target, const std::optional<FmaCandidate>& result) {
    for_each_leaf(target, [&](const Operand& leaf) { products_.erase(leaf.text); });
    if (!result || target.kind != Operand::Kind::name) return;
    products_[target.text] = *result;
    // A register with several assignments is used by a phi.
    if (!registers_.assigned_once.contains(target.text) && target.text.starts_with('%'))
      ++product_uses_.uses[result->product];
  }

  const Function& function_;
  size_t item_;
  ProductUses& product_uses_;
  const FunctionRegisters& registers_;
  std::map<std::string, FmaCandidate> products_;  ///< by the register that holds each
  size_t block_start_ = 0;
};

}  // namespace

bool FunctionRegisters::is_stable(const Operand& operand) const {
  return operand.kind == Operand::Kind::literal ||
         (operand.text.starts_with('%') && assigned_once.contains(operand.text));
}

Operand FunctionRegisters::resolve_constant(const Operand& operand) const {
  const auto found = constants.find(operand.text);
  return found != constants.end() ? found->second : operand;
}

FunctionRegisters classify_registers(const Function& function) {
  FunctionRegisters registers;
  std::set<std::string> assigned;
  for (const Statement& statement : function.body) {
    const auto* instruction = std::get_if<Instruction>(&statement);
    if (instruction == nullptr || instruction->operands.empty()) continue;
    for_each_leaf(instruction->operands[0], [&](const Operand& leaf) {
      if (assigned.insert(leaf.text).second) {
        registers.assigned_once.insert(leaf.text);
        if (is_one_of(instruction->opcode, {"mov.f32", "mov.f64"}) && !instruction->guard &&
            instruction->operands.back().kind == Operand::Kind::literal)
          registers.constants[leaf.text] = instruction->operands.back();
      } else {
        registers.assigned_once.erase(leaf.text);
        registers.constants.erase(leaf.text);
      }
      if (instruction->opcode.starts_with("ld.param")) registers.parameters.insert(leaf.text);
    });
  }
  return registers;
}

bool is_fast_division(const Instruction& instruction) {
  return instruction.opcode == "div.approx.ftz.f32" && instruction.operands.size() == 3;
}

bool is_unrounded(const Instruction& instruction, std::initializer_list<std::string_view> names) {
  if (!is_one_of(instruction.name(), names) || instruction.operands.size() != 3) return false;
  const std::vector<Type> types = instruction.get_types();
  const auto is_rounding = [](std::string_view modifier) {
    return is_one_of(modifier, {"rn", "rz", "rm", "rp"});
  };
  return types.size() == 1 && types[0].is_float() &&
         std::ranges::none_of(instruction.get_modifiers(), is_rounding);
}

ContractibleOperations find_contractible_operations(const Module& module) {
  UnroundedDataFlow flow;
  for_each_instruction(
      module, [&](const Instruction& instruction, StatementIndex index) { flow.add(instruction, index); });
  return flow.get_contractible_operations();
}

ProductUses find_product_uses(const Module& module) {
  ProductUses products;
  for (size_t item = 0; item < module.items.size(); ++item) {
    if (const auto* function = std::get_if<Function>(&module.items[item]))
      ProductTracker(*function, item, products).run();
  }
  return products;
}

}  // namespace gridfit::compiler
