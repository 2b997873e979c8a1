#pragma once

#include <algorithm>
#include <span>

#include "hardware/launch_shape.hpp"
#include "variant/abi.hpp"

namespace gridfit {

constexpr size_t kMaxParameters = 256;

/// The arguments of a rewritten kernel: the original's, then the words of `abi`. This is made at every
/// launch, so it neither allocates nor clears its storage.
class VariantArguments {
 public:
  static bool has_room(size_t parameters, size_t variables) {
    return std::max(parameters, variables) < kMaxParameters;
  }

  /// The result is valid until the next call.
  void** assemble(std::span<void* const> original, const Extent& logical_grid,
                  std::span<const uint64_t> variables, uint64_t probe_table = 0) {
    std::ranges::copy(logical_grid, &words_[variant_abi::kGrid]);
    words_[variant_abi::kZero] = 0;
    words_[variant_abi::kProbeTable] = probe_table;
    std::ranges::copy(variables, &words_[variant_abi::kVariables]);
    *std::ranges::copy(original, pointers_.begin()).out = words_.data();
    return pointers_.data();
  }

 private:
  std::array<uint64_t, variant_abi::kVariables + kMaxParameters> words_;
  std::array<void*, kMaxParameters> pointers_;
};

}  // namespace gridfit
