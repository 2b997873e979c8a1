#include "sweep/search/recording.hpp"

#include <zlib.h>

#include <algorithm>
#include <cmath>
#include <cstring>

#include "support/error.hpp"
#include "support/text.hpp"
#include "sweep/search/recorded_results.hpp"

namespace gridfit::sweep {
namespace {

constexpr size_t kMaxRecordingBytes = size_t{2} << 30;

std::string read_decompressed(const fs::path& path) {
  const std::unique_ptr<gzFile_s, int (*)(gzFile)> file(gzopen(path.c_str(), "rb"), gzclose);
  if (!file) fail("cannot read {}: {}", path.string(), std::strerror(errno));
  std::string text, chunk(1 << 20, '\0');
  for (int byte_count = 0; (byte_count = gzread(file.get(), chunk.data(), chunk.size())) > 0;) {
    text.append(chunk, 0, byte_count);
    if (text.size() > kMaxRecordingBytes) fail("{} is over the limit of 2 GiB", path.string());
  }
  int status = Z_OK;
  if (const char* message = gzerror(file.get(), &status); status != Z_OK) fail("cannot read {}", message);
  return text;
}

/// Kernel Tuner does not store the direction of an objective, so its name decides.
bool infer_is_maximized(const std::string& objective) {
  const std::string name = to_lower_case(objective);
  const auto contains_any = [&](std::initializer_list<std::string_view> words) {
    return std::ranges::any_of(words, [&](std::string_view word) { return name.contains(word); });
  };
  const bool is_rate = name.ends_with("/s") || name.ends_with("/w") || name.ends_with("/j");
  if (is_rate || name.ends_with("flops") ||
      contains_any({"fitness", "throughput", "bandwidth", "efficiency", "speedup"}))
    return true;
  if (contains_any({"time", "duration", "latency", "energy", "power", "cost", "loss", "error"})) return false;
  fail("the file does not say whether a higher {0} is better; pass --maximize '{0}' or --minimize '{0}'",
       objective);
}

/// Fails the rows that lack the objective, and gives the others the positive cost that the search needs.
void assign_costs(std::vector<RecordedRow>& rows, const Objective& objective) {
  double lowest = std::numeric_limits<double>::infinity(), highest = -lowest;
  for (auto& [values, outcome] : rows) {
    if (objective.name.empty()) outcome.objective_value.reset();
    if (outcome.objective_value) {
      lowest = std::min(lowest, *outcome.objective_value);
      highest = std::max(highest, *outcome.objective_value);
    } else if (outcome.is_successful() && (!objective.name.empty() || outcome.microseconds == 0)) {
      outcome = {"runtime", "it has no " + (objective.name.empty() ? "time" : objective.name)};
    }
  }
  // Values that are not all positive are shifted above 0.
  const double range = highest > lowest ? highest - lowest : 1;
  for (auto& [values, outcome] : rows) {
    if (!outcome.objective_value) continue;
    const double value = lowest > 0 ? *outcome.objective_value : *outcome.objective_value - lowest + range;
    outcome.cost = objective.is_maximized ? 1 / value : value;
  }
}

Objective resolve_objective(RecordedResults& results, const std::optional<Objective>& requested) {
  if (results.objective.empty()) {
    if (requested && requested->is_maximized)
      fail("--maximize {}: a time can only be minimized", requested->name);
    return {};
  }
  if (std::ranges::none_of(results.rows,
                           [](const RecordedRow& row) { return row.outcome.objective_value.has_value(); })) {
    if (requested) fail("no result has a value for the objective {}", results.objective);
    results.notes.push_back(
        format_text("Ranked by time: no result has a value for the objective {}.", results.objective));
    return {};
  }
  if (requested) return *requested;
  return {results.objective,
          results.is_maximized ? *results.is_maximized : infer_is_maximized(results.objective)};
}

Recording make_recording(const RecordedResults& results, const Objective& objective) {
  const std::vector<RecordedRow>& rows = results.rows;
  std::vector<Parameter> parameters;
  std::vector<Configuration> configurations(rows.size());
  for (size_t parameter = 0; parameter < results.parameter_names.size(); ++parameter) {
    std::map<Document, uint16_t> indices;
    for (const RecordedRow& row : rows) indices.emplace(row.values[parameter], 0);
    List values;
    for (auto& [value, index] : indices) {
      index = static_cast<uint16_t>(values.size());
      values.push_back(to_value(value));
    }
    parameters.push_back({results.parameter_names[parameter], std::move(values)});
    for (size_t i = 0; i < rows.size(); ++i)
      configurations[i].push_back(indices.at(rows[i].values[parameter]));
  }
  Recording recording{{std::move(parameters), configurations}, {}, objective, results.notes};
  recording.outcomes.resize(recording.space.size());
  for (size_t i = 0; i < rows.size(); ++i)
    recording.outcomes[*recording.space.find(configurations[i])] = rows[i].outcome;
  return recording;
}

}  // namespace

Recording Recording::read(const fs::path& file, const std::optional<Objective>& objective) {
  std::string text = read_decompressed(file);
  text.erase(text.find_last_not_of(" \t\r\n") + 1);
  if (text.ends_with(',')) text.replace(text.size() - 1, 1, "}}");
  try {
    if (text.starts_with("<?xml")) fail("XML is not supported; set KTT's OutputFormat to JSON");
    RecordedResults results = read_recorded_results(parse_document(text), objective ? objective->name : "");
    if (results.rows.empty()) fail("it has no results");
    const Objective resolved = resolve_objective(results, objective);
    assign_costs(results.rows, resolved);
    return make_recording(results, resolved);
  } catch (const Error& error) {
    fail("{}: {}", file.string(), error.what());
  }
}

Result Recording::replay(const Budget& budget) const {
  Result result{.notes = notes, .objective = objective};
  search_space(space, budget, 1, result.outcomes, [&](const std::vector<size_t>& indices) {
    for (const size_t index : indices) result.outcomes[index] = outcomes[index];
  });
  if (const std::vector<size_t> ranked = rank_by_cost(result.outcomes); !ranked.empty())
    result.best = ranked[0];
  return result;
}

}  // namespace gridfit::sweep
