// The results of analyzing a kernel's PTX. They are plain data, so the helper process can send them.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "hardware/traffic.hpp"
#include "variant/preconditions.hpp"

namespace gridfit {

/// A kernel's freedom. Each level includes those before it; docs/safety.md defines them.
enum class TransformLevel { fixed, merge, rewrite, regroup, stride };

std::string_view to_string(TransformLevel level);

struct MemoryEffects {
  bool read = false;
  bool written = false;
  unsigned sum_bits = 0;  ///< the width of the floating-point numbers that atomics add, or 0

  bool any() const { return read || written; }
  MemoryEffects& operator|=(const MemoryEffects& other);
};

/// A `__device__` or `__constant__` variable that the kernel names.
struct VariableSummary {
  std::string name;
  bool is_managed = false;
  MemoryEffects effects{};
};

struct KernelSummary {
  TransformLevel freedom = TransformLevel::fixed;
  std::string reason;  ///< why it is fixed; completes "it ..."
  size_t parameter_count = 0;
  std::array<bool, kAxisCount> reads_thread{};
  std::array<bool, kAxisCount> reads_block{};

  /// 64-bit arguments that addresses are computed from. Only their values distinguish pointers from offsets.
  std::vector<std::pair<ArgumentField, MemoryEffects>> pointers;
  std::vector<VariableSummary> variables;
  MemoryEffects unknown_pointer_effects;  ///< through pointers that were loaded from memory
  /// Integer arguments that addresses, branches and loops depend on.
  std::vector<ArgumentField> index_scalars;

  bool has_plain_stores = false;
  bool has_float_sums = false;
  bool has_loop = false;
  /// For each axis, the size of the narrowest access that is contiguous along it; 0 if there is none.
  std::array<unsigned, kAxisCount> contiguous_bytes{};

  /// An axis on which `shape` has several threads whose index the kernel
  /// never reads, so their stores collide.
  std::optional<unsigned> find_unread_axis(const Shape& shape) const;
};

/// An index that is computed from the thread's position in 32 bits.
struct NarrowIndex {
  bool is_signed = true;
  Extent factors{};      ///< of each axis's position; 0 if it is not part of the index
  bool is_flat = false;  ///< it combines several axes, so it runs up to their product
  bool strides = false;  ///< it advances by the thread count
};

/// How a kernel's addresses and conditions use one axis of the launch.
struct AxisUsage {
  bool reads_thread = false;
  bool reads_block = false;
  bool has_global_index =
      false;                   ///< `blockIdx * blockDim + threadIdx`, or that with a constant for `blockDim`
  bool checks_bounds = false;  ///< a condition depends on that index
  uint64_t required_threads = 0;  ///< that constant, or 0
};

/// The shared memory that a block of one shape indexes.
struct SharedUsage {
  Extent block{};
  uint64_t dynamic_bytes = 0;
  bool is_complete = true;        ///< every address is known; otherwise `dynamic_bytes` is a lower bound
  bool is_out_of_bounds = false;  ///< of a static array
  bool reads_unwritten = false;   ///< a load lies past the last store to its array
};

/// Input for advice. It is a best effort that also covers `fixed` kernels,
/// and no transformation relies on it.
struct AccessProfile {
  std::vector<AccessPattern> accesses;
  std::vector<NarrowIndex> indices;
  bool has_thread_loop = false;
  bool ends_in_atomic = false;
  std::optional<uint64_t> local_bytes;  ///< declared in the source; the rest of the stack frame is spills
  bool is_debug = false;
  std::string source_line;  ///< "blur.cu:12", if the build has line information

  bool is_analyzed = false;  ///< `axes` and `shared_usage` are valid
  std::array<AxisUsage, kAxisCount> axes{};
  std::vector<SharedUsage> shared_usage{};       ///< for sample blocks; empty if there is no shared memory
  std::vector<AccessPattern> shared_accesses{};  ///< those with constant strides
  bool uses_dynamic_shared = false;
  bool has_runtime_stride = false;  ///< `accesses` omits some whose stride in bytes is an argument
  bool promotes_to_double = false;  ///< it converts `float` data to `double`, computes, and converts back
  bool branches_on_tag = false;     ///< each thread selects its code by a value that it loads

  /// The usage of the largest sample block that fits inside `block`.
  SharedUsage get_shared_usage(const Extent& block) const {
    SharedUsage largest;
    for (const SharedUsage& usage : shared_usage) {
      const bool fits =
          usage.block[0] <= block[0] && usage.block[1] <= block[1] && usage.block[2] <= block[2];
      if (fits && get_volume(usage.block) > get_volume(largest.block)) largest = usage;
    }
    return largest;
  }
};

struct GridStrideLimits {
  uint64_t max_iterations = 0;  ///< over all threads
  uint64_t max_threads = 0;     ///< with more, the index could wrap
};

}  // namespace gridfit
