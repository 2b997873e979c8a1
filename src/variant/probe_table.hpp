// The probe is an instrumented variant that cannot fault or hang on any data. It checks each access
// against a table of ranges, measures the addresses that each pointer reaches, and finds data
// races: it tags each stored byte with its thread in shadow memory, so in a second run an access
// that finds another thread's tag races.
#pragma once

#include <cstdint>
#include <vector>

#include "variant/preconditions.hpp"

namespace gridfit {

/// The table is an array of 64-bit words: the header, the result rows, an Entry for each root, an empty
/// Entry, and entries in ascending order for accesses that have no single root. The roots are the buffer
/// arguments, then the variables.
namespace probe_table {

constexpr unsigned kDeadline = 0;     ///< in the nanoseconds of %globaltimer
constexpr unsigned kExitOnStray = 1;  ///< if 0, a thread skips an access outside its range and continues
constexpr unsigned kRangeCount = 2;
constexpr unsigned kRaceAddress = 3;
constexpr unsigned kStrayAddress = 4;  ///< of an access that has no single root
constexpr unsigned kHeaderWords = 8;

/// Threads spread their results over the columns of a row, because atomics on one address are slow.
constexpr unsigned kColumnCount = 512;
constexpr unsigned kStatusRow = 0;
constexpr unsigned kExecutedStoresRow = 1;  ///< bit i % 64 is set if store instruction i ran
/// Two rows for each root: the complement of its lowest address, and the end of its highest access.
constexpr unsigned kFirstRootRow = 2;

constexpr uint64_t get_row_index(uint64_t row) { return kHeaderWords + row * kColumnCount; }
constexpr uint64_t get_entries_index(uint64_t root_count) {
  return get_row_index(kFirstRootRow + 2 * root_count);
}

enum Status : uint8_t {
  kStray = 1,          ///< an access was outside its range, or misaligned
  kReadRace = 2,       ///< a thread loaded what another stored
  kWriteConflict = 4,  ///< two threads stored to one address
  kTrapped = 8,
  kTimedOut = 16,
  kSharedStray = 32,           ///< as kStray, in a shared array
  kSharedRace = 64,            ///< as kReadRace, with no barrier in between
  kUninitializedShared = 128,  ///< a thread loaded shared memory that its block had not stored
};

struct Entry {
  AddressRange loadable;
  AddressRange storable;
  uint64_t shadow = 0;  ///< as large as `storable`
  uint64_t usage = 0;   ///< the probe adds the Usage of each access that has no single root
};

}  // namespace probe_table

/// What a kernel does with a buffer, which decides what data can be generated for it.
enum Usage : uint16_t {
  kLoaded = 1 << 0,
  kStored = 1 << 1,
  kHoldsIndices = 1 << 2,  ///< integers that addresses or trip counts are computed from
  kHoldsFlags = 1 << 3,    ///< integers that are compared
  kHoldsControl = 1 << 4,  ///< any values that an address or a branch depends on
  kHoldsPointers = 1 << 5,
  kLoadsBytes = 1 << 6,
  kLoadsHalfWords = 1 << 7,
  kLoadsWords = 1 << 8,
};

/// The size of the narrowest element that is loaded.
constexpr unsigned get_element_bytes(uint64_t usage) {
  if ((usage & kLoadsBytes) != 0) return 1;
  if ((usage & kLoadsHalfWords) != 0) return 2;
  return (usage & kLoadsWords) != 0 ? 4 : 8;
}

struct RootSummary {
  uint64_t usage = 0;
  /// Offsets that the kernel probably accesses. BufferRule::anchor is one that measurement confirms.
  std::vector<ArgumentPolynomial> anchor_candidates;
};

/// What static analysis adds to a probe's measurements.
struct ProbeSummary {
  std::vector<RootSummary> roots;
  bool has_unresolved_access = false;  ///< an access has no single root
  bool has_ambiguous_root = false;     ///< such an access may be through a buffer argument
  bool has_texture = false;
  bool has_double_arithmetic = false;
  /// Arguments that no address or branch depends on, and those that one does depend on.
  std::vector<ArgumentField> data_fields, control_fields;
  /// 64-bit arguments that are compared or subtracted, such as the ends of `[first, last)`.
  std::vector<std::pair<ArgumentField, ArgumentField>> related_fields;
};

}  // namespace gridfit
