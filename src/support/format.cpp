#include "support/format.hpp"

#include <cerrno>
#include <cstdio>
#include <system_error>

#include "support/error.hpp"

namespace gridfit {

std::string vformat_text(std::string_view pattern, std::format_args arguments) {
  return std::vformat(pattern, arguments);
}

std::string format_string_list(std::span<const std::string> strings) {
  constexpr std::string_view kEscaped = "\"\\\t\n\r";
  constexpr std::string_view kEscapeLetters = "\"\\tnr";
  std::string text;
  for (const std::string& item : strings) {
    text += text.empty() ? "\"" : ", \"";
    for (const char character : item) {
      const size_t index = kEscaped.find(character);
      text +=
          index == std::string_view::npos ? std::string{character} : std::string{'\\', kEscapeLetters[index]};
    }
    text += '"';
  }
  return "[" + text + "]";
}

void write_stdout(std::string_view text) {
  if (std::fwrite(text.data(), 1, text.size(), stdout) != text.size() || std::fflush(stdout) != 0)
    fail("cannot write {} bytes to stdout: {}", text.size(), std::generic_category().message(errno));
}

}  // namespace gridfit
