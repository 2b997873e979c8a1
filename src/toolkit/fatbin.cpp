#include "toolkit/fatbin.hpp"

#include <fatbinary_section.h>

#include <algorithm>
#include <charconv>
#include <cstring>

#include "support/error.hpp"
#include "support/text.hpp"
#include "toolkit/cubin.hpp"
#include "toolkit/fatbin_reader.hpp"
#include "toolkit/tools.hpp"

namespace gridfit::toolkit {
namespace {

/// The magic numbers have no zero byte, so this never reads past the end of a text.
bool starts_with(const void* image, uint32_t magic) {
  return std::strncmp(static_cast<const char*>(image), reinterpret_cast<const char*>(&magic), sizeof magic) ==
         0;
}

bool is_fat(const void* image) { return starts_with(image, FatHeader::kMagic); }

std::string_view get_image_bytes(const void* image) {
  const auto* start = static_cast<const char*>(image);
  if (is_elf(image)) return {start, get_elf_size(image)};
  if (!is_fat(image)) return start;
  FatHeader header{};
  std::memcpy(&header, image, sizeof header);
  return {start, header.header_bytes + header.payload_bytes};
}

/// cuobjdump reports each file as "Extracting ...   1: name.sm_90.ptx -arch=sm_90 OPTIONS".
std::vector<CodeObject> extract_kind(const fs::path& file, const std::string& flag,
                                     std::string_view extension) {
  const TemporaryDirectory directory;
  // The name becomes part of the report, so it is one without spaces.
  fs::create_symlink(fs::absolute(file), directory / "input");
  const std::string report = run_tool("cuobjdump", {"-all", flag, "all", "input"}, directory.path());
  std::vector<CodeObject> pieces;
  for (std::string_view line : split(report, '\n')) {
    if (!line.starts_with("Extracting")) continue;
    line.remove_prefix(line.find(": ") + 2);
    const size_t end = line.find(extension);
    const std::optional<Architecture> architecture = Architecture::find_in(line.substr(0, end));
    if (end == std::string_view::npos || !architecture) continue;
    CodeObject piece{*architecture, read_file(directory / line.substr(0, end + extension.size()))};
    for (const std::string_view option : split(line.substr(end + extension.size()), ' ')) {
      if (!option.starts_with("-arch")) piece.options.emplace_back(option);
    }
    pieces.push_back(std::move(piece));
  }
  return pieces;
}

/// The file names of cubins lack the `f` of a family target, which only the "arch =" lines show.
std::vector<CodeObject> extract_cubins(const fs::path& file) {
  std::vector<CodeObject> cubins = extract_kind(file, "-xelf", ".cubin");
  constexpr unsigned kFirstFamilyTarget = 100;
  const auto may_be_family = [](const CodeObject& cubin) {
    return cubin.architecture.number >= kFirstFamilyTarget;
  };
  if (std::ranges::none_of(cubins, may_be_family)) return cubins;
  const std::string listing = run_tool("cuobjdump", {"-all", fs::absolute(file)});
  size_t index = 0;
  bool describes_cubin = false;
  for (const std::string_view line : split(listing, '\n')) {
    if (line.starts_with("Fatbin ")) describes_cubin = line.starts_with("Fatbin elf");
    if (!describes_cubin || !line.starts_with("arch = ")) continue;
    const std::optional<Architecture> architecture = Architecture::find_in(line);
    if (!architecture || index >= cubins.size() || architecture->number != cubins[index].architecture.number)
      fail("cuobjdump lists cubin {} of {} as '{}', which it did not extract", index + 1, file.string(),
           line);
    cubins[index++].architecture = *architecture;
  }
  return cubins;
}

}  // namespace

std::optional<Architecture> Architecture::find_in(std::string_view text) {
  const size_t start = text.rfind("sm_");
  if (start == std::string_view::npos) return std::nullopt;
  Architecture found;
  const char* end = text.data() + text.size();
  const auto [after, error] = std::from_chars(text.data() + start + 3, end, found.number);
  if (error != std::errc()) return std::nullopt;
  if (after != end && (*after == 'a' || *after == 'f')) found.suffix = *after;
  return found;
}

Architecture Architecture::read_from_cubin(std::string_view cubin) {
  return {read_cubin_architecture(cubin), is_architecture_specific(cubin) ? "a" : ""};
}

bool Architecture::runs_on(unsigned gpu) const {
  return suffix == "a" ? number == gpu : number / 10 == gpu / 10 && number <= gpu;
}

bool is_embedded(const void* image) { return starts_with(image, FATBINC_MAGIC); }

std::vector<std::string_view> split_image(const void* image) {
  if (!is_embedded(image)) return {get_image_bytes(image)};
  const auto* wrapper = static_cast<const __fatBinC_Wrapper_t*>(image);
  std::vector<std::string_view> files{get_image_bytes(wrapper->data)};
  if (wrapper->version != FATBINC_LINK_VERSION || wrapper->filename_or_fatbins == nullptr) return files;
  for (const auto* part = static_cast<void* const*>(wrapper->filename_or_fatbins); *part != nullptr; ++part) {
    if (is_fat(*part)) files.push_back(get_image_bytes(*part));
  }
  return files;
}

FatbinContents extract_file(const fs::path& file) {
  return {extract_kind(file, "-xptx", ".ptx"), extract_cubins(file)};
}

FatbinContents extract_image(std::string_view bytes) {
  if (bytes.size() < sizeof(FatHeader) || is_elf(bytes.data())) return {};
  if (!is_fat(bytes.data())) {
    const size_t target = std::min(bytes.find("\n.target"), bytes.size());
    const std::optional<Architecture> architecture = Architecture::find_in(bytes.substr(target, 32));
    FatbinContents contents;
    if (architecture) contents.ptx.push_back({*architecture, std::string(bytes)});
    return contents;
  }
  const TemporaryDirectory directory;
  write_file(directory / "image", bytes);
  FatbinContents contents{extract_kind(directory / "image", "-xptx", ".ptx"), {}};
  if (!contents.ptx.empty()) contents.cubins = extract_cubins(directory / "image");
  return contents;
}

}  // namespace gridfit::toolkit
