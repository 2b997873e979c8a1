#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace gridfit::toolkit {

/// The version of a CUDA toolkit's compiler, such as 13.0.88.
struct ToolkitVersion {
  std::string release;  ///< "13.0"
  std::string build{};  ///< "88", or empty if unknown

  /// Finds "Cuda compilation tools, release 13.0, V13.0.88", as `ptxas --version` prints it.
  static std::optional<ToolkitVersion> find_in(std::string_view text);
  /// Of the ptxas that wrote a cubin.
  static std::optional<ToolkitVersion> read_from_cubin(std::string_view cubin);

  std::string get_name() const { return build.empty() ? release : release + "." + build; }
  /// Whether `other` is this version, as far as this one is known.
  bool accepts(const ToolkitVersion& other) const {
    return release == other.release && (build.empty() || build == other.build);
  }
  /// How to get its ptxas.
  std::string get_installation_advice() const;
};

}  // namespace gridfit::toolkit
