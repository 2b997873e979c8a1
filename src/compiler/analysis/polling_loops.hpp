#pragma once

#include "compiler/ir/program.hpp"

namespace gridfit::compiler {

/// Whether a loop may wait for another thread: its exit depends on memory, and every iteration repeats a load
/// whose cache operator can bypass L1, at the same address.
bool has_polling_loop(const Program& program);

}  // namespace gridfit::compiler
