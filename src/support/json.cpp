#include "support/json.hpp"

#include <array>

#include "support/error.hpp"

namespace gridfit {
namespace {

/// Calls `visit` with the position of each character that is not inside a string.
template <class Visit>
void for_each_unquoted(std::string_view json, Visit visit) {
  bool is_quoted = false;
  for (size_t i = 0; i < json.size(); ++i) {
    if (json[i] == '"') is_quoted = !is_quoted;
    if (!is_quoted) visit(i);
    if (json[i] == '\\') ++i;
  }
}

}  // namespace

// The library's own hook for this takes quadratic time over a long array.
void check_nesting(std::string_view json) {
  constexpr int kMaxDepth = 32;
  int depth = 0;
  for_each_unquoted(json, [&](size_t i) {
    const char c = json[i];
    depth += static_cast<int>(c == '[' || c == '{') - static_cast<int>(c == ']' || c == '}');
    if (depth > kMaxDepth) fail("the nesting is over {} deep", +kMaxDepth);
  });
}

std::string replace_non_finite_numbers(std::string_view text) {
  static constexpr std::array<std::string_view, 3> kWords{"NaN", "Infinity", "-Infinity"};
  std::string json;
  json.reserve(text.size());
  size_t copied = 0;
  for_each_unquoted(text, [&](size_t i) {
    for (const std::string_view word : kWords) {
      if (text[i] != word[0] || i < copied || !text.substr(i).starts_with(word)) continue;
      json.append(text.substr(copied, i - copied)).append("null");
      copied = i + word.size();
    }
  });
  json.append(text.substr(copied));
  return json;
}

}  // namespace gridfit
