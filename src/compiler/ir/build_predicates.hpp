// Predicates. A conjunction is a sorted set of literals, which keeps the masks of many logical threads small.
#pragma once

#include "compiler/ir/value_table.hpp"

namespace gridfit::compiler {

ValueId less(ValueTable& values, ValueId a, ValueId b, bool is_signed);
ValueId equal(ValueTable& values, ValueId a, ValueId b);
ValueId logical_not(ValueTable& values, ValueId predicate);
ValueId all_of(ValueTable& values, const std::vector<ValueId>& predicates);
ValueId any_of(ValueTable& values, const std::vector<ValueId>& predicates);

/// Either side may be kNoValue, which means "undefined".
ValueId select(ValueTable& values, ValueId condition, ValueId if_true, ValueId if_false);

/// The predicates whose conjunction this is; none for `true`.
std::vector<ValueId> get_literals(const ValueTable& values, ValueId predicate);

}  // namespace gridfit::compiler
