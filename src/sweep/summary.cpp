#include "sweep/summary.hpp"

#include <algorithm>

#include "report/charts.hpp"
#include "report/table.hpp"
#include "support/format.hpp"
#include "sweep/search/bayesian_search.hpp"

namespace gridfit::sweep {
namespace {

using report::escape_html;
using report::format_time;

struct ParameterEffect {
  size_t parameter;
  std::map<uint16_t, const Outcome*> best_outcomes{};  ///< for each value that ran
  double lowest = std::numeric_limits<double>::infinity(), highest = 0;
};

/// For each parameter, the best outcome at each of its values. Sorted by decreasing effect.
std::vector<ParameterEffect> compute_effects(const Space& space, const Result& result) {
  std::vector<ParameterEffect> all_effects;
  const std::vector<size_t> ranked = rank_by_cost(result.outcomes);
  for (size_t i = 0; i < space.get_parameters().size(); ++i) {
    ParameterEffect effect{i};
    for (const size_t index : ranked)
      effect.best_outcomes.emplace(space[index][i], &result.outcomes.at(index));
    for (const auto& [value, outcome] : effect.best_outcomes) {
      effect.lowest = std::min(effect.lowest, outcome->get_cost());
      effect.highest = std::max(effect.highest, outcome->get_cost());
    }
    if (effect.best_outcomes.size() > 1) all_effects.push_back(effect);
  }
  std::ranges::stable_sort(all_effects, std::greater(), &ParameterEffect::highest);
  return all_effects;
}

std::string format_measurement(const Outcome& outcome) {
  return outcome.objective_value ? format_text("{:.4g}", *outcome.objective_value)
                                 : format_time(outcome.microseconds);
}

/// The best configuration as compiler flags, and as source text for the parameters that cannot be macros.
void add_best_lines(const Space& space, const Result& result, std::vector<std::string>& lines) {
  const Outcome& best = result.outcomes.at(*result.best);
  std::string flags;
  std::vector<std::string> declarations;
  for (size_t i = 0; i < space.get_parameters().size(); ++i) {
    const std::string& name = space.get_parameters()[i].name;
    if (is_unroll_factor(name)) {
      declarations.push_back(
          format_text("constexpr int {} = {};", name, space.get_value(*result.best, i).to_string()));
    } else {
      flags += " " + space.format_flag(*result.best, i);
    }
  }
  std::string measurement = "takes " + format_time(best.microseconds);
  if (result.uncertainty_us > 0) measurement += " ±" + format_time(result.uncertainty_us);
  if (best.objective_value) {
    measurement = format_text("has the {} {}, {}{}", result.objective.is_maximized ? "highest" : "lowest",
                              report::make_printable(result.objective.name), format_measurement(best),
                              best.microseconds > 0 ? ", and " + measurement : "");
  }
  lines.push_back(format_text("The best {}{}{}", measurement, flags.empty() ? "." : ":", flags));
  if (declarations.empty()) return;
  lines.emplace_back("#pragma unroll does not expand macros, so use --header, or declare before the kernel:");
  lines.insert(lines.end(), declarations.begin(), declarations.end());
}

std::vector<std::string> format_summary_lines(const Space& space, const Result& result) {
  std::vector<std::string> lines = result.notes;
  lines.push_back(format_text("Evaluated {} of {}.", result.outcomes.size(),
                              report::format_count(space.size(), "configuration")));
  std::map<std::string, std::vector<size_t>> failures;
  for (const auto& [index, outcome] : result.outcomes) {
    if (!outcome.is_successful()) failures[outcome.status].push_back(index);
  }
  for (const auto& [status, indices] : failures) {
    const std::string& reason = result.outcomes.at(indices[0]).reason;
    lines.push_back(format_text("{} failed ({}), such as {}{}{}", indices.size(), status,
                                space.format_flags(indices[0]), reason.empty() ? "" : ": ",
                                report::make_printable(reason.substr(0, reason.find('\n')), 400)));
  }
  if (!result.best) return lines.emplace_back("No configuration is valid."), lines;
  add_best_lines(space, result, lines);
  return lines;
}

}  // namespace

std::string to_text(const Space& space, const Result& result) {
  report::Table table({"parameter", ">best", ">worst value costs"});
  for (const ParameterEffect& effect : compute_effects(space, result)) {
    table.add_row({space.get_parameters()[effect.parameter].name,
                   report::make_printable(space.get_value(*result.best, effect.parameter).to_string()),
                   format_text("{:.2f}x", effect.highest / effect.lowest)});
  }
  return format_text("{}{}\n", result.best ? table.text() + "\n" : "",
                     join(format_summary_lines(space, result), "\n"));
}

std::string to_json(const Space& space, const Result& result) {
  Json json{{"best", nullptr},
            {"evaluations", result.outcomes.size()},
            {"configurations", space.size()},
            {"notes", result.notes},
            {"failures", Json::array()}};
  if (result.best) {
    const Outcome& best = result.outcomes.at(*result.best);
    json["best"] = {{"configuration", space.to_json(*result.best)},
                    {"time_ms", best.microseconds > 0 ? Json(best.microseconds / 1e3) : Json()},
                    {"uncertainty_ms", result.uncertainty_us / 1e3}};
    if (best.objective_value) {
      json["best"]["objective"] = {{"name", result.objective.name},
                                   {"value", *best.objective_value},
                                   {"is_maximized", result.objective.is_maximized}};
    }
  }
  for (const auto& [index, outcome] : result.outcomes) {
    if (!outcome.is_successful())
      json["failures"].push_back(
          {{"configuration", space.to_json(index)}, {"status", outcome.status}, {"reason", outcome.reason}});
  }
  return dump(json);
}

std::string to_t4(const Space& space, const Result& result) {
  Json results = Json::array();
  for (const auto& [index, outcome] : result.outcomes) {
    Json t4_result{
        {"configuration", space.to_json(index)},
        {"times", Json::object()},
        {"invalidity", outcome.status},
        {"correctness", outcome.is_verified ? 1 : 0},
        {"objectives", Json::array({result.objective.name.empty() ? "time" : result.objective.name})}};
    if (outcome.is_successful() && outcome.microseconds > 0) {
      t4_result["times"]["runtimes"].push_back(outcome.microseconds / 1e3);
      t4_result["measurements"].push_back(
          {{"name", "time"}, {"value", outcome.microseconds / 1e3}, {"unit", "ms"}});
    }
    if (outcome.objective_value) {
      t4_result["measurements"].push_back(
          {{"name", result.objective.name}, {"value", *outcome.objective_value}, {"unit", ""}});
    }
    results.push_back(std::move(t4_result));
  }
  return dump({{"schema_version", "1.0.0"},
               {"metadata", {{"timeunit", "milliseconds"}, {"generator", "gridfit"}}},
               {"results", results}});
}

std::string to_html(const Space& space, const Result& result) {
  std::string html = report::render_html_header("sweep");
  for (const std::string& line : format_summary_lines(space, result))
    html += format_text("<p>{}</p>", escape_html(line));
  const std::vector<ParameterEffect> all_effects = compute_effects(space, result);
  for (const ParameterEffect& effect : all_effects) {
    const Parameter& parameter = space.get_parameters()[effect.parameter];
    html += format_text(R"(<section><h2>{}</h2><p class="soft">The best {} with each value</p><dl>)",
                        escape_html(parameter.name),
                        result.objective.name.empty() ? "time" : escape_html(result.objective.name));
    for (const auto& [value, outcome] : effect.best_outcomes) {
      const double cost = outcome->get_cost();
      html +=
          format_text(R"(<dt>{}</dt><dd><span class="bar{}" style="width:{:.1f}%"></span>{}</dd>)",
                      escape_html(parameter.values[value].to_string()), cost == effect.lowest ? " after" : "",
                      70 * cost / all_effects[0].highest, format_measurement(*outcome));
    }
    html += "</dl></section>\n";
  }
  return html + "</html>\n";
}

}  // namespace gridfit::sweep
