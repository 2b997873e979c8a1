// The few fields of machine instructions that the rounding guard reads.
#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

namespace gridfit::toolkit {

/// An instruction of sm_75 to sm_121.
struct MachineInstruction {
  enum class Operation { other, multiply, add, fused_multiply_add };

  uint64_t low = 0;
  uint64_t high = 0;

  /// `other` unless it is one of these in single or double precision.
  Operation get_operation() const;
  /// Whether it computes a product times a power of two, as FMUL.D2 does.
  bool is_scaled_product() const;
  /// For a product: whether it has the modifier |x| on its first factor.
  bool has_absolute_first_factor() const;
  bool operator==(const MachineInstruction&) const = default;
};

/// Whether the cubin's architecture is known to have the encoding of MachineInstruction.
bool has_known_encoding(std::string_view cubin);

std::vector<MachineInstruction> decode_instructions(std::string_view code);

/// Whether `probe` is `code` with another scale, and |x| on the first factor, in each scaled product.
bool differs_only_in_scales(std::string_view code, std::string_view probe);

/// The constants that ptxas has placed in memory for a function. Its instructions have only their offsets.
std::string_view get_literal_pool(std::string_view cubin, std::string_view function);

}  // namespace gridfit::toolkit
