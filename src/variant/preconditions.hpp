#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <vector>

#include "hardware/launch_shape.hpp"

namespace gridfit {

/// A scalar among a kernel's arguments: a whole parameter, or a field of a struct.
struct ArgumentField {
  unsigned parameter = 0;
  unsigned offset = 0;
  unsigned bytes = 0;

  /// The slot's value, sign-extended. `arguments` is laid out as for cuLaunchKernel.
  int64_t read(void* const* arguments) const;
  void write(void* const* arguments, int64_t value) const;
  auto operator<=>(const ArgumentField&) const = default;
};

struct ScalarRule {
  ArgumentField field;
  int64_t min = 0;
  int64_t max = 0;
  uint64_t multiple_of = 1;  ///< a power of two

  bool allows(int64_t value) const {
    return value >= min && value <= max && (static_cast<uint64_t>(value) & (multiple_of - 1)) == 0;
  }
  bool operator==(const ScalarRule&) const = default;
};

/// A polynomial in a launch's integer arguments, modulo 2^64.
struct ArgumentPolynomial {
  struct Term {
    int64_t coefficient = 0;
    std::vector<ArgumentField> factors;
    bool operator==(const Term&) const = default;
  };
  int64_t constant = 0;
  std::vector<Term> terms{};

  uint64_t evaluate(void* const* arguments) const;
  bool operator==(const ArgumentPolynomial&) const = default;
};

struct BufferRule {
  ArgumentField field;
  uint64_t alignment = 1;  ///< a power of two
  bool written = false;
  /// A byte offset that the kernel accesses. The pointer itself may be outside its buffer (past the end,
  /// 1-based, shifted by a lower bound), so the allocation is looked up at this offset.
  ArgumentPolynomial anchor{};
  /// Where addresses depend on data, this many bytes after the anchor must be in the same allocation.
  uint64_t anchor_margin = 0;

  bool operator==(const BufferRule&) const = default;
};

/// The addresses of one allocation.
struct AddressRange {
  uint64_t begin = 0;
  uint64_t size = 0;

  uint64_t end() const { return begin + size; }
  bool contains(uint64_t address) const { return address - begin < size; }
  auto operator<=>(const AddressRange&) const = default;
};

/// The allocation that holds an address, if its memory has no other address.
using FindAllocation = std::function<std::optional<AddressRange>(uint64_t)>;

constexpr unsigned kVectorBytes = 16;

/// What a variant takes for granted. The rewriter builds on exactly these, and every launch checks them.
struct Preconditions {
  Extent block = kUnitExtent;
  Extent min_grid = kUnitExtent;
  Extent max_grid = kUnitExtent;
  uint64_t shared_bytes = 0;
  std::vector<ScalarRule> scalars;
  std::vector<BufferRule> buffers;
  /// No written buffer shares an allocation with another buffer.
  bool distinct = false;
  /// Every buffer's allocation ends on a 16-byte boundary, so an aligned vector load cannot overhang it.
  bool padded = false;

  bool allows_grid(const Extent& grid) const {
    for (unsigned axis = 0; axis < kAxisCount; ++axis) {
      if (grid[axis] < min_grid[axis] || grid[axis] > max_grid[axis]) return false;
    }
    return true;
  }
  bool matches_launch(const Shape& shape, uint64_t shared, void* const* arguments,
                      const FindAllocation& find) const;
  bool matches_allocations(void* const* arguments, const FindAllocation& find) const;
  /// Clears `distinct` and `padded` if they do not hold for these arguments.
  void drop_false_allocation_facts(void* const* arguments, const FindAllocation& find);
  bool operator==(const Preconditions&) const = default;
};

/// Variants with more buffers than this assume nothing about their allocations.
constexpr size_t kMaxCheckedBuffers = 48;

}  // namespace gridfit
