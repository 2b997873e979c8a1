#pragma once

#include <algorithm>
#include <initializer_list>
#include <string>
#include <string_view>
#include <vector>

namespace gridfit {

/// The non-empty pieces of `text` between separators.
std::vector<std::string_view> split(std::string_view text, char separator);

std::string_view trim(std::string_view text);

inline bool is_one_of(std::string_view word, std::initializer_list<std::string_view> words) {
  return std::ranges::contains(words, word);
}

/// The C++ name of a kernel without its return type and parameters, such as `fill<float>`.
std::string demangle_name(const std::string& symbol);

}  // namespace gridfit
