#pragma once

#include "compiler/ptx/ast.hpp"

namespace gridfit::compiler {

/// Such as "blur.cu:12"; empty without line information. For a kernel that is instantiated with a lambda, it
/// is the first line of that lambda's code, because the template's line is the same for all its instances.
std::string find_source_line(const Module& module, const Function& kernel);

}  // namespace gridfit::compiler
