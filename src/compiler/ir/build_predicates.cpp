#include "compiler/ir/build_predicates.hpp"

#include <algorithm>
#include <set>
#include <utility>

#include "compiler/ir/build_arithmetic.hpp"
#include "support/format.hpp"

namespace gridfit::compiler {
namespace {

Value make_comparison_definition(const ValueTable& values, Op op, ValueId a, ValueId b, bool is_signed) {
  Value definition = make_binary_definition(values, op == Op::less ? "setp.lt" : "setp.eq",
                                            get_sign_letter(is_signed), a, b);
  definition.op = op;
  definition.bits = 1;
  definition.is_signed = is_signed;
  return definition;
}

/// `a < b` where neither has wrapped, so only their difference matters.
ValueId less_by_difference(ValueTable& values, Polynomial difference, Value definition) {
  const Interval range = values.compute_range(difference, 64);
  if (range.high < 0 || range.low >= 0) return values.boolean(range.high < 0);
  // -s + c < 0 is !(s < c + 1).
  const bool negated = difference.terms[0].coefficient < 0;
  const Wide limit = negated ? Wide{difference.constant} + 1 : -Wide{difference.constant};
  if (negated) difference = difference * -1;
  const Wide granularity = Wide{1} << values.get_trailing_zero_count(difference.terms);
  const auto [id, opposite] = values.intern_comparison(
      difference.terms, (limit + granularity - 1) & -granularity, negated, std::move(definition));
  return opposite ? logical_not(values, id) : id;
}

Threshold get_threshold(const ValueTable& values, ValueId literal) {
  if (values[literal].op != Op::negation) return values[literal].threshold;
  Threshold threshold = values[values[literal].arguments[0]].threshold;
  threshold.negated = !threshold.negated;
  return threshold;
}

/// Keeps only the tightest lower bound and the tightest upper bound of each sum.
void drop_implied_bounds(const ValueTable& values, std::set<ValueId>& terms) {
  std::map<std::pair<const Terms*, bool>, ValueId> tightest;
  for (const ValueId literal : std::exchange(terms, {})) {
    const Threshold bound = get_threshold(values, literal);
    if (bound.sum == nullptr) {
      terms.insert(literal);
      continue;
    }
    ValueId& best = tightest.try_emplace({bound.sum, bound.negated}, literal).first->second;
    const Wide limit = get_threshold(values, best).limit;
    if (bound.negated ? bound.limit > limit : bound.limit < limit) best = literal;
  }
  for (const auto& [side, literal] : tightest) terms.insert(literal);
}

}  // namespace

ValueId less(ValueTable& values, ValueId a, ValueId b, bool is_signed) {
  const Interval delta = values.get_bounds(a, is_signed) - values.get_bounds(b, is_signed);
  if (delta.high < 0 || delta.low >= 0 || a == b) return values.boolean(delta.high < 0);
  const Polynomial difference = values[a].polynomial - values[b].polynomial;
  if (values.is_exact(a, is_signed) && values.is_exact(b, is_signed) && !(difference * -1).wrapped) {
    return less_by_difference(values, difference,
                              make_comparison_definition(values, Op::less, a, b, is_signed));
  }
  const unsigned zeros = std::min(values.get_trailing_zero_count(values[a].polynomial.terms),
                                  values.get_trailing_zero_count(values[b].polynomial.terms));
  const LowBitSplit x = split_low_bits(values, a, zeros);
  const LowBitSplit y = split_low_bits(values, b, zeros);
  if (x.low < y.low) return logical_not(values, less(values, y.base, x.base, is_signed));
  if (x.low > 0) return less(values, x.base, y.base, is_signed);
  return values.intern_atom(make_comparison_definition(values, Op::less, a, b, is_signed));
}

ValueId equal(ValueTable& values, ValueId a, ValueId b) {
  const unsigned bits = values[a].bits;
  const Polynomial difference = (values[a].polynomial - values[b].polynomial).reduce_to_width(bits);
  if (difference.is_constant()) return values.boolean(difference.constant == 0);
  const Interval delta = values.get_bounds(a, true) - values.get_bounds(b, true);
  const unsigned zeros = std::min(values.get_trailing_zero_count(difference.terms), 62U);
  if (delta.low > 0 || delta.high < 0 || difference.constant % (int64_t{1} << zeros) != 0)
    return values.boolean(false);
  // Logical threads often add the same offset to both sides, as in `j + 1 != row_end`.
  if (difference.terms.size() < values[a].polynomial.terms.size() && !values.is_constant(b)) {
    return equal(values, subtract(values, a, b), values.constant(bits, 0));
  }
  return values.intern_atom(make_comparison_definition(values, Op::equal, a, b, true));
}

ValueId logical_not(ValueTable& values, ValueId predicate) {
  if (values.is_constant(predicate)) return values.boolean(values.is_false(predicate));
  if (values[predicate].op == Op::negation) return values[predicate].arguments[0];
  return values.intern_atom(
      {.op = Op::negation, .bits = 1, .text = "not.pred $0, $1", .arguments = {predicate}});
}

std::vector<ValueId> get_literals(const ValueTable& values, ValueId predicate) {
  if (values.is_true(predicate)) return {};
  if (values[predicate].op == Op::conjunction) return values[predicate].arguments;
  return {predicate};
}

ValueId all_of(ValueTable& values, const std::vector<ValueId>& predicates) {
  std::set<ValueId> terms;
  for (const ValueId predicate : predicates) {
    if (values.is_false(predicate)) return predicate;
    for (const ValueId literal : get_literals(values, predicate)) terms.insert(literal);
  }
  const auto holds = [&](ValueId literal) { return terms.contains(literal); };
  for (const ValueId literal : terms) {
    const Value& value = values[literal];
    if (value.op == Op::negation && std::ranges::all_of(get_literals(values, value.arguments[0]), holds)) {
      return values.boolean(false);
    }
  }
  drop_implied_bounds(values, terms);
  if (terms.size() <= 1) return terms.empty() ? values.boolean(true) : *terms.begin();
  std::string text = "and.pred $0, $1, $2";
  for (size_t i = 3; i <= terms.size(); ++i) text += format_text("; and.pred $0, $0, ${}", i);
  return values.intern_atom(
      {.op = Op::conjunction, .bits = 1, .text = text, .arguments = {terms.begin(), terms.end()}});
}

ValueId any_of(ValueTable& values, const std::vector<ValueId>& predicates) {
  std::set<std::vector<ValueId>> choices;
  for (const ValueId predicate : predicates) {
    if (!values.is_false(predicate)) choices.insert(get_literals(values, predicate));
  }
  if (choices.empty()) return values.boolean(false);
  std::vector<ValueId> common = *choices.begin();
  for (const std::vector<ValueId>& choice : choices) {
    std::erase_if(common, [&](ValueId literal) { return !std::ranges::binary_search(choice, literal); });
  }
  std::vector<ValueId> negated_terms;
  for (const std::vector<ValueId>& choice : choices) {
    const auto is_weaker = [&](const auto& other) {
      return &other != &choice && std::ranges::includes(choice, other);
    };
    if (std::ranges::any_of(choices, is_weaker)) continue;
    std::vector<ValueId> own;
    std::ranges::set_difference(choice, common, std::back_inserter(own));
    negated_terms.push_back(logical_not(values, all_of(values, own)));
  }
  common.push_back(logical_not(values, all_of(values, negated_terms)));
  return all_of(values, common);
}

ValueId select(ValueTable& values, ValueId condition, ValueId if_true, ValueId if_false) {
  if (if_true == kNoValue || values.is_false(condition)) return if_false;
  if (if_false == kNoValue || values.is_true(condition) || if_true == if_false) return if_true;
  const unsigned bits = values[if_true].bits;
  if (bits == 1) {
    if (values.is_true(if_true)) return any_of(values, {condition, if_false});
    if (values.is_true(if_false)) return any_of(values, {logical_not(values, condition), if_true});
    return any_of(values, {all_of(values, {condition, if_true}),
                           all_of(values, {logical_not(values, condition), if_false})});
  }
  return values.intern_atom(
      {.op = Op::select,
       .bits = bits,
       .text = format_text("selp.b{} $0, $1, $2, $3", bits),
       .arguments = {if_true, if_false, condition},
       .takes_immediates = true},
      values.get_bounds(if_true, true).hull(values.get_bounds(if_false, true)),
      std::min(values.get_trailing_zero_count(if_true), values.get_trailing_zero_count(if_false)));
}

}  // namespace gridfit::compiler
