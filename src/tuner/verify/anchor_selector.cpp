#include "tuner/verify/anchor_selector.hpp"

#include <algorithm>
#include <ranges>

namespace gridfit::tuner {
namespace {

/// One element, so that a pointer that has become 1-based since tuning does not match.
constexpr uint64_t kMinMargin = 8;
constexpr uint64_t kAlwaysAllowedMargin = 1024;
constexpr uint64_t kMarginsPerAllocation = 16;

}  // namespace

AnchorSelector::AnchorSelector(void* const* arguments, const std::vector<RootMemory>& roots,
                               const ProbeSummary& probe_summary, size_t buffer_count)
    : is_usable_(!probe_summary.has_ambiguous_root) {
  for (const auto& [root, summary] :
       std::views::zip(roots, probe_summary.roots) | std::views::take(buffer_count)) {
    std::vector<ArgumentPolynomial> offsets = summary.anchor_candidates;
    offsets.insert(offsets.end(), {{root.extent.begin}, {0}});
    std::vector<Anchor>& candidates = candidates_.emplace_back();
    for (const ArgumentPolynomial& offset : offsets) {
      const uint64_t address = root.pointer + offset.evaluate(arguments);
      if (!root.allocation.range.contains(address)) continue;
      const uint64_t room = root.allocation.range.end() - address - 1;
      candidates.push_back({offset, std::min(room, kMinMargin),
                            std::min(room, std::max(room / kMarginsPerAllocation, kAlwaysAllowedMargin))});
    }
    if (root.pointer == 0) candidates.push_back({});
    is_usable_ &= !candidates.empty();
  }
}

bool AnchorSelector::add_launch(void* const* arguments, const std::vector<OffsetRange>& extents) {
  if (!is_usable_) return true;
  std::vector<std::vector<Anchor>> remaining = candidates_;
  for (auto [candidates, extent] : std::views::zip(remaining, extents)) {
    if (extent.is_empty()) continue;
    std::vector<Anchor> confirmed;
    for (Anchor anchor : candidates) {
      const auto offset = static_cast<int64_t>(anchor.offset.evaluate(arguments));
      if (offset < extent.begin)
        anchor.margin =
            std::max(anchor.margin, static_cast<uint64_t>(extent.begin) - static_cast<uint64_t>(offset));
      if (offset < extent.end && anchor.margin <= anchor.max_margin) confirmed.push_back(std::move(anchor));
    }
    if (confirmed.empty()) return false;
    candidates = std::move(confirmed);
  }
  candidates_ = std::move(remaining);
  return true;
}

void AnchorSelector::apply(Preconditions& preconditions) const {
  if (!is_usable_) preconditions.distinct = preconditions.padded = false;
  if (!preconditions.distinct && !preconditions.padded) return;
  for (auto [rule, candidates] : std::views::zip(preconditions.buffers, candidates_)) {
    const Anchor& best = *std::ranges::min_element(candidates, {}, [](const Anchor& anchor) {
      return std::pair(anchor.margin, anchor.offset.terms.size());
    });
    rule.anchor = best.offset;
    rule.anchor_margin = best.margin;
  }
}

}  // namespace gridfit::tuner
