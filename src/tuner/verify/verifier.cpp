#include "tuner/verify/verifier.hpp"

#include <algorithm>
#include <ranges>

#include "support/log.hpp"

namespace gridfit::tuner {
namespace {

/// Each round finds the extent of one more level of index arrays.
constexpr int kMaxGrowthRounds = 5;
/// A test may take this many times as long as the probe took on the program's data, or kMinTestTimeout.
constexpr double kMaxTestSlowdown = 5;
constexpr Seconds kMinTestTimeout{0.02};
/// Without a test at the tuned size no variant is kept, so that one allows for other processes on the GPU.
constexpr Seconds kMinTunedSizeTimeout{0.2};

std::string describe_test(const TestCase& test, const Extent& block) {
  return format_text("{} with index arguments ({})", format_launch_config({test.size.grid, block}),
                     join(test.size.scalars, ", "));
}

}  // namespace

Verifier::Verifier(Replay& replay, ProbeRunner& probe, const MemoryMap& map,
                   const ProbeSummary& probe_summary, Observation launch, Observation observed,
                   const TimeBudget& budget)
    : replay_(replay),
      probe_(probe),
      map_(map),
      probe_summary_(probe_summary),
      launch_(std::move(launch)),
      observed_(std::move(observed)),
      budget_(budget),
      anchors_(replay.arguments.get_pointers().data(), map.roots, probe_summary, launch_.buffers.size()),
      memory_(replay, map, probe_summary, launch_) {}

bool Verifier::is_mismatch(gpu::Difference difference) const {
  return difference >
         (probe_summary_.has_double_arithmetic ? gpu::Difference::nan_bits : gpu::Difference::none);
}

size_t Verifier::get_test_count() const {
  return static_cast<size_t>(
      std::ranges::count_if(probed_, [](const auto& entry) { return entry.second.has_value(); }));
}

std::optional<Verifier::ValidTest> Verifier::probe_test(const TestCase& test) {
  std::vector<OffsetRange> extents;
  for (const RootMemory& root : map_.roots) extents.push_back(root.extent);
  for (int round = 0; round < kMaxGrowthRounds; ++round) {
    std::optional<TestLayout> layout = memory_.build_layout(test, extents);
    if (!layout || !replay_.launcher.get_original().geometry.get_shape(layout->probe_input.shape, true))
      return std::nullopt;
    layout->probe_input.timeout =
        std::min(std::max(test.size == get_tuned_size(launch_) ? kMinTunedSizeTimeout : kMinTestTimeout,
                          kMaxTestSlowdown * map_.probe_duration),
                 budget_.get_remaining() / 4);
    bool has_data = false;
    const ProbeResult result = probe_.run(layout->probe_input, layout->arguments, [&] {
      memory_.write_data(*layout, std::exchange(has_data, true));
    });
    log_trace(format_text("test {}: status {}, {:.2f} ms", describe_test(test, launch_.block), result.status,
                          1e3 * result.duration.count()));
    if ((result.status & ~uint64_t{probe_table::kWriteConflict}) == 0)
      return ValidTest{result.root_extents, result.executed_stores,
                       result.status != 0 || replay_.summary.has_float_sums};
    if (!result.has(probe_table::kStray) || result.has(probe_table::kTimedOut)) return std::nullopt;
    const std::vector<OffsetRange> previous = extents;
    std::ranges::transform(previous, result.root_extents, extents.begin(), &OffsetRange::merge);
    if (extents == previous) return std::nullopt;
  }
  return std::nullopt;
}

const Verifier::ValidTest* Verifier::validate(const TestCase& test, bool needs_anchors) {
  const auto [entry, is_new] = probed_.try_emplace(test);
  std::optional<ValidTest>& valid = entry->second;
  if (is_new) valid = probe_test(test);
  if (is_new && valid && valid->depends_on_order &&
      compare_with_original(test, *valid, reverse_order_.value_or(replay_.launcher.get_original())) !=
          gpu::Difference::none)
    valid.reset();
  if (!valid) return nullptr;
  LaunchArguments arguments = replay_.arguments;
  for (const auto& [rule, value] : std::views::zip(launch_.scalars, test.size.scalars))
    arguments.write(rule.field, static_cast<uint64_t>(value));
  return !needs_anchors || anchors_.add_launch(arguments.get_pointers().data(), valid->extents) ? &*valid
                                                                                                : nullptr;
}

std::optional<gpu::Difference> Verifier::compare_with_original(const TestCase& test, const ValidTest& valid,
                                                               const Launchable& variant) {
  const std::optional<TestLayout> layout = memory_.build_layout(test, valid.extents);
  if (!layout || !variant.geometry.get_shape(layout->probe_input.shape, variant.rewritten != nullptr))
    return std::nullopt;
  memory_.write_data(*layout, false);
  replay_.launcher.launch(replay_.launcher.get_original(), layout->probe_input.shape, layout->arguments);
  memory_.save_reference_output(*layout);
  memory_.write_data(*layout, true);
  replay_.launcher.launch(variant, layout->probe_input.shape, layout->arguments);
  return memory_.compare_with_reference(*layout);
}

bool Verifier::find_test_data(const std::optional<Launchable>& reverse_order) {
  reverse_order_ = reverse_order;
  replay_.snapshot.restore_all();
  uint64_t executed_stores = 0;
  const auto try_test = [&](const TestCase& test) {
    budget_.require(4e6 * map_.probe_duration.count());
    const ValidTest* valid = validate(test, observed_.distinct || observed_.padded);
    if (valid == nullptr) return false;
    // The model must store something, if any test does.
    tuned_size_tests_.insert(executed_stores == 0 && valid->executed_stores != 0 ? tuned_size_tests_.begin()
                                                                                 : tuned_size_tests_.end(),
                             test);
    executed_stores |= valid->executed_stores;
    return true;
  };
  TestCase test{get_tuned_size(launch_)};
  const bool has_test = std::ranges::any_of(
      std::array{ControlData::permutation, ControlData::small_integers, ControlData::own_indices},
      [&](ControlData data) { return try_test(test = {test.size, data}); });
  if (has_test) {
    // Signed terms cancel, so their sum has no useful tolerance.
    if (!replay_.summary.has_float_sums) test.pattern = gpu::DataPattern::signed_reals;
    for (const GeneratedArguments arguments :
         {GeneratedArguments::data_and_control, GeneratedArguments::data}) {
      // Generated thresholds may disable the code that they guard.
      const TestCase with_arguments{test.size, test.control_data, test.pattern, arguments};
      if (try_test(with_arguments) && probed_.at(with_arguments)->executed_stores == executed_stores) break;
    }
    if (executed_stores == 0 || (map_.executed_stores & ~executed_stores) != 0)
      try_test({test.size, test.control_data, gpu::DataPattern::wide_reals});
    if ((map_.executed_stores & ~executed_stores) != 0) try_test({test.size, ControlData::own_control});
  }
  memory_.restore_program_data();
  replay_.snapshot.restore_all();
  return executed_stores != 0;
}

std::vector<std::vector<TestCase>> Verifier::plan_tests(const Preconditions& preconditions) const {
  std::vector<std::vector<TestCase>> planned;
  planned.reserve(tuned_size_tests_.size());
  for (const TestCase& test : tuned_size_tests_) planned.push_back({test});
  for (const SizeAlternatives& sizes : plan_test_sizes(launch_, observed_, preconditions)) {
    std::vector<TestCase>& alternatives = planned.emplace_back(sizes.size(), tuned_size_tests_.at(0));
    for (auto [test, size] : std::views::zip(alternatives, sizes)) test.size = size;
  }
  return planned;
}

Verdict Verifier::verify(const Launchable& variant, const Preconditions& preconditions,
                         Deadline optional_deadline) {
  replay_.snapshot.restore_all();
  std::vector<TestSize> tested_sizes;
  Verdict verdict;
  const auto run_test = [&](const TestCase& test) {
    const bool is_required = test.size == tuned_size_tests_.at(0).size;
    const double cost_us = (probed_.contains(test) ? 2 : 4) * 1e6 * map_.probe_duration.count();
    if (!budget_.allows(cost_us) ||
        (!is_required && !probed_.contains(test) && Clock::now() > optional_deadline))
      return false;
    const ValidTest* valid = validate(test, preconditions.distinct || preconditions.padded);
    const std::optional<gpu::Difference> difference =
        valid != nullptr ? compare_with_original(test, *valid, variant) : std::nullopt;
    if (!difference) return false;
    tested_sizes.push_back(test.size);
    // Even if only NaN bits differ, as they may be negative integers.
    if (difference != gpu::Difference::none) tested_sizes.clear();
    // Two thread orders agreed, but a third need not, so the cause of such a difference is unknown.
    if (is_mismatch(*difference) && !valid->depends_on_order)
      verdict.mismatch = describe_test(test, launch_.block);
    return true;
  };
  for (const auto& [index, alternatives] : std::views::enumerate(plan_tests(preconditions))) {
    const bool has_run = std::ranges::any_of(alternatives, run_test);
    if (!has_run && index < std::ssize(tuned_size_tests_)) tested_sizes.clear();
    if (tested_sizes.empty()) break;
  }
  memory_.restore_program_data();
  replay_.snapshot.restore_all();
  if (!tested_sizes.empty()) verdict.verified = narrow_to_sizes(preconditions, launch_, tested_sizes);
  return verdict;
}

}  // namespace gridfit::tuner
