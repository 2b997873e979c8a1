#include "compiler/contraction/explicit_contraction.hpp"

#include <algorithm>
#include <array>
#include <map>
#include <set>

#include "compiler/contraction/apply_contractions.hpp"
#include "compiler/contraction/approximate_division.hpp"
#include "compiler/contraction/direct_comparisons.hpp"
#include "compiler/contraction/scaled_products.hpp"
#include "compiler/ptx/source_line.hpp"
#include "support/error.hpp"
#include "support/parallel.hpp"
#include "support/text.hpp"

namespace gridfit::compiler {
namespace {

/// Each costs one run of ptxas.
constexpr size_t kMaxTrialCount = 96;

void round_to_nearest(Instruction& instruction) {
  instruction.opcode.insert(instruction.name().size(), ".rn");
}

/// Adding `.rn` can also change how ptxas folds constants, signs and duplicates. That preserves results, but
/// makes the machine code differ. It is enough to mark one end of every path from a product to a sum, and the
/// products that could be folded into each other.
enum class Marking { everything, exposed_sums, exposed_products };

/// One way to write a choice in PTX. All compute the same, but only some may give the same machine code.
struct Spelling {
  Marking marking;
  bool has_direct_comparisons = false;
};

constexpr std::array<Spelling, 5> kSpellings{{{Marking::everything},
                                              {Marking::everything, true},
                                              {Marking::exposed_sums},
                                              {Marking::exposed_sums, true},
                                              {Marking::exposed_products}}};

Module apply_marking(Module module, Marking marking) {
  const ContractibleOperations contractible = find_contractible_operations(module);
  std::set<StatementIndex> exposed =
      marking == Marking::exposed_sums ? contractible.sums : contractible.products;
  exposed.insert(contractible.sums_of_hidden_products.begin(), contractible.sums_of_hidden_products.end());
  exposed.insert(contractible.foldable.begin(), contractible.foldable.end());
  for (const StatementIndex& index : marking == Marking::everything ? contractible.unrounded : exposed) {
    round_to_nearest(get_instruction(module, index));
  }
  return module;
}

/// Throws Unsupported. `problem` completes the sentence "it ...".
[[noreturn]] void reject_statement(const Module& module, StatementIndex index, std::string_view problem,
                                   std::string_view advice = "") {
  const std::string line =
      get_source_line(module, std::get<Function>(module.items[index.first]), index.second);
  fail<Unsupported>("{}{}{}{}{}", problem, line.empty() ? "" : ", at " + line, advice.empty() ? "" : "; ",
                    advice, line.empty() ? " (-lineinfo shows the source line)" : "");
}

[[noreturn]] void reject_contraction(const Module& module, StatementIndex index) {
  if (is_unrounded(get_instruction(module, index), {"add", "sub"}))
    reject_statement(module, index, "has a sum whose fusing with a product could not be reproduced",
                     "fmaf or __fadd_rn there, or their forms for its type, would help");
  reject_statement(module, index, "has a product times a power of two whose folding could not be reproduced",
                   "scaling one operand first, as in (0.5f * a) * b, would help");
}

class ContractionSolver {
 public:
  ContractionSolver(Module module, const MachineCodeQueries& queries)
      : module_(std::move(module)), queries_(queries), product_uses_(find_product_uses(module_)) {}

  /// Right for most kernels, at the cost of one run of ptxas.
  std::optional<Module> try_default_choice() {
    return confirm_choice(choose_fully_summed_products(), kSpellings[0]);
  }

  Module solve(const MachineOperationMap& operations) {
    const ContractionChoice inferred = infer_contractions(product_uses_, operations);
    if (auto found = find_first_match({inferred})) return std::move(*found);
    if (const auto index = find_unexplained_statement(module_, operations, inferred))
      reject_contraction(module_, *index);
    if (auto found = search(inferred)) return std::move(*found);
    for (const auto& [index, candidate] : inferred) {
      if (product_uses_.scales.contains(index)) reject_contraction(module_, index);
    }
    constexpr std::string_view kProblem =
        "has floating-point operations whose rounding could not be reproduced";
    if (inferred.empty()) fail<Unsupported>("{}", kProblem);
    reject_statement(module_, inferred.begin()->first, format_text("{}, starting with a fused sum", kProblem),
                     "-fmad=false would help");
  }

 private:
  /// For what the line table does not show: half precision, the driver's compiler, and shared products.
  std::optional<Module> search(const ContractionChoice& inferred) {
    if (!queries_.matches_original(module_)) return std::nullopt;
    const auto is_summed_once = [&](StatementIndex product) {
      return product_uses_.local_sums[product] == 1 && product_uses_.uses[product] == 1;
    };
    if (auto found = find_first_match(
            {choose_fully_summed_products(), choose_contractions(is_summed_once), ContractionChoice{}}))
      return found;

    const std::set<StatementIndex> fused_products = find_fused_products();
    ContractionChoice measured =
        choose_contractions([&](StatementIndex product) { return fused_products.contains(product); });
    for (const auto& [index, candidate] : inferred) {
      if (fused_products.empty() || product_uses_.scales.contains(index)) measured[index] = candidate;
    }
    if (auto found = find_first_match({measured})) return found;
    return find_first_match(get_neighbours(measured));
  }

