// Reads cubins from fat binaries with no toolkit, as `run` and `show` must. NVIDIA does not document the
// layout, so a test compares the result with cuobjdump's, and an entry of another form counts as missing.
#pragma once

#include <cstdint>

#include "toolkit/fatbin.hpp"

namespace gridfit::toolkit {

struct FatHeader {
  static constexpr uint32_t kMagic = 0xBA55ED50;

  uint32_t magic;
  uint16_t version;
  uint16_t header_bytes;
  uint64_t payload_bytes;
};

/// The cubin that the driver loads from `image` on this architecture, if there is one.
std::optional<std::string> read_running_cubin(std::string_view image, unsigned architecture);

/// Whether `bytes` are a fat binary, a cubin or PTX.
bool is_device_image(std::string_view bytes);

/// The images that a program could load from a file: those embedded in a host ELF file, or else the file
/// itself.
std::vector<std::string_view> list_images(std::string_view file_bytes);

}  // namespace gridfit::toolkit
