#include "toolkit/cubin_source.hpp"

#include <algorithm>

#include "support/text.hpp"
#include "toolkit/elf.hpp"

namespace gridfit::toolkit {
namespace {

/// The section has a zero byte for each newline, and lacks the comments and the line directives.
std::string read_embedded_ptx(const Elf& cubin) {
  std::string ptx(cubin.get_contents(cubin.get_section(".nv_debug_ptx_txt")));
  std::ranges::replace(ptx, '\0', '\n');
  return ptx;
}

/// One of the note's strings is the command line, with each value as a separate word: "-O 2 -arch sm_90".
std::vector<std::string> read_ptxas_arguments(const Elf& cubin) {
  std::vector<std::string> arguments;
  for (const std::string_view text : split(cubin.get_contents(cubin.get_section(".note.nv.tkinfo")), '\0')) {
    if (!text.contains("-arch sm_")) continue;
    arguments.clear();
    for (const std::string_view word : split(text, ' ')) arguments.emplace_back(word);
  }
  return arguments;
}

}  // namespace

FatbinContents pair_with_ptx(std::string_view cubin, const std::string& ptx) {
  const Elf elf(cubin);
  FatbinContents contents = extract_image(ptx.empty() ? read_embedded_ptx(elf) : ptx);
  if (contents.ptx.empty()) return {};
  Architecture architecture = Architecture::read_from_cubin(cubin);
  std::vector<std::string>& options = contents.ptx[0].options = read_ptxas_arguments(elf);
  if (const auto flag = std::ranges::find(options, "-arch"); options.end() - flag >= 2) {
    architecture = Architecture::find_in(flag[1]).value_or(architecture);  // only this shows a family target
    options.erase(flag, flag + 2);
  }
  contents.cubins.push_back({architecture, std::string(cubin)});
  return contents;
}

}  // namespace gridfit::toolkit
