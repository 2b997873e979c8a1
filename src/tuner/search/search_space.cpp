#include "tuner/search/search_space.hpp"

#include <algorithm>
#include <bit>

#include "support/format.hpp"
#include "tuner/search/merge_space.hpp"

namespace gridfit::tuner {
namespace {

constexpr unsigned kMaxUnroll = 32;
constexpr uint64_t kThreadsPerSm = 2048;

/// With no limit, ptxas uses few registers and so has few loads in flight.
constexpr unsigned kAllRegisters = 255;
constexpr std::array<unsigned, 5> kRegisterLimits{0, 32, 64, 128, kAllRegisters};

template <class Item>
void append_unique(std::vector<Item>& items, const Item& item) {
  if (!std::ranges::contains(items, item)) items.push_back(item);
}

ThreadMapping set_coarsening_factor(ThreadMapping mapping, unsigned axis, uint64_t factor) {
  if (axis == 0)
    mapping.contiguous_thread_count =
        mapping.is_interleaved() ? std::min(mapping.contiguous_thread_count, factor) : factor;
  mapping.coarsening_factors[axis] = factor;
  return mapping;
}

/// Clamps each axis of `block` to `threads`, and extends the other axes to keep its size.
Extent fit_block(Extent block, const Extent& threads) {
  const uint64_t thread_count = get_volume(block);
  const auto get_max_extent = [&](unsigned axis) {
    return std::min(std::bit_ceil(threads[axis]), kMaxBlock[axis]);
  };
  for (unsigned axis = 0; axis < kAxisCount; ++axis)
    block[axis] = std::min(block[axis], get_max_extent(axis));
  for (unsigned axis = 0; axis < kAxisCount; ++axis)
    block[axis] = std::min(block[axis] * (thread_count / get_volume(block)), get_max_extent(axis));
  return block;
}

}  // namespace

std::string describe(const Candidate& candidate) {
  const VariantConfig& config = candidate.config;
  const ThreadMapping& mapping = config.mapping;
  std::string text;
  if (candidate.config.is_rewritten)
    text += format_text("{} per thread", to_string(mapping.coarsening_factors));
  if (mapping.is_interleaved()) text += format_text(" in runs of {}", mapping.contiguous_thread_count);
  if (candidate.config.is_rewritten) text += ", ";
  if (config.merge) {
    text += format_text("{} blocks merged, ", to_string(config.get_block_factors()));
    if (config.merge->interleaves) text += "interleaved, ";
    if (config.merge->pads) text += "padded, ";
  }
  if (mapping.is_delinearized()) text += format_text("in rows of {}, ", mapping.delinearization[0]);
  if (mapping.delinearization[1] != 0) text += format_text("planes of {} rows, ", mapping.delinearization[1]);
  if (mapping.order != ThreadMapping{}.order) {
    text += format_text("axes {}{}{}, ", kAxisNames.at(mapping.order[0]), kAxisNames.at(mapping.order[1]),
                        kAxisNames.at(mapping.order[2]));
  }
  if (config.masked) text += "masked, ";
  if (config.unroll > 1) text += format_text("unrolled {}x, ", config.unroll);
  if (config.max_registers != 0) text += format_text("up to {} registers, ", config.max_registers);
  if (config.stride_blocks != 0) text += format_text("strides as {} blocks, ", config.stride_blocks);
  return text + "block " + to_string(candidate.block);
}

uint64_t SearchSpace::get_vector_length(unsigned axis) const {
  return kVectorBytes /
         std::clamp(contiguous_bytes[axis] != 0 ? contiguous_bytes[axis] : 4, 1U, kVectorBytes);
}

Extent SearchSpace::get_physical_threads(const VariantConfig& config) const {
  const Extent grid = Candidate{config}.get_geometry().get_logical_grid(original);
  return config.mapping.get_physical_threads(Shape{grid, original.block}.get_thread_extent());
}

bool SearchSpace::is_valid(const VariantConfig& config) const {
  const ThreadMapping& mapping = config.mapping;
  if (is_cooperative && !is_valid_merge(original, config)) return false;
  const Extent logical = delinearize_extent(
      Shape{Candidate{config}.get_geometry().get_logical_grid(original), original.block}.get_thread_extent(),
      mapping.delinearization);
  for (unsigned axis = 0; axis < kAxisCount; ++axis) {
    if (mapping.coarsening_factors[axis] == 0 || mapping.contiguous_thread_count == 0 ||
        mapping.get_thread_offset(axis, mapping.coarsening_factors[axis] - 1) >= logical[mapping.order[axis]])
      return false;
  }
  return get_volume(mapping.coarsening_factors) <= kMaxCoarseningFactor &&
         mapping.contiguous_thread_count <= mapping.coarsening_factors[0] && config.unroll >= 1 &&
         config.unroll <= kMaxUnroll;
}

/// Axis orders and delinearizations in which physical x is an axis with contiguous accesses.
std::vector<ThreadMapping> SearchSpace::list_layouts() const {
  constexpr std::array<std::array<unsigned, kAxisCount>, kAxisCount> kOrderByFirstAxis{
      {{0, 1, 2}, {1, 0, 2}, {2, 1, 0}}};
  std::vector<ThreadMapping> found;
  for (unsigned axis = 0; axis < kAxisCount; ++axis) {
    if (contiguous_bytes[axis] != 0 && original.get_thread_extent()[axis] > 1)
      found.push_back({.order = kOrderByFirstAxis.at(axis)});
  }
  if (found.empty()) found.emplace_back();
  if (delinearization != Delinearization{}) found.push_back({.delinearization = delinearization});
  if (delinearization != Delinearization{} && contiguous_bytes[0] == 0)
    found.push_back({.order = kOrderByFirstAxis[1], .delinearization = delinearization});
  return found;
}

std::vector<ThreadMapping> SearchSpace::list_mappings(const ThreadMapping& layout) const {
  const std::array<unsigned, kAxisCount>& order = layout.order;
  const uint64_t v = get_vector_length(order[0]);
  const Extent threads = delinearize_extent(original.get_thread_extent(), layout.delinearization);
  std::vector<ThreadMapping> found;
  const auto add = [&](Extent factors, uint64_t run) {
    append_unique(found, {factors, run, order, layout.delinearization});
  };
  add({v, 1, 1}, v);
  // These are in addition to the flat mappings, so there are only a few.
  if (layout.is_delinearized()) {
    add({v, 4, 1}, v);
    add({1, 4, 1}, 1);
    if (order[0] == 0 && threads[2] > 1) {
      add({2, 2, 4}, 2);
      add({1, 1, 8}, 1);
    }
    return found;
  }
  add({1, 1, 1}, 1);
  add({4, 1, 1}, 1);
  add({4, 1, 1}, 4);
  if (threads[order[1]] == 1 && threads[order[2]] == 1) {
    for (const uint64_t run : {v, uint64_t{1}}) add({2 * run, 1, 1}, run);
    for (const uint64_t run : {uint64_t{2}, 2 * v}) add({run, 1, 1}, run);
    add({8, 1, 1}, 1);
    if (stride_iterations != 0) add({4 * v, 1, 1}, v);
    return found;
  }
  const bool has_y = threads[order[1]] > 1;
  for (const auto& [x, across] :
       {std::pair<uint64_t, uint64_t>{v, 2}, {v, 4}, {4, 4}, {1, 4}, {2, 2}, {1, 8}}) {
    add({x, has_y ? across : 1, has_y ? 1 : across}, x);
  }
  if (has_loop) add({4, 8, 1}, 4);
  if (threads[order[2]] > 1) {
    add({v, 2, 2}, v);
    add({v, 1, 4}, v);
  }
  return found;
}

/// One iteration for each thread, or just enough threads to fill the GPU.
std::vector<uint64_t> SearchSpace::list_stride_grids(uint64_t factor) const {
  if (stride_iterations == 0) return {0};
  const uint64_t all = ceil_div(stride_iterations, original.block[0]);
  const uint64_t filling_block_count =
      std::min(all, ceil_div(sms * kThreadsPerSm * factor,
                             get_volume(original.block) * original.grid[1] * original.grid[2]));
  std::vector<uint64_t> found;
  for (const uint64_t blocks :
       {all, filling_block_count, std::min(all, std::max<uint64_t>(filling_block_count / 8, 1))}) {
    append_unique(found, blocks == original.grid[0] ? 0 : blocks);
  }
  return found;
}

std::vector<VariantConfig> SearchSpace::list_launch_lines() const {
  if (!can_regroup) return {};
  std::vector<VariantConfig> found(1);
  for (const uint64_t factor : {1, 4}) {
    for (const uint64_t blocks : list_stride_grids(factor)) append_unique(found, {.stride_blocks = blocks});
  }
  return found;
}

std::vector<VariantConfig> SearchSpace::list_seeds() const {
  std::vector<VariantConfig> found;
  const auto add = [&](VariantConfig config) {
    config.is_rewritten = true;
    config.tier = Tier::exact;
    if (can_rewrite && is_valid(config)) append_unique(found, config);
  };
  if (is_cooperative) {
    std::ranges::for_each(list_merge_seeds(original, has_loop), add);
    return found;
  }
  for (const ThreadMapping& layout : list_layouts()) {
    for (const ThreadMapping& mapping : list_mappings(layout)) {
      const auto factor = static_cast<unsigned>(get_volume(mapping.coarsening_factors));
      std::vector<uint64_t> grids = list_stride_grids(factor);
      if (mapping.is_delinearized()) grids.resize(1);  // only there is a thread's position its index
      for (const uint64_t blocks : grids) add({.mapping = mapping, .stride_blocks = blocks});
      if (stride_iterations != 0) continue;
      add({.mapping = mapping, .masked = true, .unroll = has_loop ? 4U : 1U});
      if (has_loop)
        add({.mapping = mapping, .unroll = std::clamp(16 / factor, 2U, 16U), .max_registers = kAllRegisters});
    }
  }
  return found;
}

std::vector<VariantConfig> SearchSpace::list_neighbors(const VariantConfig& config) const {
  std::vector<VariantConfig> found;
  const auto change = [&](const auto& edit) {
    VariantConfig next = config;
    edit(next);
    if (is_valid(next) && next != config) append_unique(found, next);
  };
  const ThreadMapping& mapping = config.mapping;
  change([](VariantConfig& next) { next.masked = !next.masked; });
  for (const VariantConfig& neighbor :
       is_cooperative ? list_merge_neighbors(config) : std::vector<VariantConfig>{})
    change([&](VariantConfig& next) { next = neighbor; });
  for (const auto& scale : {+[](uint64_t n) { return n * 2; }, +[](uint64_t n) { return n / 2; }}) {
    for (unsigned axis = 0; axis < kAxisCount && !is_cooperative; ++axis) {
      change([&](VariantConfig& next) {
        next.mapping = set_coarsening_factor(mapping, axis, scale(mapping.coarsening_factors[axis]));
      });
    }
    if (has_loop)
      change([&](VariantConfig& next) { next.unroll = static_cast<unsigned>(scale(next.unroll)); });
    if (is_cooperative) continue;
    change([&](VariantConfig& next) {
      next.mapping.contiguous_thread_count = scale(mapping.contiguous_thread_count);
    });
    if (stride_iterations == 0) continue;
    const uint64_t blocks = scale(Candidate{config}.get_geometry().get_logical_grid(original)[0]);
    if (blocks > 0 && blocks * original.block[0] <= stride_iterations)
      change([&](VariantConfig& next) { next.stride_blocks = blocks; });
  }
  if (!is_cooperative) change([](VariantConfig& next) { next.mapping.coarsening_factors[0] *= 2; });
  for (const unsigned limit : kRegisterLimits)
    change([&](VariantConfig& next) { next.max_registers = limit; });
  return found;
}

std::vector<VariantConfig> SearchSpace::list_fallbacks(const std::vector<VariantConfig>& best,
                                                       Tier tier) const {
  std::vector<VariantConfig> found;
  const auto add = [&](VariantConfig config) {
    config.tier = tier;
    if (is_valid(config)) append_unique(found, config);
  };
  for (const VariantConfig& config : best) add(config);
  if (best.empty()) return found;
  // With unknown sizes, boundaries cost more. With unknown alignment, a
  // warp's scalar accesses should be adjacent.
  VariantConfig next = best[0];
  next.masked = !next.masked;
  add(next);
  if (tier != Tier::general || is_cooperative) return found;
  const Extent factors = next.mapping.coarsening_factors;
  next.mapping.contiguous_thread_count = 1;
  for (const bool masked : {false, true}) {
    next.masked = masked;
    for (const Extent& scalar : {Extent{std::min<uint64_t>(factors[0], 4), factors[1], factors[2]},
                                 Extent{1, 4, 1}, Extent{4, 1, 1}}) {
      next.mapping.coarsening_factors = scalar;
      add(next);
    }
  }
  return found;
}

std::vector<Extent> SearchSpace::list_blocks(const VariantConfig& config) const {
  if (config.merge) return {config.merge->get_physical_block(original.block).value_or(original.block)};
  const Extent threads = get_physical_threads(config);
  const bool is_sparse = get_volume(threads) < sms * kThreadsPerSm / 2;
  std::vector<Extent> shapes{
      {256, 1, 1}, {is_sparse ? 32U : 128U, 1, 1}, {128, 1, 1}, {64, 1, 1}, {512, 1, 1}, {1024, 1, 1}};
  if (get_volume(threads) < uint64_t{sms} * 2 * kWarpSize)
    shapes.insert(shapes.end(), {{16, 1, 1}, {8, 1, 1}});
  if (threads[1] * threads[2] > 1) {
    shapes = {{32, 4, 1}, {8, 16, 1}, {128, 1, 1}, {16, 16, 1},
              {4, 32, 1}, {64, 4, 1}, {16, 4, 1},  {1, 128, 1}};
  }
  if (threads[2] > 1) shapes.insert(shapes.end(), {{32, 2, 4}, {1, 1, 64}});
  std::vector<Extent> found;
  for (const Extent& shape : shapes) append_unique(found, fit_block(shape, threads));
  if (!config.is_rewritten) append_unique(found, original.block);
  return found;
}

std::vector<Extent> SearchSpace::list_nearby_blocks(const Candidate& candidate) const {
  if (is_cooperative) return {};
  const Extent threads = get_physical_threads(candidate.config);
  std::vector<Extent> found;
  // Axis 3 stands for "none", so that this covers doubling, halving, and trading one axis for another.
  for (unsigned up = 0; up <= kAxisCount; ++up) {
    for (unsigned down = 0; down <= kAxisCount; ++down) {
      Extent block = candidate.block;
      if (up == down || (up < kAxisCount && block[up] >= threads[up]) ||
          (down < kAxisCount && block[down] == 1))
        continue;
      if (up < kAxisCount) block[up] *= 2;
      if (down < kAxisCount) block[down] /= 2;
      found.push_back(block);
    }
  }
  return found;
}

}  // namespace gridfit::tuner
