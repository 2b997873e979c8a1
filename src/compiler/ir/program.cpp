#include "compiler/ir/program.hpp"

#include <charconv>
#include <utility>

namespace gridfit::compiler {

std::string_view to_string(Node::Kind kind) {
  static constexpr std::array<std::string_view, 13> kNames{
      "load",    "store", "atomic", "texture",    "unknown", "trap", "assertion",
      "barrier", "warp",  "exit",   "inline_ptx", "branch",  "loop"};
  return kNames.at(std::to_underlying(kind));
}

void erase_nodes(Region& region, const std::vector<bool>& is_erased) {
  Region kept;
  for (size_t i = 0; i < region.size(); ++i) {
    if (!is_erased[i]) kept.push_back(std::move(region[i]));
  }
  region = std::move(kept);
}

std::string substitute_operands(std::string_view pattern, const std::vector<std::string>& operands) {
  std::string text;
  for (const char *next = pattern.data(), *end = next + pattern.size(); next != end;) {
    size_t index = 0;
    const auto [after, error] = std::from_chars(next + 1, end, index);
    if (*next == '$' && error == std::errc()) {
      text += operands.at(index);
      next = after;
    } else {
      text += *next++;
    }
  }
  return text;
}

}  // namespace gridfit::compiler
