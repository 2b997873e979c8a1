#include "hardware/traffic.hpp"

#include <algorithm>
#include <ranges>
#include <set>

namespace gridfit {
namespace {

constexpr int64_t kSectorBytes = 32;
constexpr int64_t kLineBytes = 128;
constexpr double kLoopIterations = 64;

}  // namespace

double AccessPattern::weight() const { return count * (is_in_loop ? kLoopIterations : 1); }

Footprint compute_footprint(const AccessPattern& access, const Extent& block, uint64_t threads) {
  std::vector<int64_t> addresses;
  for (uint64_t thread = 0; thread < std::min(threads, get_volume(block)); ++thread) {
    const Extent position = split_rank(thread, block);
    int64_t address = 0;
    for (unsigned axis = 0; axis < kAxisCount; ++axis) {
      // Scale unknown strides differently per axis, so that their addresses never coincide.
      const int64_t step = std::abs(access.steps[axis]);
      address += static_cast<int64_t>(position[axis]) *
                 (step >= AccessPattern::kUnknownStride ? AccessPattern::kUnknownStride << 10 * axis : step);
    }
    addresses.push_back(address);
  }
  std::ranges::sort(addresses);
  const auto count_distinct = [&](int64_t unit) {
    uint64_t count = 0;
    for (size_t i = 0; i < addresses.size(); ++i)
      count += i == 0 || addresses[i] / unit != addresses[i - 1] / unit ? 1 : 0;
    return count;
  };
  return {count_distinct(kSectorBytes), count_distinct(kLineBytes), count_distinct(1) * access.bytes};
}

double compute_coalescing(const std::vector<AccessPattern>& accesses, const Extent& block) {
  double used_bytes = 0;
  double transferred_bytes = 0;
  for (const AccessPattern& access : accesses) {
    const Footprint warp = compute_footprint(access, block, kWarpSize);
    // Ignore warp-uniform accesses, and assume that the other fields of a struct are also read.
    const bool is_struct = std::abs(access.steps[0]) <= access.bytes * access.count && access.steps[0] != 0;
    if (warp.sectors == 1) continue;
    transferred_bytes += access.weight() * static_cast<double>(warp.sectors * kSectorBytes);
    used_bytes += access.weight() *
                  static_cast<double>(std::min(
                      warp.sectors * kSectorBytes,
                      warp.useful_bytes *
                          (is_struct ? std::max<int64_t>(1, std::abs(access.steps[0]) / access.bytes) : 1)));
  }
  return transferred_bytes > 0 ? used_bytes / transferred_bytes : 1;
}

/// A wide access runs in phases of 128 bytes. In each, threads that use one word share it.
uint64_t compute_bank_conflicts(const AccessPattern& access, const Extent& block) {
  constexpr uint64_t kBankBytes = 4;
  const uint64_t thread_count =
      std::min(get_volume(block), kLineBytes / std::max<uint64_t>(access.bytes, kBankBytes));
  std::array<std::set<uint64_t>, kLineBytes / kBankBytes> words_by_bank;
  for (uint64_t thread = 0; thread < thread_count; ++thread) {
    const Extent position = split_rank(thread, block);
    uint64_t address = 0;
    for (unsigned axis = 0; axis < kAxisCount; ++axis)
      address += position[axis] * static_cast<uint64_t>(access.steps[axis]);
    words_by_bank[address % kLineBytes / kBankBytes].insert(address / kBankBytes);
  }
  return std::ranges::max(words_by_bank | std::views::transform(std::ranges::size));
}

/// A warp's access costs one cycle per cache line, plus bandwidth per sector. Stores write through to L2, so
/// they count double. Load misses are amortised over the block.
double estimate_traffic_cost(const std::vector<AccessPattern>& accesses, const Extent& block) {
  const auto warps = static_cast<double>(ceil_div(get_volume(block), kWarpSize));
  double cost = 0;
  for (const AccessPattern& access : accesses) {
    const Footprint warp = compute_footprint(access, block, kWarpSize);
    const double warp_cost = static_cast<double>(warp.lines) + static_cast<double>(warp.sectors) / 4;
    const double block_cost =
        static_cast<double>(compute_footprint(access, block, get_volume(block)).sectors) / warps / 4;
    cost += access.weight() * (access.is_store ? 2 * warp_cost : warp_cost + block_cost);
  }
  return cost;
}

}  // namespace gridfit
