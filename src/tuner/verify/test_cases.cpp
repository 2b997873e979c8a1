#include "tuner/verify/test_cases.hpp"

#include <algorithm>
#include <cmath>
#include <functional>
#include <ranges>

namespace gridfit::tuner {
namespace {

constexpr double kAwkwardFactor = 0.61;
constexpr double kTinySize = 37;
constexpr double kLargestFactor = 16;

/// The rule for an argument, or a range around its value if the variant takes any.
ScalarRule get_rule(const Preconditions& preconditions, const ScalarRule& tuned) {
  const auto rule = std::ranges::find(preconditions.scalars, tuned.field, &ScalarRule::field);
  if (rule != preconditions.scalars.end()) return *rule;
  const double type_max = std::ldexp(1.0, static_cast<int>(std::min(8 * tuned.field.bytes - 1, 62U))) - 1;
  const auto reach = static_cast<int64_t>(std::min(
      type_max,
      kLargestFactor * std::max<double>(std::abs(static_cast<double>(tuned.min)), kMaxSmallArgument)));
  return {tuned.field, std::min(-reach, tuned.min), std::max(reach, tuned.min)};
}

/// Arguments are either sizes, which scale together with the grid, or independent, such
/// as a radius or a step.
class SizePlanner {
 public:
  SizePlanner(const Observation& launch, const Observation& observed, const Preconditions& preconditions)
      : preconditions_(preconditions), tuned_(get_tuned_size(launch)) {
    for (const ScalarRule& rule : launch.scalars) {
      rules_.push_back(get_rule(preconditions, rule));
      const auto history = std::ranges::find(observed.scalars, rule.field, &ScalarRule::field);
      is_size_.push_back(rule.min > kMaxSmallArgument &&
                         (history == observed.scalars.end() || history->min == history->max));
    }
  }

  std::vector<SizeAlternatives> plan() const {
    const TestSize awkward = make_awkward(scale(kAwkwardFactor));
    std::vector<SizeAlternatives> planned{
        {map_scalars(tuned_, true, [&](size_t i) { return tuned_.scalars[i] - get_step(i); })},
        plan_lower_end(),
        {map_scalars(awkward, false, [&](size_t i) { return tuned_.scalars[i] + 3 * get_step(i); }),
         awkward}};
    for (unsigned axis = 0; axis < kAxisCount; ++axis) planned.push_back(plan_upper_end(axis));
    planned.push_back(plan_independent_upper_end());
    planned.push_back({make_tiny()});
    for (SizeAlternatives& alternatives : planned) {
      std::erase(alternatives, tuned_);
      alternatives.erase(std::ranges::unique(alternatives).begin(), alternatives.end());
    }
    std::erase(planned, SizeAlternatives{});
    return planned;
  }

 private:
  int64_t get_step(size_t i) const { return static_cast<int64_t>(rules_[i].multiple_of); }

  /// Sets the sizes, or the independent arguments, to the nearest allowed values.
  TestSize map_scalars(TestSize size, bool selects_sizes,
                       const std::function<int64_t(size_t)>& compute_value) const {
    for (size_t i = 0; i < rules_.size(); ++i) {
      if (is_size_[i] != selects_sizes) continue;
      const int64_t rounded = std::clamp(compute_value(i), rules_[i].min, rules_[i].max) & -get_step(i);
      size.scalars[i] = rounded < rules_[i].min ? rounded + get_step(i) : rounded;
    }
    return selects_sizes ? keep_products(size) : size;
  }

  /// An argument that is the product of two others, such as the pitch of a plane,
  /// must stay so, or rows overlap.
  TestSize keep_products(TestSize size) const {
    for (size_t i = 0; i < rules_.size(); ++i) {
      for (size_t j = 0; j <= i; ++j) {
        const auto multiply = [&](const TestSize& of) {
          return static_cast<double>(of.scalars[i]) * static_cast<double>(of.scalars[j]);
        };
        for (size_t k = 0; k < rules_.size() && is_size_[i] && is_size_[j]; ++k) {
          if (multiply(tuned_) != static_cast<double>(tuned_.scalars[k])) continue;
          if (multiply(size) >= static_cast<double>(rules_[k].min) &&
              multiply(size) <= static_cast<double>(rules_[k].max))
            size.scalars[k] = static_cast<int64_t>(multiply(size)) & -get_step(k);
        }
      }
    }
    return size;
  }

  uint64_t scale_axis(unsigned axis, double factor) const {
    return std::clamp(static_cast<uint64_t>(std::ceil(static_cast<double>(tuned_.grid[axis]) * factor)),
                      preconditions_.min_grid[axis], preconditions_.max_grid[axis]);
  }

  TestSize scale(double factor) const {
    TestSize size = map_scalars(tuned_, true, [&](size_t i) {
      return static_cast<int64_t>(static_cast<double>(tuned_.scalars[i]) * factor);
    });
    for (unsigned axis = 0; axis < kAxisCount; ++axis) size.grid[axis] = scale_axis(axis, factor);
    return size;
  }

