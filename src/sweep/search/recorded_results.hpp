// Reads the rows of Kernel Tuner caches, T4 files and KTT's JSON output into one form.
#pragma once

#include "sweep/search/json_input.hpp"
#include "sweep/search/outcome.hpp"

namespace gridfit::sweep {

struct RecordedRow {
  std::vector<Document> values;  ///< one for each parameter
  Outcome outcome;               ///< `microseconds` is 0 if no time was recorded
};

struct RecordedResults {
  std::vector<std::string> parameter_names;
  std::vector<RecordedRow> rows;
  /// The measurement in each outcome's `objective_value`. Empty if it is the time.
  std::string objective;
  std::optional<bool> is_maximized;  ///< if the file states it
  std::vector<std::string> notes;
};

/// An empty `objective` selects the file's own.
RecordedResults read_recorded_results(const Document& document, const std::string& objective);

std::string to_lower_case(std::string text);

}  // namespace gridfit::sweep
