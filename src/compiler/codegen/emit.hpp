#pragma once

#include "compiler/ir/program.hpp"

namespace gridfit::compiler {

/// A program as PTX statements. `prefix` makes its register and label names unique.
std::string emit(const Program& program, std::string_view prefix);

}  // namespace gridfit::compiler
