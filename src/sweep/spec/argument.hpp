// Kernel arguments: element types, data generation and comparison within a tolerance.
#pragma once

#include <optional>

#include "support/files.hpp"
#include "sweep/expression/expression.hpp"

namespace gridfit::sweep {

struct Type {
  std::string_view name;
  std::string_view numpy;
  size_t bytes;
  double tolerance;  ///< 0 for integers
  void (*store)(char* to, long double value);
  long double (*load)(const char* from);
};

/// Accepts T1 and C type names. Throws if `name` is unknown.
const Type& find_type(std::string_view name);

bool has_extension(const fs::path& path, std::string_view lower_case);

struct Fill {
  /// `random` is uniform, and `normal` is standard normal. The fingerprint of
  /// the sweep cache contains the numbers.
  enum class Kind : uint8_t { expression, random, file, normal };
  Kind kind = Kind::expression;
  /// Depending on `kind`: an expression in the index `i`, the upper bound of the random values, or a path.
  std::string text = "0";
  std::optional<uint32_t> seed{};
};

struct Argument {
  std::string name;
  const Type* type = nullptr;
  bool is_array = false;
  std::string length{};     ///< an expression; empty: as long as the file
  size_t vector_width = 1;  ///< 4 for float4
  Fill fill{};
  bool is_passed = true;
  bool is_symbol = false;  ///< copied to the `__constant__` or `__device__` variable of its name
  bool is_compared = true;
  std::optional<Fill> expected{};
  std::optional<double> relative_tolerance{};
  double absolute_tolerance = 0;

  /// Generates the argument's bytes. Random data with no seed is seeded from `name` only.
  std::string make(const Fill& source, const Scope& scope) const;
  /// The number of elements, or 0 if the file decides.
  size_t get_element_count(const Scope& scope) const;
  /// Throws on an invalid length or data file, without generating the other data.
  void validate(const Scope& scope) const;
  /// Describes the first element that differs beyond the tolerance. Empty if there is none.
  std::string difference(std::string_view actual, std::string_view reference) const;
};

}  // namespace gridfit::sweep
