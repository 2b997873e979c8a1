// The sizes that variants are tested at, the anchors of their buffers, and when a kernel is tuned again.
#include <gtest/gtest.h>

#include <algorithm>
#include <random>

#include "tuner/retune_policy.hpp"
#include "tuner/verify/anchor_selector.hpp"
#include "tuner/verify/test_cases.hpp"

namespace gridfit::test {
namespace {

constexpr ArgumentField kCountField{1, 0, 4};

Observation observe_count(int64_t count) {
  const Extent grid{ceil_div(static_cast<uint64_t>(count), 64), 1, 1};
  return {{64, 1, 1}, grid, grid, 0, {{kCountField, count, count}}};
}

TEST(TestSizes, SpanTheRangeThatIsServed) {
  std::mt19937_64 random(1);
  for (int round = 0; round < 200; ++round) {
    const auto count = static_cast<int64_t>(4 * (1000 + random() % 1'000'000));
    const Observation launch = observe_count(count);
    Preconditions wide = launch;
    wide.min_grid = kUnitExtent;
    wide.max_grid[0] *= 16;
    wide.scalars = {{kCountField, 16, 16 * count, uint64_t{1} << round % 3}};
    std::vector<tuner::TestSize> sizes{tuner::get_tuned_size(launch)};
    for (const tuner::SizeAlternatives& alternatives : tuner::plan_test_sizes(launch, launch, wide)) {
      for (const tuner::TestSize& size : alternatives) ASSERT_TRUE(tuner::allows_size(wide, launch, size));
      sizes.push_back(alternatives.at(0));
    }
    EXPECT_EQ(tuner::narrow_to_sizes(wide, launch, sizes), wide) << count;
    EXPECT_TRUE(std::ranges::any_of(sizes, [](const tuner::TestSize& size) {
      return size.scalars[0] > 1000 && size.scalars[0] % 8 != 0;
    })) << count;
    const ScalarRule untested = tuner::narrow_to_sizes(wide, launch, {sizes[0]}).scalars[0];
    EXPECT_EQ(std::pair(untested.min, untested.max), std::pair(count, count));
  }
}

TEST(Anchors, FollowTheAccessesOfAPastTheEndPointer) {
  int count = 1000;
  uint64_t pointer = 0x10000 + 4000;
  const std::array<void*, 2> arguments{&pointer, &count};
  tuner::RootMemory root;
  root.pointer = pointer;
  root.extent = {-4000, 0};
  root.allocation.range = {0x10000, 4000};
  const ArgumentPolynomial start{0, {{-4, {kCountField}}}};
  ProbeSummary summary;
  summary.roots = {{0, {start}}};
  tuner::AnchorSelector selector(arguments.data(), {root}, summary, 1);
  count = 50;
  EXPECT_TRUE(selector.add_launch(arguments.data(), {{-200, 0}}));
  EXPECT_FALSE(selector.add_launch(arguments.data(), {{1 << 20, 2 << 20}}));
  Preconditions preconditions{.buffers = {{{0, 0, 8}}}, .distinct = true};
  selector.apply(preconditions);
  EXPECT_EQ(preconditions.buffers[0].anchor, start);

  summary.has_ambiguous_root = true;
  tuner::AnchorSelector(arguments.data(), {root}, summary, 1).apply(preconditions);
  EXPECT_FALSE(preconditions.distinct);
}

TEST(RetunePolicy, TunesAgainForAFarSizeOrARepeatedMiss) {
  tuner::RetunePolicy policy;
  const auto is_selected = [&](int count) {
    const std::array<void*, 2> arguments{nullptr, &count};
    return policy.select_launch(observe_count(count), arguments.data(), {}).has_value();
  };
  EXPECT_TRUE(is_selected(64'000));
  const Observation tuned = observe_count(64'000);
  policy.add({.shape = {tuned.min_grid, tuned.block},
              .microseconds = 10,
              .variants = {{tuned, {{64, 1, 1}}, "code", {}, 5}}},
             tuned);
  EXPECT_FALSE(is_selected(64'000));
  EXPECT_TRUE(is_selected(640'000));
  EXPECT_FALSE(is_selected(70'000));
  EXPECT_TRUE(is_selected(70'000));
}

}  // namespace
}  // namespace gridfit::test
