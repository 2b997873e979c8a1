#pragma once

#include "compiler/ir/program.hpp"

namespace gridfit::compiler {

/// One line for each node. A pure value is printed before its first use, which need not be where it is
/// emitted. The program need not be valid.
std::string print_program(const Program& program);

/// A node's line, without its regions: "v7 = load.global 4 bytes [v5] if v3".
std::string print_node(const ValueTable& values, const Node& node);

}  // namespace gridfit::compiler