  /// Odd multiples of each step, so that no size is a multiple of a tile.
  TestSize make_awkward(const TestSize& size) const {
    return map_scalars(size, true,
                       [&](size_t i) { return ((size.scalars[i] / get_step(i) - 1) | 1) * get_step(i); });
  }

  TestSize with_min_grid(TestSize size) const {
    size.grid = preconditions_.min_grid;
    return size;
  }

  TestSize make_tiny() const {
    double smallest = HUGE_VAL;
    for (const auto& [value, is_size] : std::views::zip(tuned_.scalars, is_size_))
      smallest = is_size ? std::min(smallest, static_cast<double>(value)) : smallest;
    return with_min_grid(make_awkward(scale(kTinySize / smallest)));
  }

  SizeAlternatives plan_lower_end() const {
    const auto get_minimum = [&](size_t i) { return rules_[i].min; };
    const auto get_one = [&](size_t i) { return std::min(tuned_.scalars[i], get_step(i)); };
    const TestSize quarter = with_min_grid(scale(0.25));
    return {map_scalars(map_scalars(quarter, true, get_minimum), false, get_minimum),
            map_scalars(quarter, false, get_minimum), map_scalars(quarter, false, get_one), quarter};
  }

  /// The other axes are at their minimum, which keeps the launch short.
  SizeAlternatives plan_upper_end(unsigned axis) const {
    SizeAlternatives alternatives;
    if (axis != 0 && preconditions_.max_grid[axis] == tuned_.grid[axis]) return alternatives;
    for (const double factor : {kLargestFactor, 4.0, 2.0}) {
      TestSize& size = alternatives.emplace_back(with_min_grid(scale(factor)));
      size.grid[axis] = factor == kLargestFactor ? preconditions_.max_grid[axis] : scale_axis(axis, factor);
    }
    return alternatives;
  }

  SizeAlternatives plan_independent_upper_end() const {
    SizeAlternatives alternatives;
    if (!std::ranges::contains(is_size_, false)) return alternatives;
    auto largest =
        static_cast<int64_t>(std::ranges::max(Shape{tuned_.grid, preconditions_.block}.get_thread_extent()));
    for (const int64_t value : tuned_.scalars) largest = std::max(largest, value);
    for (const int64_t limit : {INT64_MAX, largest, kMaxSmallArgument, int64_t{0}}) {
      alternatives.push_back(with_min_grid(map_scalars(tuned_, false, [&](size_t i) {
        return std::max(limit, 2 * std::min(std::abs(tuned_.scalars[i]), INT64_MAX / 4) + 2);
      })));
    }
    return alternatives;
  }

  const Preconditions& preconditions_;
  TestSize tuned_;
  std::vector<ScalarRule> rules_;
  std::vector<bool> is_size_;
};

}  // namespace

TestSize get_tuned_size(const Observation& launch) {
  TestSize size{launch.min_grid, {}};
  for (const ScalarRule& rule : launch.scalars) size.scalars.push_back(rule.min);
  return size;
}

std::vector<SizeAlternatives> plan_test_sizes(const Observation& launch, const Observation& observed,
                                              const Preconditions& preconditions) {
  std::vector<SizeAlternatives> planned = SizePlanner(launch, observed, preconditions).plan();
  for (SizeAlternatives& alternatives : planned)
    std::erase_if(alternatives,
                  [&](const TestSize& size) { return !allows_size(preconditions, launch, size); });
  return planned;
}

bool allows_size(const Preconditions& preconditions, const Observation& launch, const TestSize& size) {
  return preconditions.allows_grid(size.grid) &&
         std::ranges::all_of(std::views::zip(launch.scalars, size.scalars), [&](const auto& pair) {
           return get_rule(preconditions, std::get<0>(pair)).allows(std::get<1>(pair));
         });
}

Preconditions narrow_to_sizes(Preconditions preconditions, const Observation& launch,
                              const std::vector<TestSize>& sizes) {
  std::vector<ScalarRule> rules;
  for (size_t i = 0; i < launch.scalars.size(); ++i) {
    const auto [min, max] = std::ranges::minmax(
        sizes | std::views::transform([&](const TestSize& size) { return size.scalars[i]; }));
    rules.push_back(
        {launch.scalars[i].field, min, max, get_rule(preconditions, launch.scalars[i]).multiple_of});
  }
  preconditions.scalars = std::move(rules);
  for (unsigned axis = 0; axis < kAxisCount; ++axis) {
    const auto [min, max] = std::ranges::minmax(
        sizes | std::views::transform([&](const TestSize& size) { return size.grid[axis]; }));
    preconditions.min_grid[axis] = min;
    preconditions.max_grid[axis] = max;
  }
  return preconditions;
}

}  // namespace gridfit::tuner
