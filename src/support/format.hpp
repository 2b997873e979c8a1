// std::format, instantiated once. Called directly, it adds 3 s and 100 KiB to each file that uses it.
#pragma once

#include <format>
#include <span>
#include <string>
#include <string_view>
#include <utility>

namespace gridfit {

std::string vformat_text(std::string_view pattern, std::format_args arguments);

template <class... Args>
std::string format_text(std::format_string<Args...> pattern, Args&&... arguments) {
  return vformat_text(pattern.get(), std::make_format_args(arguments...));
}

/// Formats each item of a range. GCC 13 has no range formatting.
template <class Range>
std::string join(Range&& items, std::string_view separator) {
  std::string text;
  std::string_view prefix;
  for (const auto& item : items) text += format_text("{}{}", std::exchange(prefix, separator), item);
  return text;
}

/// ["a", "b"], as range formatting gives it. The keys of the sweep cache contain this form.
std::string format_string_list(std::span<const std::string> strings);

void write_stdout(std::string_view text);

/// GCC 13 has no std::print.
template <class... Args>
void print_text(std::format_string<Args...> pattern, Args&&... arguments) {
  write_stdout(format_text(pattern, std::forward<Args>(arguments)...));
}

}  // namespace gridfit
