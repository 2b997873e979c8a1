#include <gtest/gtest.h>

#include <algorithm>
#include <bit>
#include <random>

#include "support/paired_timing.hpp"
#include "tuner/search/hill_climb.hpp"

namespace gridfit::test {
namespace {

/// A bowl, whose bottom is 4x16 lanes with 128 registers, in blocks of 64x2.
class QuadraticEvaluator final : public tuner::CandidateEvaluator {
 public:
  void build(const std::vector<VariantConfig>& codes,
             const std::function<void(const VariantConfig&)>& ready) override {
    std::ranges::for_each(codes, ready);
  }
  bool can_launch(const tuner::Candidate& plan) const override { return is_legal({kUnitExtent, plan.block}); }
  double get_time_fraction() const override { return 0; }

  std::vector<double> measure(const std::vector<tuner::Candidate>& plans) override {
    const auto off = [](uint64_t value, uint64_t best) {
      return std::abs(std::countr_zero(value) - std::countr_zero(best));
    };
    std::vector<double> times;
    for (const auto& [code, block] : plans) {
      const Extent& factor = code.mapping.coarsening_factors;
      times.push_back(10 + off(factor[0], 4) + off(factor[1], 16) + off(block[0], 64) + off(block[1], 2) +
                      (code.max_registers == 128 ? 0 : 1));
    }
    return times;
  }
};

TEST(Search, ClimbsToAPlanThatIsNoSeed) {
  QuadraticEvaluator bowl;
  const std::vector<tuner::Candidate> finalists =
      tuner::run_hill_climb({{{256, 256, 1}, {16, 16, 1}}, 132, true, true, false, {4, 0, 0}}, bowl);
  EXPECT_EQ(std::ranges::min(bowl.measure(finalists)), 10);
  for (const Tier tier : {Tier::exact, Tier::aligned, Tier::general}) {
    EXPECT_TRUE(std::ranges::any_of(finalists, [&](const tuner::Candidate& plan) {
      return plan.config.is_rewritten && plan.config.tier == tier;
    }));
  }
}

TEST(Search, ARaceTellsAGainFromNoise) {
  int false_gains = 0;
  for (uint64_t seed = 0; seed < 200; ++seed) {
    std::mt19937_64 random(seed);
    const auto estimates = measure_interleaved(3, 15, [&](const std::vector<size_t>& order) {
      std::vector<double> times;
      for (const size_t contender : order) {
        const double outlier = random() % 20 == 0 ? 3 : 1;
        times.push_back((contender == 2 ? 80 : 100) * outlier * std::normal_distribution(1.0, 0.03)(random));
      }
      return times;
    });
    false_gains += estimates[1].is_faster() ? 1 : 0;
    EXPECT_TRUE(estimates[2].is_faster());
    EXPECT_NEAR(estimates[2].speedup, 1.25, 0.08);
  }
  EXPECT_LE(false_gains, 2);
}

}  // namespace
}  // namespace gridfit::test
