// Reads users' JSON files, with error messages that name the field and never the library's exception.
#pragma once

#include "support/error.hpp"
#include "support/json.hpp"
#include "sweep/expression/value.hpp"

namespace gridfit::sweep {

/// Unlike Json, which keeps insertion order, this has logarithmic key lookup.
using Document = nlohmann::json;

/// Accepts Python's NaN and Infinity, which become null.
Document parse_document(std::string_view text);

/// Throws if `object` is not an object, or if the field is missing.
const Document& get_field(const Document& object, std::string_view name);
/// Null if `object` is null or the field is missing.
const Document& get_optional_field(const Document& object, std::string_view name);
/// Null, which iterates as an empty list, if the field is missing.
const Document& get_list_field(const Document& object, std::string_view name);
/// Empty if the field is missing.
std::string get_string_field(const Document& object, std::string_view name);

/// An array becomes a list, and a value that expressions have no type for becomes its text.
Value to_value(const Document& json);

}  // namespace gridfit::sweep
