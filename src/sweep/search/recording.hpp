#pragma once

#include "support/files.hpp"
#include "sweep/search/bayesian_search.hpp"

namespace gridfit::sweep {

/// A space with previously measured outcomes.
struct Recording {
  Space space;
  std::vector<Outcome> outcomes;
  Objective objective{};
  std::vector<std::string> notes{};

  /// Reads a complete or interrupted Kernel Tuner cache, a T4 file or KTT's JSON output. Each may be gzipped.
  /// `objective` replaces the file's own.
  static Recording read(const fs::path& file, const std::optional<Objective>& objective = {});

  Result replay(const Budget& budget) const;
};

}  // namespace gridfit::sweep
