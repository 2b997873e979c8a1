#include "support/text.hpp"

#include <cxxabi.h>

#include <cstdlib>
#include <memory>

namespace gridfit {
namespace {

std::string without_parameters(const std::string& signature) {
  int depth = 0;
  for (size_t i = signature.size(); i-- > 0;) {
    if (signature[i] == ')') ++depth;
    if (signature[i] == '(' && --depth == 0) return signature.substr(0, i);
  }
  return signature;
}

}  // namespace

std::vector<std::string_view> split(std::string_view text, char separator) {
  std::vector<std::string_view> pieces;
  while (!text.empty()) {
    const size_t length = std::min(text.find(separator), text.size());
    if (length > 0) pieces.push_back(text.substr(0, length));
    text.remove_prefix(std::min(length + 1, text.size()));
  }
  return pieces;
}

std::string_view trim(std::string_view text) {
  constexpr std::string_view kSpace = " \t\r\n";
  const size_t first = text.find_first_not_of(kSpace);
  if (first == std::string_view::npos) return {};
  return text.substr(first, text.find_last_not_of(kSpace) - first + 1);
}

std::string demangle_name(const std::string& symbol) {
  if (!symbol.starts_with("_Z")) return symbol;  // else a kernel called `f` would read as "float"
  const std::unique_ptr<char, decltype(&std::free)> signature(
      abi::__cxa_demangle(symbol.c_str(), nullptr, nullptr, nullptr), &std::free);
  if (!signature) return symbol;
  std::string name = without_parameters(signature.get());
  for (const std::string_view noise : {"void ", "(anonymous namespace)::"}) {
    if (name.starts_with(noise)) name.erase(0, noise.size());
  }
  return name;
}

}  // namespace gridfit
