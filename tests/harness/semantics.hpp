#pragma once

#include <functional>

#include "compiler/ptx/ast.hpp"

namespace gridfit::test {

/// An instruction's results from its inputs, both as the leaves of its operands in order.
using Words = std::array<uint64_t, 12>;
using Semantics = std::function<void(const Words& in, Words& out, bool& carry)>;

/// For any instruction that does not touch memory. The bits of a result above its type's width are undefined.
Semantics get_semantics(const compiler::Instruction& instruction);

}  // namespace gridfit::test
