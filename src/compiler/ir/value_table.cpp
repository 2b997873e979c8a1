#include "compiler/ir/value_table.hpp"

#include <algorithm>
#include <bit>

#include "compiler/ir/build_arithmetic.hpp"
#include "support/format.hpp"

namespace gridfit::compiler {
namespace {

/// Longer sums are data, not indices.
constexpr size_t kMaxTerms = 12;

size_t hash_definition(const Value& definition) {
  constexpr size_t kMix = 0x9E3779B97F4A7C15;
  size_t hash = (std::hash<std::string>{}(definition.text) + definition.bits) * kMix +
                static_cast<size_t>(definition.number);
  for (const ValueId argument : definition.arguments) hash = hash * kMix + argument;
  return hash;
}

unsigned count_trailing_zeros(int64_t number) {
  return static_cast<unsigned>(std::countr_zero(static_cast<uint64_t>(number)));
}

}  // namespace

ValueId ValueTable::get_latest_dependency(const Value& definition) const {
  ValueId latest_dependency = definition.latest_dependency;
  for (const ValueId argument : definition.arguments)
    latest_dependency = std::max(latest_dependency, values_[argument].latest_dependency);
  return latest_dependency;
}

std::pair<ValueId, bool> ValueTable::intern(Value definition) {
  if (definition.op != Op::node_result) {
    const size_t hash = hash_definition(definition);
    for (auto [entry, end] = by_hash_.equal_range(hash); entry != end; ++entry) {
      const Value& known = values_[entry->second];
      if (known.op == definition.op && known.bits == definition.bits && known.number == definition.number &&
          known.arguments == definition.arguments && known.text == definition.text &&
          known.part_bits == definition.part_bits) {
        return {entry->second, false};
      }
    }
    by_hash_.emplace(hash, get_next_id());
  }
  definition.latest_dependency = get_latest_dependency(definition);
  definition.varies |= definition.op == Op::input;
  for (const ValueId argument : definition.arguments) {
    definition.from_memory |= values_[argument].from_memory;
    definition.varies |= values_[argument].varies;
  }
  values_.push_back(std::move(definition));
  return {get_next_id() - 1, true};
}

ValueId ValueTable::set_polynomial(ValueId id, Polynomial polynomial, const Interval& range) {
  polynomial.wrapped = false;
  values_[id].polynomial = std::move(polynomial);
  narrow_range(id, range);
  return id;
}

ValueId ValueTable::constant(unsigned bits, Wide number) {
  const int64_t value = bits == 1 ? static_cast<int64_t>(number & 1) : wrap_to_width(number, bits);
  const ValueId id = intern({.op = Op::constant, .bits = bits, .number = value}).first;
  return set_polynomial(id, {.constant = value}, Interval::point(value));
}

ValueId ValueTable::intern_atom(Value definition, std::optional<Interval> range, unsigned zeros) {
  if (range && range->is_point() && definition.op != Op::node_result)
    return constant(definition.bits, range->low);
  definition.known_trailing_zero_count = std::min(zeros, definition.bits);
  const Interval all = Interval::get_type_range(definition.bits, true);
  const auto [id, is_new] = intern(std::move(definition));
  return is_new ? set_polynomial(id, Polynomial::atom(id), range.value_or(all)) : id;
}

ValueId ValueTable::create_node_result(unsigned bits, std::optional<Interval> range, unsigned zeros) {
  return intern_atom(
      {.op = Op::node_result, .bits = bits, .latest_dependency = get_next_id(), .varies = true}, range,
      zeros);
}

ValueId ValueTable::create_phi_result(std::initializer_list<ValueId> sources) {
  Value definition{.op = Op::node_result, .latest_dependency = get_next_id(), .varies = true};
  std::optional<Interval> range;
  unsigned zeros = 64;
  for (const ValueId source : sources) {
    if (source == kNoValue) continue;
    definition.bits = values_[source].bits;
    definition.from_memory |= values_[source].from_memory;
    range = range.value_or(get_bounds(source, true)).hull(get_bounds(source, true));
    zeros = std::min(zeros, get_trailing_zero_count(source));
  }
  // Where a source is undefined the value is zero, and other logical threads' values may depend on it.
  if (range && std::ranges::contains(sources, kNoValue)) range = range->hull(Interval::point(0));
  const bool is_number = definition.bits > 1;
  return intern_atom(std::move(definition), is_number ? range : std::nullopt, is_number ? zeros : 0);
}

ValueId ValueTable::find_sum(const Terms& terms, unsigned bits) const {
  if (terms.size() == 1 && terms[0].is_linear() && terms[0].coefficient == 1 &&
      values_[terms[0].atoms[0]].bits == bits) {
    return terms[0].atoms[0];
  }
  const auto found = sums_.find({bits, terms});
  return found == sums_.end() ? kNoValue : found->second;
}

ValueId ValueTable::intern_sum(const Polynomial& polynomial, Interval range, Value definition) {
  const unsigned bits = definition.bits;
  const Polynomial reduced = polynomial.reduce_to_width(bits);
  range = reduced.wrapped ? compute_range(reduced, bits) : range.intersect(compute_range(reduced, bits));
  if (range.is_point()) return constant(bits, range.low);
  if (reduced.terms.size() > kMaxTerms) {
    const bool fits = range.is_within(Interval::get_type_range(bits, true));
    return intern_atom(std::move(definition), fits ? std::optional(range) : std::nullopt);
  }
  if (const ValueId known = find_sum(reduced.terms, bits); known != kNoValue) {
    const int64_t distance = wrap_to_width(Wide{reduced.constant} - values_[known].polynomial.constant, bits);
    if (distance == 0) return set_polynomial(known, reduced, range);
    definition = {.op = Op::add,
                  .bits = bits,
                  .text = format_text("add.s{} $0, $1, $2", bits),
                  .arguments = {known, constant(bits, distance)},
                  .takes_immediates = true};
    return set_polynomial(intern(std::move(definition)).first, reduced, range);
  }
  // The value must be available wherever its terms are, so it may have no later dependency than they have.
  if (definition.op != Op::node_result &&
      get_latest_dependency(definition) > get_latest_dependency(reduced.terms)) {
    const ValueId rebuilt = build_polynomial(*this, reduced, bits);
    narrow_range(rebuilt, range);
    return rebuilt;
  }
  const auto [id, is_new] = intern(std::move(definition));
  if (!is_new) return id;
  sums_[{bits, reduced.terms}] = id;
  return set_polynomial(id, reduced, range);
}

std::pair<ValueId, bool> ValueTable::intern_comparison(const Terms& sum, Wide limit, bool negated,
                                                       Value definition) {
  auto& [key, by_limit] = *comparisons_.try_emplace(sum).first;
  if (const auto known = by_limit.find(limit); known != by_limit.end()) {
    return {known->second, values_[known->second].threshold.negated != negated};
  }
  const bool is_shareable = get_latest_dependency(definition) <= get_latest_dependency(sum);
  const ValueId id = intern_atom(std::move(definition));
  values_[id].threshold = {&key, limit, negated};
  if (is_shareable) by_limit[limit] = id;
  return {id, false};
}

void ValueTable::replace(ValueId node_result, ValueId replacement) {
  Value& value = values_[node_result];
  value.op = Op::copy;
  value.text = format_text("mov.b{} $0, $1", value.bits);
  value.arguments = {replacement};
  value.takes_immediates = true;
}

ValueId ValueTable::get_latest_dependency(const Terms& terms) const {
  ValueId latest_dependency = kNoValue;
  for (const Term& term : terms) {
    for (const ValueId atom : term.atoms)
      latest_dependency = std::max(latest_dependency, values_[atom].latest_dependency);
  }
  return latest_dependency;
}

Interval ValueTable::compute_range(const Polynomial& polynomial, unsigned bits) const {
  Interval total = Interval::point(polynomial.constant);
  for (const Term& term : polynomial.terms) {
    Interval factors = Interval::point(term.coefficient);
    for (const ValueId atom : term.atoms) {
      if (atom != kNoValue) factors = factors * values_[atom].range;
    }
    total = total + factors;
  }
  // A remainder, x - x / d * d, has a narrower range than its terms imply.
  const ValueId known = find_sum(polynomial.terms, bits);
  if (known == kNoValue) return total;
  const Wide distance = Wide{polynomial.constant} - values_[known].polynomial.constant;
  return total.intersect(values_[known].range + Interval::point(distance));
}

unsigned ValueTable::get_trailing_zero_count(const Terms& terms) const {
  unsigned min_count = 64;
  for (const Term& term : terms) {
    unsigned zeros = count_trailing_zeros(term.coefficient);
    for (const ValueId atom : term.atoms) zeros += values_[atom].known_trailing_zero_count;
    min_count = std::min(min_count, zeros);
  }
  return min_count;
}

unsigned ValueTable::get_trailing_zero_count(ValueId id) const {
  const Polynomial& polynomial = values_[id].polynomial;
  return std::min(get_trailing_zero_count(polynomial.terms), count_trailing_zeros(polynomial.constant));
}

bool ValueTable::is_exact(ValueId id, bool is_signed) const {
  return values_[id].range.is_within(Interval::get_type_range(values_[id].bits, is_signed));
}

Interval ValueTable::get_bounds(ValueId id, bool is_signed) const {
  const Value& value = values_[id];
  if (is_exact(id, is_signed)) return value.range;
  if (!is_signed && is_exact(id, true) && value.range.high < 0)
    return value.range + Interval::point(Wide{1} << value.bits);
  return Interval::get_type_range(value.bits, is_signed);
}

}  // namespace gridfit::compiler
