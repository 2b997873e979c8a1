#pragma once

#include <nlohmann/json.hpp>
#include <optional>

namespace gridfit {

using Json = nlohmann::ordered_json;

/// Throws if it nests far deeper than any real file, as copying or printing it could overflow the stack.
void check_nesting(std::string_view json);

/// Python writes NaN and Infinity, which JSON does not have.
std::string replace_non_finite_numbers(std::string_view text);

/// Names come from users' files, and need not be valid UTF-8.
inline std::string dump(const Json& json) {
  return json.dump(2, ' ', false, Json::error_handler_t::replace) + "\n";
}

template <class Value>
void write_field(Json& json, const Value& value) {
  json = value;
}
template <class Value>
void write_field(Json& json, const std::optional<Value>& value) {
  json = value ? Json(*value) : Json();
}
template <class Value>
void read_field(const Json& json, Value& value) {
  json.get_to(value);
}
template <class Value>
void read_field(const Json& json, std::optional<Value>& value) {
  value = json.is_null() ? std::nullopt : std::optional(json.get<Value>());
}

}  // namespace gridfit

// NOLINTBEGIN(bugprone-macro-parentheses)
/// Converts a struct to and from JSON, with the names of its fields.
#define GRIDFIT_JSON_FIELDS(Type, ...)                                         \
  inline void to_json(Json& json, const Type& from) {                          \
    NLOHMANN_JSON_EXPAND(NLOHMANN_JSON_PASTE(GRIDFIT_JSON_WRITE, __VA_ARGS__)) \
  }                                                                            \
  inline void from_json(const Json& json, Type& to) {                          \
    NLOHMANN_JSON_EXPAND(NLOHMANN_JSON_PASTE(GRIDFIT_JSON_READ, __VA_ARGS__))  \
  }
#define GRIDFIT_JSON_WRITE(field) write_field(json[#field], from.field);
#define GRIDFIT_JSON_READ(field) read_field(json.at(#field), to.field);
// NOLINTEND(bugprone-macro-parentheses)
