// Gpu code as programs carry it: a fat binary, a cubin or PTX, alone or inside a host file.
#pragma once

#include <optional>
#include <string>
#include <tuple>
#include <vector>

#include "support/files.hpp"

namespace gridfit::toolkit {

/// "sm_90a" is {90, "a"}.
struct Architecture {
  unsigned number = 0;
  std::string suffix{};

  /// Finds the last "sm_NN" in a text.
  static std::optional<Architecture> find_in(std::string_view text);
  /// From the ELF header, which does not show a family target.
  static Architecture read_from_cubin(std::string_view cubin);
  std::string name() const { return "sm_" + std::to_string(number) + suffix; }
  /// Whether machine code for this architecture runs on a GPU.
  bool runs_on(unsigned gpu) const;
  /// Whether the driver can compile PTX for this architecture for a GPU.
  bool compiles_for(unsigned gpu) const { return suffix.empty() ? number <= gpu : runs_on(gpu); }
  bool operator==(const Architecture&) const = default;
  /// By the driver's preference: portable, then family-specific, then architecture-specific.
  auto operator<=>(const Architecture& other) const {
    return std::tuple(number, suffix == "a", suffix) <=>
           std::tuple(other.number, other.suffix == "a", other.suffix);
  }
};

struct CodeObject {
  Architecture architecture;
  std::string bytes;
  std::vector<std::string> options{};  ///< for PTX: what the build gave ptxas
};

struct FatbinContents {
  std::vector<CodeObject> ptx;
  std::vector<CodeObject> cubins;
};

/// The files in what a program passes to cuModuleLoadData or cuLibraryLoadData. Code that was linked with
/// -rdc has several: the linked image, then those that it was linked from.
std::vector<std::string_view> split_image(const void* image);

/// Whether such an image is part of the program, and so stays in memory.
bool is_embedded(const void* image);

/// Extracts everything from a file that cuobjdump can read.
FatbinContents extract_file(const fs::path& file);

/// The same for one of `split_image`. Cubins are left out if there is no PTX.
FatbinContents extract_image(std::string_view bytes);

}  // namespace gridfit::toolkit
