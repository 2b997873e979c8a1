#include "sweep/search/json_input.hpp"

#include <algorithm>

namespace gridfit::sweep {

Document parse_document(std::string_view text) try {
  check_nesting(text);
  return Document::parse(replace_non_finite_numbers(text));
} catch (const Document::exception& error) {
  // Drops the exception's identifier, and the quoted input, which may be binary.
  std::string_view message = error.what();
  message.remove_prefix(message.find("] ") + 2);
  fail("invalid JSON: {:.200}", message.substr(0, message.find("; last read")));
}

const Document& get_optional_field(const Document& object, std::string_view name) {
  static const Document missing;
  if (!object.is_object() && !object.is_null())
    fail("expected an object with the field {}, but found {:.40}", name, object.dump());
  const auto found = object.find(std::string(name));
  return found != object.end() ? *found : missing;
}

const Document& get_field(const Document& object, std::string_view name) {
  const Document& field = get_optional_field(object, name);
  if (!object.contains(std::string(name))) fail("the field {} is missing", name);
  return field;
}

const Document& get_list_field(const Document& object, std::string_view name) {
  const Document& field = get_optional_field(object, name);
  if (!field.is_array() && !field.is_null()) fail("{} must be a list, but is {:.40}", name, field.dump());
  return field;
}

std::string get_string_field(const Document& object, std::string_view name) {
  const Document& field = get_optional_field(object, name);
  if (field.is_null()) return "";
  if (!field.is_string()) fail("{} must be a string, but is {:.40}", name, field.dump());
  return field.get<std::string>();
}

Value to_value(const Document& json) {
  if (json.is_number_float()) return {json.get<double>()};
  if (json.is_boolean()) return from_bool(json.get<bool>());
  if (json.is_string()) return {json.get<std::string>()};
  if (json.is_null()) return {std::string("None")};
  if (json.is_object() || (json.is_number_unsigned() && json.get<uint64_t>() > INT64_MAX))
    return {json.dump()};
  if (json.is_number()) return {json.get<int64_t>()};
  // Unlike those of an expression, these lists share no sublists, so they may nest.
  List items(json.size());
  std::ranges::transform(json, items.begin(), to_value);
  return {std::make_shared<const List>(std::move(items))};
}

}  // namespace gridfit::sweep
