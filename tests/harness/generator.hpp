#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace gridfit::test {

/// In a kernel's name: `a` and `out` are passed in structs, with the width and the height.
constexpr std::string_view kStructMarker = "_structs";
/// In a kernel's name: it is launched along x only, and divides its index into rows and planes.
constexpr std::string_view kLinearMarker = "_linear";
/// In a kernel's name: its blocks have 32, 64 or 128 threads, and a word of dynamic shared memory for each.
constexpr std::string_view kCooperativeMarker = "_cooperative";

/// CUDA source with `count` random kernels, whose arguments Problem describes. They have no data races and
/// produce no double NaNs, whose payload depends on the operand order that ptxas chooses.
std::string generate_kernels(uint64_t seed, int count, bool is_cooperative = false);

/// The PTX of those kernels. One seed in three is compiled with -use_fast_math.
std::string generate_ptx(uint64_t seed, int count, bool is_cooperative = false);

}  // namespace gridfit::test
