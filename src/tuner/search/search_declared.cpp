#include "tuner/search/search_declared.hpp"

#include <algorithm>
#include <bit>
#include <ranges>

#include "tuner/search/finalists.hpp"

namespace gridfit::tuner {
namespace {

constexpr size_t kMaxDeclaredFinalists = 6;

std::vector<Extent> list_blocks(const PlanRequest& request) {
  std::vector<Extent> blocks = request.blocks;
  const bool is_flat = request.coverage == Coverage::block_per_row || request.size[1] * request.size[2] == 1;
  for (uint64_t threads = kWarpSize; request.blocks.empty() && threads <= kMaxBlockThreads;
       threads += kWarpSize) {
    blocks.push_back({threads, 1, 1});
    for (uint64_t y = 2; !is_flat && std::has_single_bit(threads) && y <= threads; y *= 2)
      blocks.push_back({threads / y, y, 1});
  }
  return blocks;
}

std::string get_declared_id(const Launchable& launchable) {
  return format_text("declared {} in blocks of {}", launchable.geometry.stride_blocks,
                     to_string(launchable.geometry.block));
}

std::vector<Launchable> list_declared_launches(const SearchContext& context, const PlanRequest& request) {
  const Gpu& gpu = context.replay.stream.get_device();
  std::vector<Launchable> launches;
  for (const Extent& block : list_blocks(request)) {
    for (const uint64_t blocks_per_sm : {0, 1, 2, 4, 8, 16, 32, 64, 256}) {
      const std::optional<LaunchConfig> config =
          plan_launch_for_block(gpu, request, block, blocks_per_sm * gpu.sms);
      const Launchable launchable{nullptr, {block, {}, blocks_per_sm * gpu.sms}, config};
      if (!config || std::ranges::contains(launches, config, &Launchable::declared) ||
          context.crash_log.failed_variant_ids.contains(get_declared_id(launchable)))
        continue;
      gpu::allow_shared_memory(context.replay.request.function, config->shared_bytes);
      launches.push_back(launchable);
    }
  }
  return launches;
}

}  // namespace

SearchResult search_declared(const SearchContext& context, const PlanRequest& declared) {
  SearchResult result;
  report::Size& size = result.size;
  const Deadline deadline = add_seconds(Clock::now(), context.budget.get_remaining() / 2);
  std::multimap<double, Launchable> by_time;
  for (const Launchable& launchable : list_declared_launches(context, declared)) {
    if (Clock::now() > std::min(deadline, context.budget.get_deadline())) break;
    context.crash_log.active_variant_ids = {get_declared_id(launchable)};
    ++size.trials;
    // The user declares these launches equivalent. One that differs is only omitted.
    if (context.replay.compare_with_reference(launchable) != gpu::Difference::none) continue;
    const double time_us = context.replay.measure({launchable}, context.original_us)[0];
    by_time.emplace(time_us, launchable);
    if (launchable.geometry.stride_blocks == 0)
      size.original_blocks.push_back({launchable.geometry.block, time_us});
  }
  std::vector<Launchable> finalists;
  std::ranges::copy(by_time | std::views::values |
                        std::views::take(std::min(kMaxDeclaredFinalists, get_max_finalist_count(context))),
                    std::back_inserter(finalists));
  const std::vector<TimingEstimate> estimates = time_finalists(context, finalists);
  size.original_us = size.tuned_us = estimates[0].microseconds;
  const size_t winner = select_winner(estimates, [](size_t) { return true; });
  if (winner == 0) return result;
  const Launchable& best = finalists[winner - 1];
  result.declared = best.geometry;
  size.tuned_us = size.original_us / estimates[winner].speedup;
  size.uncertainty = estimates[winner].uncertainty;
  size.tuned_shape = best.declared.transform([](const LaunchConfig& config) { return config.shape; });
  size.plan = "block " + to_string(best.geometry.block);
  return result;
}

}  // namespace gridfit::tuner
