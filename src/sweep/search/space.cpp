#include "sweep/search/space.hpp"

#include <algorithm>
#include <set>

#include "support/error.hpp"

namespace gridfit::sweep {
namespace {

constexpr size_t kMaxParameters = 64;
constexpr size_t kMaxConfigurations = 10'000'000;
constexpr size_t kMaxEnumerationSteps = 50'000'000;

void validate_parameters(const std::vector<Parameter>& parameters) {
  if (parameters.empty() || parameters.size() > kMaxParameters)
    fail("a sweep takes 1 to {} parameters, but got {}", kMaxParameters, parameters.size());
  std::set<std::string> names;
  for (const auto& [name, values] : parameters) {
    if (!is_identifier(name)) fail("the parameter \"{}\" is not a C++ identifier", name);
    if (!names.insert(name).second) fail("the parameter {} is given twice", name);
    if (values.empty() || values.size() > kMaxValues)
      fail("the parameter {} needs 1 to {} values, but has {}", name, kMaxValues, values.size());
  }
}

Json convert_to_json(const Value& value) {
  if (value.is_string()) return value.to_string();
  if (value.is_integer()) return value.to_integer();
  if (!value.is_list()) return static_cast<double>(value.to_number());
  Json items = Json::array();
  for (const Value& item : value.get_list()) items.push_back(convert_to_json(item));
  return items;
}

}  // namespace

Space::Space(std::vector<Parameter> parameters, const std::vector<std::string>& constraints, Scope constants)
    : parameters_(std::move(parameters)) {
  validate_parameters(parameters_);
  const size_t constant_count = constants.names.size();
  Scope scope = std::move(constants);
  for (Parameter& parameter : parameters_) {
    std::set<std::string> seen;
    std::erase_if(parameter.values,
                  [&](const Value& value) { return !seen.insert(value.to_string()).second; });
    scope.add(parameter.name, {});
  }
  // Evaluate each constraint as soon as its last parameter is assigned, which prunes the enumeration.
  std::vector<std::vector<Expression>> constraints_by_depth(parameters_.size());
  for (const std::string& text : constraints) {
    const Expression constraint(text, scope.names, "the constraint");
    constraints_by_depth[std::max(constraint.get_required_name_count(), constant_count + 1) - constant_count -
                         1]
        .push_back(constraint);
  }
  Configuration current(parameters_.size());
  size_t step_count = 0;
  const auto enumerate_from = [&](const auto& self, size_t depth) -> void {
    if (depth == current.size())
      return void(value_indices_.insert(value_indices_.end(), current.begin(), current.end()));
    for (size_t i = 0; i < parameters_[depth].values.size(); ++i) {
      if (++step_count > kMaxEnumerationSteps ||
          value_indices_.size() > kMaxConfigurations * current.size()) {
        fail("the space is too large: the limits are {} configurations and {} enumeration steps",
             kMaxConfigurations, kMaxEnumerationSteps);
      }
      current[depth] = static_cast<uint16_t>(i);
      scope.values[constant_count + depth] = parameters_[depth].values[i];
      if (std::ranges::all_of(constraints_by_depth[depth], [&](const Expression& constraint) {
            return constraint.evaluate(scope.values).is_true();
          }))
        self(self, depth + 1);
    }
  };
  enumerate_from(enumerate_from, 0);
  if (value_indices_.empty()) fail("no configuration satisfies the constraints: {}", join(constraints, "; "));
}

Space::Space(std::vector<Parameter> parameters, std::vector<Configuration> configurations)
    : parameters_(std::move(parameters)) {
  validate_parameters(parameters_);
  std::ranges::sort(configurations);
  configurations.erase(std::unique(configurations.begin(), configurations.end()), configurations.end());
  for (const Configuration& configuration : configurations)
    value_indices_.insert(value_indices_.end(), configuration.begin(), configuration.end());
}

std::optional<size_t> Space::find(const Configuration& configuration) const {
  size_t low = 0;
  for (size_t high = size(); low < high;) {
    const size_t middle = (low + high) / 2;
    std::ranges::lexicographical_compare((*this)[middle], configuration) ? low = middle + 1 : high = middle;
  }
  return low < size() && std::ranges::equal((*this)[low], configuration) ? std::optional(low) : std::nullopt;
}

Json Space::to_json(size_t index) const {
  Json object;
  for (size_t i = 0; i < parameters_.size(); ++i)
    object[parameters_[i].name] = convert_to_json(get_value(index, i));
  return object;
}

std::string Space::format_flag(size_t index, size_t parameter) const {
  std::string text;
  for (const char c : get_value(index, parameter).to_string()) {
    if (std::isalnum(static_cast<unsigned char>(c)) == 0 && !std::string_view("_.+-").contains(c))
      text += '\\';
    text += c;
  }
  return format_text("-D{}={}", parameters_[parameter].name, text);
}

std::string Space::format_flags(size_t index) const {
  std::vector<std::string> flags(parameters_.size());
  for (size_t i = 0; i < flags.size(); ++i) flags[i] = format_flag(index, i);
  return join(flags, " ");
}

}  // namespace gridfit::sweep
