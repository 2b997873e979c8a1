#include "compiler/ptx/source_line.hpp"

#include "support/format.hpp"

namespace gridfit::compiler {

std::string format_location(const Module& module, const std::vector<std::string_view>& location) {
  for (const auto& item : module.items) {
    const std::vector<std::string_view> file = get_directive_tokens(item, ".file");
    if (file.size() > 2 && file[1] == location.at(1) && file[2].size() > 2)
      return format_text("{}:{}", decode_string(file[2]), location.at(2));
  }
  return "";
}

std::string get_source_line(const Module& module, const Function& function, size_t index) {
  while (index-- > 0) {
    const std::vector<std::string_view> location = get_directive_tokens(function.body[index], ".loc");
    if (location.size() >= 3 && location[2] != "0") return format_location(module, location);
  }
  return "";
}

}  // namespace gridfit::compiler
