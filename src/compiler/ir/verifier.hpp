#pragma once

#include "compiler/ir/program.hpp"

namespace gridfit::compiler {

/// Checks that each node result has one definition, that definitions dominate their uses, and that operands
/// have the widths that their nodes need. Throws an InternalError that names `stage` and the value or node.
void verify_program(const Program& program, std::string_view stage);

}  // namespace gridfit::compiler
