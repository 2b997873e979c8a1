// Every logical block computes the same shared addresses, so that arithmetic is done once. An access names
// the array and the copy that it uses, and lay_out_shared_memory gives those their physical addresses.
#include <algorithm>

#include "compiler/coarsen/coarsener.hpp"
#include "compiler/ir/build_arithmetic.hpp"

namespace gridfit::compiler {

void ThreadCoarsener::declare_shared_arrays() {
  const auto align = [](uint64_t address, const Variable& variable) {
    const uint64_t alignment = std::max<uint64_t>(variable.alignment, kVectorBytes);
    return ceil_div(address, alignment) * alignment;
  };
  // Dynamic variables come last, and all start at one address.
  shared_addresses_.resize(kernel_.shared.size());
  uint64_t end = 0;
  uint64_t dynamic_address = 0;
  for (size_t i = 0; i < kernel_.shared.size(); ++i) {
    const uint64_t bytes = kernel_.shared[i].get_byte_count();
    if (bytes != 0) dynamic_address = end = (shared_addresses_[i] = align(end, kernel_.shared[i])) + bytes;
  }
  for (const Variable& variable : kernel_.shared) {
    if (variable.get_byte_count() == 0) dynamic_address = align(dynamic_address, variable);
  }
  std::map<uint64_t, uint64_t> bytes_by_address;
  for (size_t i = 0; i < kernel_.shared.size(); ++i) {
    const uint64_t bytes = kernel_.shared[i].get_byte_count();
    if (bytes == 0) shared_addresses_[i] = dynamic_address;
    bytes_by_address[shared_addresses_[i]] = bytes == 0 ? preconditions_.shared_bytes : bytes;
  }
  if (bytes_by_address.size() < 2) options_.partition.separates_shared_variables = false;
  if (options_.partition.separates_shared_variables) {
    for (const auto& [address, bytes] : bytes_by_address) program_.shared_arrays.push_back({bytes});
  } else if (!bytes_by_address.empty()) {
    program_.shared_arrays = {{bytes_by_address.rbegin()->first + bytes_by_address.rbegin()->second}};
  }
}

ValueId ThreadCoarsener::build_shared_address(size_t variable) {
  const uint64_t address = shared_addresses_[variable];
  if (!options_.partition.separates_shared_variables) return values_.constant(32, address);
  // As an atom, so that an address's polynomial names its array.
  return values_.intern_atom({.op = Op::input, .bits = 32, .text = format_text("mov.u32 $0, {}", address)},
                             Interval{address, address + kVectorBytes}, 4);
}

ValueId ThreadCoarsener::build_shared_window() {
  return values_.intern_atom({.op = Op::input, .bits = 64, .text = "mov.u64 $0, 0; cvta.shared.u64 $0, $0"},
                             {}, 4);
}

void ThreadCoarsener::resolve_shared_address(const Operation& operation, AccessOperands& operands) {
  const bool is_access = operation.kind == Operation::Kind::load ||
                         operation.kind == Operation::Kind::store ||
                         operation.kind == Operation::Kind::atomic;
  const bool is_generic =
      operation.memory.space == AddressSpace::generic && kernel_.has_generic_shared_addresses;
  if (!is_access || (operation.memory.space != AddressSpace::shared && !is_generic)) return;
  ValueId& address = operands.inputs[0];
  if (is_generic) {
    const ValueId window = build_shared_window();
    if (values_[address].polynomial.get_coefficient(window) != 1)
      fail<Unsupported>("has a pointer that may be to shared or to other memory");
    address = subtract(values_, address, window);
  }
  if (program_.shared_arrays.empty()) fail<Unsupported>("accesses shared memory that it does not declare");
  if (operation.kind == Operation::Kind::atomic && operation.is_float)
    fail<Unsupported>("has floating-point atomics on shared memory, whose rounding depends on their order");
  address = resize(values_, address, 32, false);
  operands.shared_array = 0;
  if (!options_.partition.separates_shared_variables) return;

  std::map<uint64_t, ValueId> bases;
  for (size_t i = 0; i < shared_addresses_.size(); ++i) bases[shared_addresses_[i]] = build_shared_address(i);
  const Polynomial& polynomial = values_[address].polynomial;
  const auto is_term = [&](const auto& base) { return polynomial.has_atom(base.second); };
  const auto base = std::ranges::find_if(bases, is_term);
  if (std::ranges::count_if(bases, is_term) != 1 || polynomial.get_coefficient(base->second) != 1) {
    next_partition_ = MemoryPartition{options_.partition.local_copies};
    return;
  }
  operands.shared_array = static_cast<unsigned>(std::distance(bases.begin(), base));
  address = subtract(values_, address, base->second);
}

/// Logical blocks keep one copy only while they store the same values under the same masks.
void ThreadCoarsener::check_shared_copies(const Operation& write,
                                          const std::vector<AccessOperands>& operands) {
  if (next_partition_) return;
  const unsigned array = operands[0].shared_array.value_or(0);
  std::map<size_t, std::vector<ValueId>> writes_by_block;
  for (size_t thread = 0; thread < threads_.size(); ++thread) {
    std::vector<ValueId>& writes = writes_by_block[threads_[thread].block];
    writes.push_back(masks_[thread]);
    if (is_running(thread)) std::ranges::copy(operands[thread].inputs, std::back_inserter(writes));
  }
  std::map<std::pair<size_t, std::vector<ValueId>>, size_t> first_equal;
  for (const auto& [block, writes] : writes_by_block) {
    const size_t copy = options_.partition.shared_copies[{array, block}];
    const size_t first = write.kind == Operation::Kind::atomic
                             ? block
                             : first_equal.try_emplace({copy, writes}, block).first->second;
    if (first == copy) continue;
    if (!next_partition_) next_partition_ = options_.partition;
    next_partition_->shared_copies[{array, block}] = first;
  }
}

}  // namespace gridfit::compiler
