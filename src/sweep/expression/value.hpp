// The values and operators of Python-style expressions.
#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <variant>
#include <vector>

namespace gridfit::sweep {

struct Value;
using List = std::vector<Value>;

constexpr size_t kMaxListLength = 1'000'000;

/// True and False are the integers 1 and 0.
struct Value {
  std::variant<int64_t, double, std::string, std::shared_ptr<const List>> storage;

  static Value make_list(List items);

  // Each throws on a type mismatch. A floating-point number with no fractional part converts to an integer.
  int64_t to_integer() const;
  long double to_number() const;
  const List& get_list() const;
  /// A number is its own only item, so a parameter with one value serves as a number and as a list.
  std::span<const Value> get_items() const;

  bool is_integer() const { return std::holds_alternative<int64_t>(storage); }
  bool is_string() const { return std::holds_alternative<std::string>(storage); }
  bool is_list() const { return std::holds_alternative<std::shared_ptr<const List>>(storage); }
  bool is_true() const;
  /// The value as C++ source text. Strings are not quoted, and a list is written as a Python tuple.
  std::string to_string() const;
  bool operator==(const Value& other) const;
};

enum class Operator : uint8_t {
  add,
  subtract,
  multiply,
  divide,
  floor_divide,
  remainder,
  power,
  shift_left,
  shift_right,
  bit_and,
  bit_or,
  bit_xor,
  equal,
  not_equal,
  less,
  less_equal,
  greater,
  greater_equal,
  in,
  not_in
};

/// Follows Python, except that 64-bit integer overflow is an error.
Value apply_operator(Operator operation, const Value& a, const Value& b);

inline Value from_bool(bool condition) { return {int64_t{condition}}; }

/// Throws if `value` does not fit in 64 bits.
Value to_checked_integer(long double value);

}  // namespace gridfit::sweep
