#pragma once

#include <optional>

#include "support/json.hpp"
#include "sweep/expression/expression.hpp"

namespace gridfit::sweep {

struct Parameter {
  std::string name;
  List values;
};

/// Such a parameter is a `constexpr int`, because nvcc does not expand macros in `#pragma unroll`.
inline bool is_unroll_factor(const std::string& name) { return name.contains("loop_unroll_factor"); }

/// The index of each parameter's value.
using Configuration = std::vector<uint16_t>;

constexpr size_t kMaxValues = UINT16_MAX;

/// The valid configurations, indexed in lexicographic order.
class Space {
 public:
  /// Enumerates the configurations that satisfy `constraints`. Throws if there are none or too many.
  Space(std::vector<Parameter> parameters, const std::vector<std::string>& constraints, Scope constants);
  /// Contains exactly `configurations`, without duplicates.
  Space(std::vector<Parameter> parameters, std::vector<Configuration> configurations);

  const std::vector<Parameter>& get_parameters() const { return parameters_; }
  size_t size() const { return value_indices_.size() / parameters_.size(); }
  std::span<const uint16_t> operator[](size_t index) const {
    return {&value_indices_[index * parameters_.size()], parameters_.size()};
  }
  std::optional<size_t> find(const Configuration& configuration) const;
  const Value& get_value(size_t index, size_t parameter) const {
    return parameters_[parameter].values[(*this)[index][parameter]];
  }

  /// An object that maps each parameter name to its value.
  Json to_json(size_t index) const;
  /// "-Da=1", quoted for a shell.
  std::string format_flag(size_t index, size_t parameter) const;
  /// "-Da=1 -Db=2". The keys of the sweep cache contain this form.
  std::string format_flags(size_t index) const;

 private:
  std::vector<Parameter> parameters_;
  std::vector<uint16_t> value_indices_;
};

}  // namespace gridfit::sweep
