#include "sweep/search/recorded_results.hpp"

#include <algorithm>

#include "support/text.hpp"

namespace gridfit::sweep {
namespace {

/// Older versions of Kernel Tuner mark a failure with the value 1e20.
bool is_measured(const Document& value) { return value.is_number() && value < 1e19; }

bool is_time_name(const std::string& name) {
  return is_one_of(to_lower_case(name), {"time", "totalduration", "duration", "runtime"});
}

std::optional<double> find_microseconds_per_unit(const std::string& unit) {
  std::string name = to_lower_case(std::string(trim(unit)));
  if (name.ends_with("second")) name += 's';
  if (is_one_of(name, {"s", "sec", "seconds"})) return 1e6;
  // Older versions of Kernel Tuner write "miliseconds".
  if (is_one_of(name, {"ms", "msec", "milliseconds", "miliseconds"})) return 1e3;
  if (is_one_of(name, {"us", "\u00B5s", "\u03BCs", "usec", "microseconds"})) return 1;
  if (is_one_of(name, {"ns", "nsec", "nanoseconds"})) return 1e-3;
  return std::nullopt;
}

double get_microseconds_per_unit(const std::string& unit) {
  const std::optional<double> scale = find_microseconds_per_unit(unit.empty() ? "ms" : unit);
  if (!scale) fail("the time unit \"{:.40}\" is not one of s, ms, us and ns", unit);
  return *scale;
}

std::string get_file_time_unit(const Document& document) {
  for (const char* section : {"metadata", "Metadata"}) {
    for (const char* name : {"timeunit", "TimeUnit"}) {
      if (std::string unit = get_string_field(get_optional_field(document, section), name); !unit.empty())
        return unit;
    }
  }
  return "";
}

/// Kernel Tuner stores the kind of a failure in place of a measurement.
Outcome make_failure(const std::string& reason) {
  if (reason.starts_with("Compilation")) return {"compile", reason};
  return {reason.starts_with("Invalid") ? "constraints" : "runtime", reason};
}

Outcome make_outcome(const Document& time, const std::string& unit, const Document& objective_value) {
  if (time.is_string()) return make_failure(time.get<std::string>());
  if (objective_value.is_string()) return make_failure(objective_value.get<std::string>());
  if (time.is_number() && !is_measured(time)) return make_failure("it has no time");
  Outcome outcome{"correct", "", 0, true};
  if (time.is_number() && time > 0)
    outcome.microseconds = time.get<double>() * get_microseconds_per_unit(unit);
  if (is_measured(objective_value)) outcome.objective_value = objective_value.get<double>();
  return outcome;
}

/// `declared` is a name or a list of names.
void select_objective(const Document& declared, const std::string& requested, RecordedResults& results) {
  std::vector<std::string> names;
  for (const Document& name : declared) {
    if (!name.is_string()) fail("an objective must be a string, but is {:.40}", name.dump());
    names.push_back(name.get<std::string>());
  }
  results.objective = requested.empty() && !names.empty() ? names[0] : requested;
  if (requested.empty() && names.size() > 1)
    results.notes.push_back(format_text("Ranked by the first of the objectives {}.", join(names, ", ")));
}

/// Calls `read_row` for each entry, and adds the entry's number to its errors.
template <class ReadRow>
void read_rows(const Document& entries, RecordedResults& results, ReadRow read_row) {
  for (const Document& entry : entries) {
    try {
      results.rows.push_back(read_row(entry));
    } catch (const Error& error) {
      fail("result {}: {}", results.rows.size() + 1, error.what());
    }
  }
}

std::vector<Document> read_parameter_values(const Document& configuration, const RecordedResults& results) {
  std::vector<Document> values;
  values.reserve(results.parameter_names.size());
  for (const std::string& name : results.parameter_names) values.push_back(get_field(configuration, name));
  return values;
}

/// The first configuration defines the parameters.
std::vector<Document> read_configuration(const Document& configuration, RecordedResults& results) {
  if (results.rows.empty() && configuration.is_object()) {
    for (const auto& item : configuration.items()) results.parameter_names.push_back(item.key());
  }
  if (!configuration.is_object() || configuration.size() != results.parameter_names.size())
    fail("expected a configuration with the parameters of the first result, but found {:.80}",
         configuration.dump());
  return read_parameter_values(configuration, results);
}

RecordedResults read_kernel_tuner_cache(const Document& document, const std::string& objective) {
  RecordedResults results;
  select_objective(get_optional_field(document, "objective"), objective, results);
  const Document& directions = get_optional_field(document, "objective_higher_is_better");
  if (!directions.empty() && directions.front().is_boolean())
    results.is_maximized = directions.front().get<bool>();
  for (const Document& name : get_list_field(document, "tune_params_keys"))
    results.parameter_names.push_back(to_value(name).to_string());
  if (results.parameter_names.empty()) fail("the field tune_params_keys is missing or empty");
  read_rows(get_field(document, "cache"), results, [&](const Document& entry) {
    const Document& error = get_optional_field(entry, "__error__");
    return RecordedRow{read_parameter_values(entry, results),
                       make_outcome(error.is_string() ? error : get_optional_field(entry, "time"), "ms",
                                    get_optional_field(entry, results.objective))};
  });
  if (results.objective == "time") results.objective.clear();
  return results;
}

/// Null unless all of the runtimes are numbers.
Document compute_mean_runtime(const Document& result) {
  const Document& runtimes = get_optional_field(get_optional_field(result, "times"), "runtimes");
  if (runtimes.empty() || !std::ranges::all_of(runtimes, &Document::is_number)) return {};
  double total = 0;
  for (const Document& runtime : runtimes) total += runtime.get<double>();
  return total / static_cast<double>(runtimes.size());
}

RecordedResults read_t4_results(const Document& document, const std::string& objective) {
  RecordedResults results;
  const Document& entries = get_list_field(document, "results");
  const auto declaring = std::ranges::find_if(
      entries, [](const Document& entry) { return !get_optional_field(entry, "objectives").empty(); });
  select_objective(declaring != entries.end() ? get_field(*declaring, "objectives") : Document(), objective,
                   results);
  const std::string file_unit = get_file_time_unit(document);
  bool is_time_objective = is_time_name(results.objective);
  read_rows(entries, results, [&](const Document& entry) {
    RecordedRow row{read_configuration(get_field(entry, "configuration"), results),
                    {get_string_field(entry, "invalidity")}};
    if (row.outcome.status.empty()) fail("the field invalidity is missing");
    if (!row.outcome.is_successful()) return row;
    Document time = compute_mean_runtime(entry), objective_value;
    std::string time_unit = file_unit;
    bool is_objective_found = false;
    for (const Document& measurement : get_list_field(entry, "measurements")) {
      const std::string name = get_string_field(measurement, "name"),
                        unit = get_string_field(measurement, "unit");
      const bool is_objective = !name.empty() && name == results.objective;
      const bool has_time_unit = find_microseconds_per_unit(unit).has_value();
      // Under any name, a measurement that repeats the runtime gives its unit.
      const bool is_time =
          is_time_name(name) || (has_time_unit && get_optional_field(measurement, "value") == time);
      if (is_objective && !is_time && !has_time_unit) {
        objective_value = get_field(measurement, "value");
      } else if (is_objective || (is_time && !is_objective_found)) {
        time = get_field(measurement, "value");
        time_unit = unit.empty() ? file_unit : unit;
        is_objective_found = is_objective;
        is_time_objective = is_time_objective || is_objective;
      }
    }
    row.outcome = make_outcome(time, time_unit, objective_value);
    return row;
  });
  if (is_time_objective) results.objective.clear();
  return results;
}

RecordedResults read_ktt_results(const Document& document, const std::string& objective) {
  static const std::map<std::string, std::string> t4_statuses{{"CompilationFailed", "compile"},
                                                              {"DeviceLimitsExceeded", "constraints"},
                                                              {"ValidationFailed", "correctness"}};
  RecordedResults results;
  if (!is_time_name(objective)) results.objective = objective;
  const std::string unit = get_file_time_unit(document);
  read_rows(get_list_field(document, "Results"), results, [&](const Document& entry) {
    Document configuration = Document::object();
    for (const Document& pair : get_list_field(entry, "Configuration"))
      configuration[get_string_field(pair, "Name")] = get_field(pair, "Value");
    const std::string status = to_value(get_field(entry, "Status")).to_string();
    return RecordedRow{
        read_configuration(configuration, results),
        status == "Ok" ? make_outcome(get_field(entry, "TotalDuration"), unit,
                                      get_optional_field(entry, results.objective))
                       : Outcome{t4_statuses.contains(status) ? t4_statuses.at(status) : "runtime", status}};
  });
  return results;
}

}  // namespace

std::string to_lower_case(std::string text) {
  std::ranges::transform(text, text.begin(),
                         [](unsigned char c) { return static_cast<char>(std::tolower(c)); });
  return text;
}

RecordedResults read_recorded_results(const Document& document, const std::string& objective) {
  if (document.contains("cache")) return read_kernel_tuner_cache(document, objective);
  if (document.contains("results")) return read_t4_results(document, objective);
  if (document.contains("Results")) return read_ktt_results(document, objective);
  if (document.contains("KernelSpecification")) fail("a T1 file has no results; pass it without --replay");
  fail("expected the field cache (Kernel Tuner), results (T4) or Results (KTT)");
}

}  // namespace gridfit::sweep
