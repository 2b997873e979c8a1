#include "toolkit/fatbin_reader.hpp"

#include <lz4.h>
#include <zstd.h>

#include "toolkit/cubin.hpp"
#include "toolkit/elf.hpp"

namespace gridfit::toolkit {
namespace {

struct EntryHeader {
  static constexpr uint16_t kCubin = 2;
  static constexpr uint64_t kLz4 = 0x2000;
  static constexpr uint64_t kZstd = 0x8000;
  static constexpr uint64_t kArchitectureSpecific = 0x100000;
  static constexpr uint64_t kFamilySpecific = 0x200000;

  uint16_t kind, version;
  uint32_t header_bytes;
  uint64_t payload_bytes;
  uint32_t compressed_bytes, options_offset, code_version, architecture;
  uint64_t name, flags, reserved, uncompressed_bytes;

  Architecture get_architecture() const {
    return {architecture,
            (flags & kArchitectureSpecific) != 0 ? "a" : ((flags & kFamilySpecific) != 0 ? "f" : "")};
  }
};

constexpr uint64_t kMaxCubinBytes = uint64_t{1} << 30;

bool has_fat_header(std::string_view bytes) {
  return bytes.size() >= sizeof(FatHeader) && read_at<uint32_t>(bytes, 0) == FatHeader::kMagic;
}

/// Empty if the payload is damaged.
std::string decompress_entry(const EntryHeader& entry, std::string_view payload) {
  if ((entry.flags & (EntryHeader::kLz4 | EntryHeader::kZstd)) == 0) return std::string(payload);
  if (entry.uncompressed_bytes > kMaxCubinBytes || entry.compressed_bytes > kMaxCubinBytes) return "";
  const std::string_view source = get_slice(payload, 0, entry.compressed_bytes);
  std::string bytes(entry.uncompressed_bytes, '\0');
  const size_t size = (entry.flags & EntryHeader::kZstd) != 0
                          ? ZSTD_decompress(bytes.data(), bytes.size(), source.data(), source.size())
                          : static_cast<size_t>(LZ4_decompress_safe(source.data(), bytes.data(),
                                                                    static_cast<int>(source.size()),
                                                                    static_cast<int>(bytes.size())));
  return size == bytes.size() ? bytes : "";
}

}  // namespace

std::optional<std::string> read_running_cubin(std::string_view image, unsigned architecture) {
  if (is_cubin(image)) {
    const Architecture own = Architecture::read_from_cubin(image);
    return own.runs_on(architecture) ? std::optional(std::string(image)) : std::nullopt;
  }
  if (!has_fat_header(image)) return std::nullopt;
  const auto header = read_at<FatHeader>(image, 0);
  std::optional<std::pair<EntryHeader, std::string_view>> best;
  bool is_ambiguous = false;
  for (std::string_view rest = get_slice(image, header.header_bytes, header.payload_bytes); !rest.empty();) {
    const auto entry = read_at<EntryHeader>(rest, 0);
    if (entry.header_bytes < sizeof entry) return std::nullopt;
    const std::string_view payload = get_slice(rest, entry.header_bytes, entry.payload_bytes);
    rest.remove_prefix(entry.header_bytes + payload.size());
    const Architecture own = entry.get_architecture();
    if (entry.kind != EntryHeader::kCubin || !own.runs_on(architecture) ||
        (best && own < best->first.get_architecture()))
      continue;
    is_ambiguous = best && own == best->first.get_architecture();
    best = {entry, payload};
  }
  if (!best || is_ambiguous) return std::nullopt;
  std::string cubin = decompress_entry(best->first, best->second);
  return is_cubin(cubin) ? std::optional(std::move(cubin)) : std::nullopt;
}

bool is_device_image(std::string_view bytes) {
  return has_fat_header(bytes) || is_cubin(bytes) ||
         (bytes.contains(".version") && bytes.contains(".target"));
}

std::vector<std::string_view> list_images(std::string_view file_bytes) {
  if (is_cubin(file_bytes) || !file_bytes.starts_with(ELFMAG)) return {file_bytes};
  const Elf elf(file_bytes);
  std::vector<std::string_view> images;
  for (std::string_view rest = elf.get_contents(elf.get_section(".nv_fatbin"));
       rest.size() >= sizeof(FatHeader);) {
    // The linker pads between images.
    size_t size = alignof(FatHeader);
    if (has_fat_header(rest)) {
      const auto header = read_at<FatHeader>(rest, 0);
      size = std::max<size_t>(size, header.header_bytes + header.payload_bytes);
      images.push_back(get_slice(rest, 0, size));
    }
    rest.remove_prefix(size);
  }
  return images;
}

}  // namespace gridfit::toolkit
