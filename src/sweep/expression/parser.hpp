#pragma once

#include "sweep/expression/expression.hpp"
#include "sweep/expression/functions.hpp"

namespace gridfit::sweep {

/// A node of the syntax tree.
struct Expression::Node {
  enum class Kind : uint8_t {
    constant,
    name,
    chain,
    comparison,
    logical_and,
    logical_or,
    negation,
    conditional,
    list,
    comprehension,
    call,
    index
  };
  Kind kind;
  std::vector<Node> children{};
  std::vector<Operator> operators{};  ///< between the children of a chain or a comparison
  Value value{};                      ///< a constant, or a name as text
  size_t slot = 0;
  Function function = nullptr;
};

/// Throws an Error on invalid syntax. Names are left unresolved, with `slot` 0.
Expression::Node parse_expression(std::string_view text);

}  // namespace gridfit::sweep
