#pragma once

#include <functional>

#include "tuner/search/search_space.hpp"

namespace gridfit::tuner {

/// The search's only interface to the compiler and the GPU.
class CandidateEvaluator {
 public:
  CandidateEvaluator() = default;
  CandidateEvaluator(const CandidateEvaluator&) = delete;
  CandidateEvaluator& operator=(const CandidateEvaluator&) = delete;
  virtual ~CandidateEvaluator() = default;

  /// Compiles the configs, and calls `ready` for each that can run and is not the same as an earlier one.
  virtual void build(const std::vector<VariantConfig>& configs,
                     const std::function<void(const VariantConfig&)>& ready) = 0;
  virtual bool can_launch(const Candidate& candidate) const = 0;
  /// One timing of each, in microseconds. It is infinite for those that there was no time for.
  virtual std::vector<double> measure(const std::vector<Candidate>& candidates) = 0;
  /// The fraction of the allowed time that has been used.
  virtual double get_time_fraction() const = 0;
};

/// Climbs from the seeds of a space towards faster neighbours. Returns the finalists, which have been timed
/// only briefly and not verified: the best few of each tier, and the best plain launch line.
std::vector<Candidate> run_hill_climb(const SearchSpace& space, CandidateEvaluator& evaluator);

}  // namespace gridfit::tuner
