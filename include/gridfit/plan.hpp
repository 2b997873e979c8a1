// Value types that describe a launch.
#pragma once

#include <vector_types.h>

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <initializer_list>
#include <iosfwd>
#include <stdexcept>
#include <string>
#include <type_traits>

namespace gridfit {

/// The base class of the API's exceptions.
class launch_error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// An invalid argument or an illegal launch. The message names the value or the limit.
class invalid_launch_error : public launch_error {
 public:
  using launch_error::launch_error;
};

/// The size of a problem: `n`, `{width, height}` or `{width, height, depth}`, of any integer types.
struct extent {
  std::uint64_t x, y, z;

  template <class X, class Y = int, class Z = int,
            class = std::enable_if_t<std::is_integral_v<X> && std::is_integral_v<Y> && std::is_integral_v<Z>>>
  extent(X along_x, Y along_y = 1, Z along_z = 1)
      : x(to_unsigned(along_x)), y(to_unsigned(along_y)), z(to_unsigned(along_z)) {}
  extent(dim3 size) : x(size.x), y(size.y), z(size.z) {}

 private:
  template <class Integer>
  static std::uint64_t to_unsigned(Integer value) {
    if constexpr (std::is_signed_v<Integer>) {
      if (value < 0)
        throw invalid_launch_error("gridfit: the extent " + std::to_string(static_cast<long long>(value)) +
                                   " is negative; if it overflowed, compute it in 64 bits");
    }
    return static_cast<std::uint64_t>(value);
  }
};

/// A launch configuration: the values between <<< and >>>. Its fields may be modified.
struct plan {
  dim3 grid{0, 0, 0};  ///< an empty grid launches nothing
  dim3 block;
  std::size_t shared_bytes = 0;
  bool cooperative = false;

  [[nodiscard]] bool empty() const { return grid.x == 0 || grid.y == 0 || grid.z == 0; }

  friend bool operator==(const plan& a, const plan& b) {
    const auto is_equal = [](dim3 p, dim3 q) { return p.x == q.x && p.y == q.y && p.z == q.z; };
    return is_equal(a.grid, b.grid) && is_equal(a.block, b.block) && a.shared_bytes == b.shared_bytes &&
           a.cooperative == b.cooperative;
  }
  friend bool operator!=(const plan& a, const plan& b) { return !(a == b); }

  template <class Traits>
  friend std::basic_ostream<char, Traits>& operator<<(std::basic_ostream<char, Traits>& out, const plan& p) {
    return out << "<<<dim3(" << p.grid.x << ", " << p.grid.y << ", " << p.grid.z << "), dim3(" << p.block.x
               << ", " << p.block.y << ", " << p.block.z << "), " << p.shared_bytes << ">>>"
               << (p.cooperative ? " cooperative" : "");
  }
};

namespace detail {

/// Options in the form that the library reads. There is no padding, so it can be compared with memcmp.
struct rules {
  enum : std::uint32_t { per_element, grid_stride, block_per_row };
  static constexpr std::uint32_t max_block_count = 8;

  std::uint32_t coverage = per_element;
  std::uint32_t cooperative = 0;
  std::uint32_t multiple = 0;  ///< 0: no block size constraint is declared
  std::uint32_t powers_of_two = 0;
  std::uint32_t block_count = 0;
  std::uint32_t blocks[max_block_count][3] = {};
};

struct shared_rule {
  std::size_t (*call)(const void* state, dim3 block) = nullptr;
  alignas(8) unsigned char state[32] = {};
};

struct options_access;

}  // namespace detail

/// Launch constraints. The default is one bounds-checked thread per element, with any block shape.
///
///     gridfit::options{}.grid_stride().powers_of_two().shared_per_thread(sizeof(float))
class options {
 public:
  /// The kernel uses a grid-stride loop, so any grid size is valid.
  options& grid_stride() { return set_field(rules_.coverage, detail::rules::grid_stride); }
  /// The extent is {columns, rows, planes}. Block (blockIdx.x, blockIdx.y) loops over the columns
  /// of its row and plane.
  options& block_per_row() { return set_field(rules_.coverage, detail::rules::block_per_row); }
  /// Uses a cooperative launch: all blocks must be resident simultaneously.
  options& cooperative() { return set_field(rules_.cooperative, 1); }

  /// The block size must be a multiple of `threads`. 1 declares that any size is valid.
  options& multiple_of(unsigned threads) {
    if (threads == 0)
      throw invalid_launch_error("gridfit: options::multiple_of: threads is 0; the minimum is 1");
    return set_field(rules_.multiple, threads);
  }
  options& powers_of_two() {
    return set_field(rules_.powers_of_two, 1).multiple_of(rules_.multiple != 0 ? rules_.multiple : 1);
  }
  /// Restricts the block to `allowed`, such as {128, 256} or {{16, 16}, {32, 8}}.
  options& blocks(std::initializer_list<dim3> allowed) {
    if (allowed.size() == 0 || allowed.size() > detail::rules::max_block_count)
      throw invalid_launch_error("gridfit: options::blocks takes 1 to 8 blocks, but got " +
                                 std::to_string(allowed.size()));
    rules_.block_count = 0;
    for (const dim3& block : allowed) std::memcpy(rules_.blocks[rules_.block_count++], &block, sizeof block);
    return multiple_of(rules_.multiple != 0 ? rules_.multiple : 1);
  }

  /// Sets dynamic shared memory to `bytes(dim3 block)`. The opt-in above 48 KiB is automatic.
  template <class Function>
  options& shared_bytes(Function bytes) {
    static_assert(std::is_invocable_r_v<std::size_t, const Function&, dim3>,
                  "gridfit: shared_bytes takes a function from a dim3 block to bytes");
    static_assert(std::is_trivially_copyable_v<Function> && sizeof bytes <= sizeof shared_.state &&
                      alignof(Function) <= 8,
                  "gridfit: the function for shared_bytes may capture up to 32 bytes of plain values");
    std::memcpy(shared_.state, &bytes, sizeof bytes);
    shared_.call = [](const void* state, dim3 block) -> std::size_t {
      return (*static_cast<const Function*>(state))(block);
    };
    return *this;
  }
  options& shared_per_thread(std::size_t bytes) {
    return shared_bytes([bytes](dim3 block) { return bytes * block.x * block.y * block.z; });
  }

 private:
  friend struct detail::options_access;

  options& set_field(std::uint32_t& field, std::uint32_t value) {
    field = value;
    return *this;
  }

  detail::rules rules_;
  detail::shared_rule shared_;
};

/// Read access for the library. The layout of `options` is part of the ABI.
struct detail::options_access {
  static const detail::rules& get_rules(const options& source) { return source.rules_; }
  static const shared_rule& get_shared_rule(const options& source) { return source.shared_; }
};

/// A GPU model, which need not be installed. `name` is any value of `gridfit explain --gpu`.
struct gpu_name {
  const char* name;
  unsigned sms = 0;  ///< 0: the model's SM count
};

/// A kernel's resource usage, as reported by `gridfit explain` or `nvcc -Xptxas -v`.
struct kernel_resources {
  unsigned registers = 32;
  std::size_t static_shared_bytes = 0;
  unsigned max_threads = 1024;
};

}  // namespace gridfit
