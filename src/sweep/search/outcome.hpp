#pragma once

#include <limits>
#include <map>

#include "support/json.hpp"

namespace gridfit::sweep {

/// The result of evaluating one configuration.
struct Outcome {
  /// A T4 status: correct, compile, constraints (an illegal launch), runtime, timeout or correctness.
  std::string status = "correct";
  std::string reason{};
  double microseconds = 0;
  bool is_verified = false;  ///< false if it was too slow to be worth verifying
  // Set only in a replay whose objective is not time, so the cache does not store them.
  std::optional<double> objective_value{};
  std::optional<double> cost{};  ///< positive, and lower for a better `objective_value`

  bool is_successful() const { return status == "correct"; }
  double get_cost() const {
    return is_successful() ? cost.value_or(microseconds) : std::numeric_limits<double>::infinity();
  }
};
GRIDFIT_JSON_FIELDS(Outcome, status, reason, microseconds, is_verified)

/// Keyed by configuration index.
using OutcomeMap = std::map<size_t, Outcome>;

/// The measurement that ranks configurations.
struct Objective {
  std::string name{};  ///< empty: the time
  bool is_maximized = false;
};

struct Result {
  OutcomeMap outcomes;
  std::optional<size_t> best{};
  double uncertainty_us = 0;  ///< half of a 95% interval
  std::vector<std::string> notes{};
  Objective objective{};
};

}  // namespace gridfit::sweep
