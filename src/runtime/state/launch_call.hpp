#pragma once

#include <span>

#include "runtime/state/modules.hpp"
#include "variant/argument_buffer.hpp"

namespace gridfit::runtime {

/// A launch as the program made it, through whichever call.
struct LaunchCall {
  CUfunction handle = nullptr;  ///< or a CUkernel
  Shape shape;
  uint64_t shared_bytes = 0;
  CUstream stream = nullptr;  ///< as the calls without `_ptsz` take it
  void** arguments = nullptr;
  void** extra = nullptr;
  /// Why the launch must pass through unchanged, or null. Completes "it ...".
  const char* pass_through_reason = nullptr;
  Extent cluster{};
};

/// An extent as the driver takes it.
using Dimensions = std::array<unsigned, kAxisCount>;

inline Dimensions to_dimensions(const Extent& extent) {
  return {static_cast<unsigned>(extent[0]), static_cast<unsigned>(extent[1]),
          static_cast<unsigned>(extent[2])};
}

using ArgumentPointers = std::array<void*, kMaxParameters>;

/// One pointer for each parameter, even if the program packed its arguments into a buffer.
/// Nothing if the launch is malformed.
std::optional<std::span<void* const>> unpack_arguments(const LaunchCall& launch,
                                                       std::span<const Parameter> parameters,
                                                       ArgumentPointers& storage);

void apply_attributes(std::span<const CUlaunchAttribute> attributes, LaunchCall& launch);

inline const char* const kCooperative = "is launched cooperatively";
inline const char* const kInClusters = "is launched in clusters";

}  // namespace gridfit::runtime
