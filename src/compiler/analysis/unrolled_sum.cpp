#include "compiler/analysis/unrolled_sum.hpp"

#include "compiler/analysis/reduction_matcher.hpp"

namespace gridfit::compiler {

UnrolledSum::UnrolledSum(const ValueTable& values, const Phi& accumulator, Addends expected)
    : expected_(std::move(expected)), bits_(values[accumulator.result].bits) {
  std::set<ValueId> visited;
  is_valid_ = values.is_atom(accumulator.result) &&
              split_sum(values, accumulator.second, accumulator.result, visited);
}

bool UnrolledSum::split_sum(const ValueTable& values, ValueId id, ValueId accumulator,
                            std::set<ValueId>& visited) {
  if (id == accumulator) return true;
  if (id < accumulator || !visited.insert(id).second) return false;
  const Value& value = values[id];
  if (!values.is_atom(id)) {
    // Integer and floating-point additions do not mix.
    if (visited.size() > 1 || value.polynomial.get_coefficient(accumulator) != 1) return false;
    const Polynomial added = value.polynomial - Polynomial::atom(accumulator);
    for (const Term& term : added.terms) pending_.push_back({"", {Polynomial{{term}}}});
    return added.constant == 0;
  }
  for (size_t i = get_first_accumulator_index(value); i < value.arguments.size(); ++i) {
    if (!split_sum(values, value.arguments[i], accumulator, visited)) continue;
    PendingAddend& addend = pending_.emplace_back(value.text);
    for (size_t other = 0; other < value.arguments.size(); ++other) {
      if (other != i) addend.operands.push_back(values[value.arguments[other]].polynomial);
    }
    return true;
  }
  return false;
}

void UnrolledSum::finish_copy(IndexNumbering& numbering) {
  Addends added;
  std::erase_if(pending_, [&](const PendingAddend& addend) {
    IndexNumbering::Signature numbers;
    for (const Polynomial& operand : addend.operands) {
      const std::optional<IndexNumbering::Number> number = numbering.get_number(operand, bits_);
      if (!number) return false;
      numbers.push_back(*number);
    }
    added.emplace(addend.operation, std::move(numbers));
    return true;
  });
  if (expected_.empty()) expected_ = added;
  is_valid_ &= !added.empty() && added == expected_;
}

std::optional<UnrolledSum::Addends> UnrolledSum::get_addends() const {
  return is_valid_ && pending_.empty() ? std::optional(expected_) : std::nullopt;
}

}  // namespace gridfit::compiler
