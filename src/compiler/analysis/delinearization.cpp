#include "compiler/analysis/delinearization.hpp"

#include <bit>
#include <set>

#include "compiler/analysis/provenance.hpp"
#include "compiler/analysis/symbolic_thread.hpp"
#include "support/text.hpp"

namespace gridfit::compiler {
namespace {

/// A shorter axis, such as three colour channels, is not worth coarsening.
constexpr uint64_t kMinAxisLength = 4;

/// The divisor of a division or a remainder by a constant, or 0.
uint64_t get_constant_divisor(const ValueTable& values, const Value& value, std::string_view name) {
  if (value.arguments.size() != 2 || !values.is_constant(value.arguments[1])) return 0;
  const auto number = static_cast<uint64_t>(values[value.arguments[1]].number);
  if (is_one_of(name, {"div", "rem"})) return number;
  if (name == "shr") return number < 32 ? uint64_t{1} << number : 0;
  if (name != "and") return 0;
  return std::has_single_bit(number + 1) ? number + 1 : (std::has_single_bit(-number) ? -number : 0);
}

/// The thread counts, up to `max_period`, at which a quotient or remainder of the index wraps or advances.
std::set<uint64_t> find_index_periods(const SymbolicThread& thread, uint64_t max_period) {
  const ValueTable& values = thread.program.values;
  // The distance in threads that increments each atom.
  std::map<ValueId, uint64_t> steps{{thread.position[0], 1}};
  std::set<ValueId> used;
  visit_dependencies(thread.program, collect_addresses_and_conditions(thread.program),
                     [&](ValueId id, const Value&) { return used.insert(id).second; });
  std::set<uint64_t> found;
  for (const ValueId id : used) {
    const Value& value = values[id];
    const std::string_view name = std::string_view(value.text).substr(0, value.text.find('.'));
    const uint64_t divisor = get_constant_divisor(values, value, name);
    if (divisor == 0) continue;
    uint64_t step = UINT64_MAX;
    for (const Term& term : values[value.arguments[0]].polynomial.terms) {
      const auto own = steps.find(term.atoms[0]);
      if (own != steps.end() && term.is_linear() && term.coefficient == 1) step = std::min(step, own->second);
    }
    if (step > max_period / divisor) continue;
    found.insert(step * divisor);
    steps[id] = is_one_of(name, {"div", "shr"}) ? step * divisor : step;
  }
  return found;
}

}  // namespace

Delinearization infer_delinearization(const StructuredKernel& kernel, const Preconditions& preconditions) {
  const Extent threads = Shape{preconditions.max_grid, preconditions.block}.get_thread_extent();
  Delinearization delinearization{};
  if (get_volume(preconditions.block) != preconditions.block[0]) return delinearization;
  const size_t max_split_count = get_volume(threads) == threads[0] ? 2 : 1;
  size_t axis = 0;
  uint64_t inner_size = 1;
  for (const uint64_t period : find_index_periods(
           trace_symbolic_thread(kernel, preconditions.scalars, true, preconditions.block), threads[0] / 2)) {
    if (axis == max_split_count || period % inner_size != 0 || period / inner_size < kMinAxisLength) continue;
    delinearization.at(axis++) = period / inner_size;
    inner_size = period;
  }
  return delinearization;
}

}  // namespace gridfit::compiler
