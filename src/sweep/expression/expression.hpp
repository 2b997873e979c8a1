// Python-style expressions, evaluated in bounded time and without side effects.
#pragma once

#include "sweep/expression/value.hpp"

namespace gridfit::sweep {

/// Variable bindings. A later name shadows an earlier one.
struct Scope {
  std::vector<std::string> names;
  List values;

  void add(std::string name, Value value) {
    names.push_back(std::move(name));
    values.push_back(std::move(value));
  }
};

class Expression {
 public:
  struct Node;

  /// Parses `text`. Error messages, also those of `evaluate`, start with `field`.
  Expression(std::string_view text, std::vector<std::string> names, std::string_view field);

  /// `values` has one entry per name passed to the constructor.
  Value evaluate(std::span<const Value> values) const;
  int64_t to_integer(std::span<const Value> values) const;
  /// The length of the prefix of the names that evaluation reads.
  size_t get_required_name_count() const { return required_name_count_; }

 private:
  std::string label_;
  std::shared_ptr<const Node> root_;
  size_t required_name_count_ = 0;
};

inline Value evaluate(std::string_view text, const Scope& scope, std::string_view field) {
  return Expression(text, scope.names, field).evaluate(scope.values);
}

bool is_identifier(std::string_view text);

}  // namespace gridfit::sweep
