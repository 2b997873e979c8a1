#include "toolkit/toolkit_version.hpp"

#include "support/text.hpp"
#include "toolkit/cubin.hpp"
#include "toolkit/elf.hpp"

namespace gridfit::toolkit {

std::optional<ToolkitVersion> ToolkitVersion::find_in(std::string_view text) {
  const size_t prefix = text.find("Cuda compilation tools, release ");
  const size_t start = text.find(", V", prefix);
  if (start == std::string_view::npos) return std::nullopt;
  text.remove_prefix(start + 3);
  const std::vector<std::string_view> parts =
      split(text.substr(0, text.find_first_not_of("0123456789.")), '.');
  if (parts.size() != 3) return std::nullopt;
  return ToolkitVersion{format_text("{}.{}", parts[0], parts[1]), std::string(parts[2])};
}

std::optional<ToolkitVersion> ToolkitVersion::read_from_cubin(std::string_view cubin) {
  if (!is_cubin(cubin)) return std::nullopt;
  const Elf elf(cubin);
  if (auto version = find_in(elf.get_contents(elf.get_section(".note.nv.tkinfo")))) return version;
  // Before that note, the header had the release: 129 for 12.9.
  const uint32_t number = read_at<Elf64_Ehdr>(cubin, 0).e_version;
  if (number <= EV_CURRENT) return std::nullopt;
  return ToolkitVersion{format_text("{}.{}", number / 10, number % 10)};
}

std::string ToolkitVersion::get_installation_advice() const {
  // The package's name had the major version until CUDA 13.
  const std::string major = release.substr(0, release.find('.'));
  return format_text("set CUDA_HOME to a CUDA {} toolkit, or run pip install 'nvidia-cuda-nvcc{}=={}.*'",
                     release, is_one_of(major, {"11", "12"}) ? "-cu" + major : "", get_name());
}

}  // namespace gridfit::toolkit
