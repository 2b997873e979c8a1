#include "runtime/tune/earlier_results.hpp"

#include <algorithm>
#include <ranges>

#include "runtime/state/process.hpp"
#include "tuner/retune_policy.hpp"
#include "tuner/search/search_space.hpp"
#include "tuner/tune_launch.hpp"
#include "tuning_file/store.hpp"

namespace gridfit::runtime {

std::optional<report::Size> KernelHistory::find_result(const LaunchCall& launch,
                                                       void* const* arguments) const {
  const VariantSelection selection = tuner::find_serving_entry(
      complete_entries, launch.shape, launch.shared_bytes, arguments, get_process().find_allocation);
  if (selection.entry == nullptr) return std::nullopt;
  const double original_us = selection.entry->microseconds;
  report::Size size{
      .original_us = original_us, .tuned_us = original_us, .reorders_sums = selection.entry->reorders_sums};
  size.is_stored = true;
  if (const Variant* variant = selection.variant) {
    const LaunchGeometry& geometry = variant->geometry;
    size.tuned_us = variant->microseconds;
    size.tuned_shape = selection.shape;
    size.plan = tuner::describe({{.is_rewritten = variant->is_rewritten(),
                                  .mapping = geometry.mapping,
                                  .stride_blocks = geometry.stride_blocks},
                                 geometry.block});
  } else {
    const Skip skip = tuner::explain_no_gain(original_us);
    size.reason = skip.what();
    size.skip_reason = skip.get_reason();
  }
  return size;
}

KernelHistory EarlierResults::find(const LoadedKernel& kernel, const Gpu& device) {
  const RuntimeSettings& settings = get_process().settings;
  if (settings.only_checks) return {};
  const tuning_file::Store store(settings.file);
  if (!entries_) {
    entries_.emplace();
    for (TuningEntry& entry : store.read()) entries_->emplace(entry.key.symbol, std::move(entry));
  }
  KernelHistory history;
  const auto [first, last] = entries_->equal_range(kernel.symbol);
  for (const TuningEntry& entry : std::ranges::subrange(first, last) | std::views::values) {
    if (!is_for_gpu(entry, device) || !kernel.has_code_of(entry)) continue;
    history.failed_variant_ids.insert(entry.faulted.begin(), entry.faulted.end());
    const bool is_usable = entry.is_complete && find_stale_reason(entry) == nullptr &&
                           (settings.reorder_sums || !entry.reorders_sums);
    if (is_usable && !settings.retunes && store.has_machine_code(entry))
      history.complete_entries.push_back(&entry);
  }
  return history;
}

}  // namespace gridfit::runtime
