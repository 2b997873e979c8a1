// What tuning finds, and how a launch picks from it. docs/tuning-file.md describes the stored form.
#pragma once

#include <span>
#include <string>

#include "variant/preconditions.hpp"
#include "variant/variant_config.hpp"

namespace gridfit {

/// What a result is tied to.
struct TuningKey {
  std::string symbol;
  std::string code;  ///< the hash of the image that the kernel was loaded from
  std::string architecture;
  unsigned sms = 0;

  auto operator<=>(const TuningKey&) const = default;
};

struct Variant {
  Preconditions preconditions;
  LaunchGeometry geometry;
  std::string machine_code;            ///< a hash; empty for the original code with another launch line
  std::vector<std::string> variables;  ///< whose addresses it is given
  double microseconds = 0;

  bool is_rewritten() const { return !machine_code.empty(); }
  /// Whether it relies on gridfit's analysis beyond the original's threads being the same.
  bool depends_on_compiler() const { return is_rewritten() || geometry.stride_blocks != 0; }
  bool operator==(const Variant&) const = default;
};

/// How many times more, or fewer, threads a launch has than a tuned one. Infinite if it is too unlike it.
double get_distance(const Shape& tuned, const Shape& launch);

/// Beyond this distance, a launch deserves tuning of its own.
constexpr double kMaxNearDistance = 4;

struct TuningEntry {
  TuningKey key;
  std::string name;
  std::string gpu;
  size_t parameters = 0;
  Shape shape;                   ///< of the launch that was tuned
  std::vector<int64_t> scalars;  ///< its index arguments
  double microseconds = 0;       ///< of the original
  bool reorders_sums = false;
  std::vector<Variant> variants;     ///< fastest first; none means "keep it as it is"
  std::vector<std::string> faulted;  ///< trials that crashed or hung the GPU

  /// For a kernel that `gridfit::launch` starts: a faster block and grid among those that its options allow.
  std::optional<LaunchGeometry> declared;

  /// The variant_abi::kCompilerRevision that verified the variants; 0 in a version 1 file.
  unsigned compiler_revision = 0;
  /// If the driver compiled the original from PTX, its release, which decides the original's rounding.
  std::string jit_driver;

  /// From toolkit::KernelHasher, with these variables. It lets the entry match a rebuilt image. Empty if
  /// unknown.
  std::string kernel_hash;
  std::vector<std::string> hashed_variables;
  /// The search ran with all its variants, so a later `tune` need not repeat it.
  bool is_complete = false;

  double get_distance_to(const Shape& launch) const { return get_distance(shape, launch); }
  bool operator==(const TuningEntry&) const = default;
};

struct VariantSelection {
  const TuningEntry* entry = nullptr;
  const Variant* variant = nullptr;  ///< null: launch the original
  Shape shape{};
};

/// Picks from the entry nearest in size that has something to say about this launch.
VariantSelection select_variant(std::span<const TuningEntry* const> entries, const Shape& shape,
                                uint64_t shared_bytes, void* const* arguments, const FindAllocation& find);

}  // namespace gridfit