  ContractionChoice choose_fully_summed_products() {
    return choose_contractions([&](StatementIndex product) {
      return product_uses_.local_sums[product] == product_uses_.uses[product];
    });
  }

  template <class IsFused>
  ContractionChoice choose_contractions(IsFused is_fused) {
    ContractionChoice choice;
    for (const auto& [sum, candidates] : product_uses_.sums) {
      for (const FmaCandidate& candidate : candidates) {
        if (!is_fused(candidate.product)) continue;
        const auto [entry, is_new] = choice.emplace(sum, candidate);
        const auto rank = [&](const FmaCandidate& of) {
          return std::pair(product_uses_.uses[of.product] > 1, of.product);
        };
        if (!is_new && rank(candidate) < rank(entry->second)) entry->second = candidate;
      }
    }
    return choice;
  }

  /// Rounding a product changes the machine code only if it was fused.
  std::set<StatementIndex> find_fused_products() const {
    std::set<StatementIndex> all;
    for (const auto& [sum, candidates] : product_uses_.sums) {
      for (const FmaCandidate& candidate : candidates) all.insert(candidate.product);
    }
    if (all.size() > kMaxTrialCount) return {};
    const std::vector<StatementIndex> products(all.begin(), all.end());
    std::vector<char> unchanged(products.size());
    parallel_for(products.size(), [&](size_t i) {
      Module trial = module_;
      round_to_nearest(get_instruction(trial, products[i]));
      unchanged[i] = static_cast<char>(queries_.matches_original(trial));
    });
    for (size_t i = 0; i < products.size(); ++i) {
      if (unchanged[i] != 0) all.erase(products[i]);
    }
    return all;
  }

  std::vector<ContractionChoice> get_neighbours(const ContractionChoice& choice) const {
    std::vector<ContractionChoice> found;
    for (const auto& [sum, candidates] : product_uses_.sums) {
      const auto chosen = choice.find(sum);
      if (found.size() >= kMaxTrialCount) break;
      if (chosen != choice.end()) found.emplace_back(choice).erase(sum);
      for (const FmaCandidate& other : candidates) {
        if (chosen == choice.end() || chosen->second.operand != other.operand)
          found.emplace_back(choice)[sum] = other;
      }
    }
    return found;
  }

  /// Orders the factors of each scaled product as the machine code has them.
  void order_scaled_factors(Module& module, Marking marking) const {
    const MachineOperationMap operations = queries_.read_operations(
        expand_scaled_products(apply_marking(module, marking), ScaleExpansion::probe));
    for_each_instruction(module, [&](Instruction& instruction, StatementIndex index) {
      const auto found = operations.find(index);
      if (is_scaled_product(instruction) && found != operations.end() && !found->second.scales_absolute_value)
        std::swap(instruction.operands[1], instruction.operands[2]);
    });
  }

  /// The explicit module, if `choice` gives the original's machine code.
  std::optional<Module> confirm_choice(const ContractionChoice& choice, Spelling spelling) const {
    Module module = apply_contractions(module_, product_uses_, choice);
    const auto is_scale = [&](const auto& entry) { return product_uses_.scales.contains(entry.first); };
    if (spelling.has_direct_comparisons && !make_comparisons_direct(module)) return std::nullopt;
    if (std::ranges::any_of(choice, is_scale)) order_scaled_factors(module, spelling.marking);
    const Module marked = apply_marking(module, spelling.marking);
    if (!queries_.matches_original(expand_scaled_products(marked))) return std::nullopt;
    if (may_scale_products(print(marked)) && !queries_.has_exact_scaled_products(marked)) return std::nullopt;
    return apply_marking(std::move(module), Marking::everything);
  }

  std::optional<Module> find_first_match(const std::vector<ContractionChoice>& choices) const {
    for (const Spelling spelling : kSpellings) {
      std::vector<std::optional<Module>> matches(choices.size());
      parallel_for(choices.size(), [&](size_t i) { matches[i] = confirm_choice(choices[i], spelling); });
      for (std::optional<Module>& match : matches) {
        if (match) return std::move(match);
      }
    }
    return std::nullopt;
  }

  Module module_;
  const MachineCodeQueries& queries_;
  ProductUses product_uses_;
};

}  // namespace

Module solve_contraction(const Module& module, const MachineCodeQueries& queries) {
  for_each_instruction(module, [&](const Instruction& instruction, StatementIndex index) {
    if (instruction.name() == "mul" && instruction.has("f32x2"))
      reject_statement(module, index,
                       "multiplies packed floats (f32x2), which ptxas fuses with additions despite .rn");
  });
  Module expanded = expand_fast_divisions(module);
  if (auto found = ContractionSolver(expanded, queries).try_default_choice()) return std::move(*found);

  MachineOperationMap operations = queries.read_operations(expanded);
  if (const auto divisions = find_contracted_divisions(expanded, operations); !divisions.empty()) {
    Module exposed = expand_divisions(expanded, divisions);
    if (!queries.matches_original(exposed))
      reject_statement(
          expanded, *divisions.begin(),
          "has an approximate division whose merging with the next operation could not be reproduced",
          "__fdiv_rn there would help");
    expanded = std::move(exposed);
    operations = queries.read_operations(expanded);
  }
  return ContractionSolver(std::move(expanded), queries).solve(operations);
}

}  // namespace gridfit::compiler
