#include "compiler/analysis/reduction_matcher.hpp"

#include <algorithm>

namespace gridfit::compiler {

size_t get_first_accumulator_index(const Value& value) {
  const size_t count = value.arguments.size();
  if (value.text.starts_with("add.") && !value.text.contains(".sat")) return 0;
  // Only the addend of an fma can be the accumulator, and a literal addend is not among the arguments.
  const bool is_fma = value.text.starts_with("fma.rn.f") && value.text.ends_with(format_text("${}", count));
  return is_fma ? count - 1 : count;
}

void ReductionMatcher::add_loop(const Node& loop) {
  for (const Phi& phi : loop.phis) {
    if (!values_.is_false(phi.first) || !values_.is_atom(phi.result) || phi.result == loop.counter) continue;
    for (const Phi& exit : loop.exits) {
      if (exit.first == phi.second && accumulates(phi.second, phi.result)) reductions_.insert(exit.result);
    }
  }
}

bool ReductionMatcher::is_reduction(ValueId id) const {
  if (values_.is_false(id) || reductions_.contains(id)) return true;
  const auto [source, end] = phi_sources_.equal_range(id);
  return values_[id].latest_dependency == id && std::distance(source, end) == 2 &&
         std::all_of(source, end,
                     [&](const auto& entry) { return entry.second < id && is_reduction(entry.second); });
}

bool ReductionMatcher::accumulates(ValueId id, ValueId accumulator) {
  if (id == accumulator) return true;
  const Value& value = values_[id];
  if (!values_.is_atom(id)) return matches_integer_sum(value, accumulator);
  if (value.op == Op::select) return matches_select(value, accumulator);
  if (value.op == Op::node_result) return matches_phi(id, accumulator);
  return matches_float_sum(value, accumulator);
}

bool ReductionMatcher::matches_integer_sum(const Value& value, ValueId accumulator) {
  return std::ranges::any_of(value.polynomial.terms, [&](const Term& term) {
    return term.is_linear() && term.coefficient == 1 && values_[term.atoms[0]].bits == value.bits &&
           numbering_.get_number(value.polynomial - Polynomial{{term}}, value.bits) &&
           accumulates(term.atoms[0], accumulator);
  });
}

bool ReductionMatcher::matches_select(const Value& value, ValueId accumulator) {
  return numbering_.get_number(value.arguments[2]) && accumulates(value.arguments[0], accumulator) &&
         accumulates(value.arguments[1], accumulator);
}

bool ReductionMatcher::matches_phi(ValueId id, ValueId accumulator) {
  const auto [source, end] = phi_sources_.equal_range(id);
  const auto is_earlier_sum = [&](const auto& entry) {
    return entry.second < id && accumulates(entry.second, accumulator);
  };
  return std::distance(source, end) == 2 && std::all_of(source, end, is_earlier_sum);
}

bool ReductionMatcher::matches_float_sum(const Value& value, ValueId accumulator) {
  const std::vector<ValueId>& arguments = value.arguments;
  for (size_t i = get_first_accumulator_index(value); i < arguments.size(); ++i) {
    const auto is_addend = [&](const ValueId& other) {
      return &other == &arguments[i] || numbering_.get_number(other);
    };
    if (std::ranges::all_of(arguments, is_addend) && accumulates(arguments[i], accumulator)) return true;
  }
  return false;
}

}  // namespace gridfit::compiler
