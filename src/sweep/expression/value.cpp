#include "sweep/expression/value.hpp"

#include <algorithm>
#include <cmath>

#include "support/error.hpp"

namespace gridfit::sweep {
namespace {

Value apply_to_integers(Operator operation, int64_t a, int64_t b) {
  using enum Operator;
  const auto wide = static_cast<long double>(a);
  switch (operation) {
    case add: return to_checked_integer(wide + b);
    case subtract: return to_checked_integer(wide - b);
    case multiply: return to_checked_integer(wide * b);
    case power: return to_checked_integer(std::pow(wide, static_cast<long double>(b)));
    case floor_divide: return {a / b - (a % b != 0 && (a < 0) != (b < 0) ? 1 : 0)};
    case remainder: return {a % b + (a % b != 0 && (a < 0) != (b < 0) ? b : 0)};
    case bit_and: return {a & b};
    case bit_or: return {a | b};
    case bit_xor: return {a ^ b};
    default:
      if (b < 0) fail("the shift count {} is negative", b);
      const int bits = static_cast<int>(std::min<int64_t>(b, 63));
      return operation == shift_left ? to_checked_integer(std::ldexp(wide, bits)) : Value{a >> bits};
  }
}

Value apply_to_numbers(Operator operation, const Value& left, const Value& right) {
  using enum Operator;
  const auto a = static_cast<double>(left.to_number()), b = static_cast<double>(right.to_number());
  if ((operation == divide || operation == floor_divide || operation == remainder) && b == 0)
    fail("division by zero");
  if (left.is_integer() && right.is_integer() && operation != divide && (operation != power || b >= 0))
    return apply_to_integers(operation, left.to_integer(), right.to_integer());
  switch (operation) {
    case add: return {a + b};
    case subtract: return {a - b};
    case multiply: return {a * b};
    case divide: return {a / b};
    case power: return {std::pow(a, b)};
    case floor_divide: return {std::floor(a / b)};
    case remainder: return {a - b * std::floor(a / b)};
    default:
      fail("bitwise operators need integers, but got {:.40} and {:.40}", left.to_string(), right.to_string());
  }
}

}  // namespace

Value to_checked_integer(long double value) {
  if (!(std::abs(value) < 0x1p63L)) fail("the integer {:.6g} does not fit in 64 bits", value);
  return {static_cast<int64_t>(value)};
}

Value Value::make_list(List items) {
  if (items.size() > kMaxListLength) fail("a list is longer than the limit of {}", kMaxListLength);
  // Nested lists could share sublists, so a short expression could describe a value of exponential size.
  if (std::ranges::any_of(items, &Value::is_list)) fail("lists of lists are not supported");
  return {std::make_shared<const List>(std::move(items))};
}

long double Value::to_number() const {
  if (is_integer()) return std::get<int64_t>(storage);
  if (is_string() || is_list()) fail("{:.40} is not a number", to_string());
  return std::get<double>(storage);
}

int64_t Value::to_integer() const {
  if (is_integer()) return std::get<int64_t>(storage);
  if (to_number() != std::floor(to_number())) fail("{} is not an integer", to_string());
  return std::get<int64_t>(to_checked_integer(to_number()).storage);
}

const List& Value::get_list() const {
  if (!is_list()) fail("{:.40} is not a list", to_string());
  return *std::get<std::shared_ptr<const List>>(storage);
}

std::span<const Value> Value::get_items() const {
  return is_list() || is_string() ? std::span<const Value>(get_list()) : std::span<const Value>(this, 1);
}

bool Value::is_true() const {
  return is_list() ? !get_list().empty() : (is_string() ? !to_string().empty() : to_number() != 0);
}

std::string Value::to_string() const {
  if (is_string()) return std::get<std::string>(storage);
  if (is_integer()) return std::to_string(to_integer());
  if (is_list()) {
    std::vector<std::string> items(get_list().size());
    std::ranges::transform(get_list(), items.begin(), &Value::to_string);
    return format_text("({})", join(items, ", "));
  }
  const std::string digits = format_text("{}", std::get<double>(storage));
  return digits.find_first_of(".en") == std::string::npos ? digits + ".0" : digits;
}

bool Value::operator==(const Value& other) const {
  if (is_list() && other.is_list()) return get_list() == other.get_list();
  return is_string() || is_list() || other.is_string() || other.is_list() ? storage == other.storage
                                                                          : to_number() == other.to_number();
}

Value apply_operator(Operator operation, const Value& a, const Value& b) {
  using enum Operator;
  switch (operation) {
    case equal: return from_bool(a == b);
    case not_equal: return from_bool(a != b);
    case less: return from_bool(a.to_number() < b.to_number());
    case less_equal: return from_bool(a.to_number() <= b.to_number());
    case greater: return from_bool(a.to_number() > b.to_number());
    case greater_equal: return from_bool(a.to_number() >= b.to_number());
    case in:
    case not_in: return from_bool((std::ranges::count(b.get_items(), a) > 0) == (operation == in));
    default:
      if (operation != add || !a.is_list()) return apply_to_numbers(operation, a, b);
      List concatenated = a.get_list();
      concatenated.insert(concatenated.end(), b.get_list().begin(), b.get_list().end());
      return Value::make_list(std::move(concatenated));
  }
}

}  // namespace gridfit::sweep
