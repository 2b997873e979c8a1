#include "variant/preconditions.hpp"

#include <cstring>
#include <utility>

namespace gridfit {

int64_t ArgumentField::read(void* const* arguments) const {
  uint64_t bits = 0;
  std::memcpy(&bits, static_cast<const char*>(arguments[parameter]) + offset, bytes);
  const unsigned unused = 64 - 8 * bytes;
  return static_cast<int64_t>(bits << unused) >> unused;
}

void ArgumentField::write(void* const* arguments, int64_t value) const {
  std::memcpy(static_cast<char*>(arguments[parameter]) + offset, &value, bytes);
}

uint64_t ArgumentPolynomial::evaluate(void* const* arguments) const {
  auto sum = static_cast<uint64_t>(constant);
  for (const Term& term : terms) {
    auto product = static_cast<uint64_t>(term.coefficient);
    for (const ArgumentField& factor : term.factors) product *= static_cast<uint64_t>(factor.read(arguments));
    sum += product;
  }
  return sum;
}

bool Preconditions::matches_launch(const Shape& shape, uint64_t shared, void* const* arguments,
                                   const FindAllocation& find) const {
  if (shape.block != block || shared != shared_bytes || !allows_grid(shape.grid)) return false;
  for (const ScalarRule& rule : scalars) {
    if (!rule.allows(rule.field.read(arguments))) return false;
  }
  for (const BufferRule& rule : buffers) {
    if ((static_cast<uint64_t>(rule.field.read(arguments)) & (rule.alignment - 1)) != 0) return false;
  }
  return matches_allocations(arguments, find);
}

void Preconditions::drop_false_allocation_facts(void* const* arguments, const FindAllocation& find) {
  const bool was_padded = std::exchange(padded, false);
  const bool is_distinct = distinct && matches_allocations(arguments, find);
  distinct = false;
  padded = was_padded;
  padded = padded && matches_allocations(arguments, find);
  distinct = is_distinct;
}

bool Preconditions::matches_allocations(void* const* arguments, const FindAllocation& find) const {
  if (!distinct && !padded) return true;
  if (buffers.size() > kMaxCheckedBuffers) return false;
  std::array<uint64_t, kMaxCheckedBuffers> allocation_starts;
  for (size_t i = 0; i < buffers.size(); ++i) {
    const BufferRule& rule = buffers[i];
    const auto pointer = static_cast<uint64_t>(rule.field.read(arguments));
    allocation_starts[i] = 0;
    if (pointer == 0) continue;  // an optional buffer that is absent
    const uint64_t anchor = pointer + rule.anchor.evaluate(arguments);
    const std::optional<AddressRange> allocation = find(anchor);
    if (!allocation || !allocation->contains(anchor + rule.anchor_margin)) return false;
    if (padded && allocation->end() % kVectorBytes != 0) return false;
    allocation_starts[i] = allocation->begin;
    for (size_t j = 0; distinct && j < i; ++j) {
      if (allocation_starts[j] == allocation->begin && (rule.written || buffers[j].written)) return false;
    }
  }
  return true;
}

}  // namespace gridfit
