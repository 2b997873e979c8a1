#include "sweep/expression/functions.hpp"

#include <algorithm>
#include <cmath>
#include <map>
#include <numeric>
#include <ranges>

#include "support/error.hpp"

namespace gridfit::sweep {
namespace {

void check_argument_count(const List& arguments, size_t minimum, size_t maximum) {
  if (arguments.size() >= minimum && arguments.size() <= maximum) return;
  fail("the function takes {}{} argument{}, but got {}", minimum,
       minimum == maximum ? "" : format_text(" to {}", maximum), maximum == 1 ? "" : "s", arguments.size());
}

const Value& get_single_argument(const List& arguments) {
  check_argument_count(arguments, 1, 1);
  return arguments[0];
}

long double get_number_argument(const List& arguments) { return get_single_argument(arguments).to_number(); }
std::span<const Value> get_list_argument(const List& arguments) {
  return get_single_argument(arguments).get_items();
}

const List& get_min_max_operands(const List& arguments) {
  const List& items = arguments.size() == 1 && arguments[0].is_list() ? arguments[0].get_list() : arguments;
  if (items.empty()) fail("min and max need at least one value");
  return items;
}

Value make_range(const List& arguments) {
  check_argument_count(arguments, 1, 3);
  const __int128_t stop = arguments[arguments.size() > 1 ? 1 : 0].to_integer();
  const __int128_t step = arguments.size() > 2 ? arguments[2].to_integer() : 1;
  if (step == 0) fail("the step of a range is 0");
  List items;
  for (__int128_t current = arguments.size() > 1 ? arguments[0].to_integer() : 0;
       (step > 0 ? current < stop : current > stop) && items.size() <= kMaxListLength; current += step)
    items.push_back(to_checked_integer(static_cast<long double>(current)));
  return Value::make_list(std::move(items));
}

Value fold_items(const List& arguments, Operator operation, int64_t identity) {
  Value result{identity};
  for (const Value& item : get_list_argument(arguments)) result = apply_operator(operation, result, item);
  return result;
}

/// Ties go to the even neighbour, as in Python.
Value round_number(const List& arguments) {
  check_argument_count(arguments, 1, 2);
  const long double number = arguments[0].to_number();
  if (arguments.size() == 1) return to_checked_integer(std::nearbyint(number));
  const int64_t digit_count = std::clamp<int64_t>(arguments[1].to_integer(), -400, 400);
  if (arguments[0].is_integer() && digit_count >= 0) return arguments[0];
  const long double scale = std::pow(10.0L, static_cast<long double>(std::abs(digit_count)));
  const long double rounded =
      digit_count < 0 ? std::nearbyint(number / scale) * scale : std::nearbyint(number * scale) / scale;
  return arguments[0].is_integer() ? to_checked_integer(rounded) : Value{static_cast<double>(rounded)};
}

Value raise_to_power(const List& arguments) {
  check_argument_count(arguments, 2, 2);
  return apply_operator(Operator::power, arguments[0], arguments[1]);
}

double get_logarithm_operand(const Value& value) {
  if (value.to_number() <= 0) fail("the logarithm of {} is undefined", value.to_string());
  return static_cast<double>(value.to_number());
}

Value compute_logarithm(const List& arguments) {
  check_argument_count(arguments, 1, 2);
  Value natural{std::log(get_logarithm_operand(arguments[0]))};
  if (arguments.size() == 1) return natural;
  return apply_operator(Operator::divide, natural, {std::log(get_logarithm_operand(arguments[1]))});
}

Value compute_square_root(const List& arguments) {
  const auto number = static_cast<double>(get_number_argument(arguments));
  if (number < 0) fail("the square root of {} is undefined", number);
  return {std::sqrt(number)};
}

Value compute_gcd(const List& arguments) {
  int64_t divisor = 0;
  for (const Value& argument : arguments)
    divisor = std::gcd(divisor, to_checked_integer(argument.to_number()).to_integer());
  return {divisor};
}

}  // namespace

Function find_function(std::string_view name) {
  static const std::map<std::string_view, Function> functions{
      {"abs",
       [](const List& x) {
         return get_number_argument(x) < 0 ? apply_operator(Operator::subtract, {}, x[0]) : x[0];
       }},
      {"all",
       [](const List& x) { return from_bool(std::ranges::all_of(get_list_argument(x), &Value::is_true)); }},
      {"any",
       [](const List& x) { return from_bool(std::ranges::any_of(get_list_argument(x), &Value::is_true)); }},
      {"bool", [](const List& x) { return from_bool(get_single_argument(x).is_true()); }},
      {"ceil", [](const List& x) { return to_checked_integer(std::ceil(get_number_argument(x))); }},
      {"float", [](const List& x) { return Value{static_cast<double>(get_number_argument(x))}; }},
      {"floor", [](const List& x) { return to_checked_integer(std::floor(get_number_argument(x))); }},
      {"gcd", compute_gcd},
      {"int", [](const List& x) { return to_checked_integer(std::trunc(get_number_argument(x))); }},
      {"len", [](const List& x) { return to_checked_integer(get_list_argument(x).size()); }},
      {"list",
       [](const List& x) {
         return Value::make_list(List(get_list_argument(x).begin(), get_list_argument(x).end()));
       }},
      {"log", compute_logarithm},
      {"log2", [](const List& x) { return Value{std::log2(get_logarithm_operand(get_single_argument(x)))}; }},
      {"max", [](const List& x) { return std::ranges::max(get_min_max_operands(x), {}, &Value::to_number); }},
      {"min", [](const List& x) { return std::ranges::min(get_min_max_operands(x), {}, &Value::to_number); }},
      {"pow", raise_to_power},
      {"prod", [](const List& x) { return fold_items(x, Operator::multiply, 1); }},
      {"range", make_range},
      {"round", round_number},
      {"sqrt", compute_square_root},
      {"sum", [](const List& x) { return fold_items(x, Operator::add, 0); }}};
  std::string_view unqualified = name;
  for (const std::string_view prefix : {"math.", "np.", "numpy."}) {
    if (name.starts_with(prefix)) unqualified = name.substr(prefix.size());
  }
  const auto found = functions.find(unqualified);
  if (found == functions.end())
    fail("{} is not one of the functions {}", name, join(std::views::keys(functions), ", "));
  return found->second;
}

}  // namespace gridfit::sweep
