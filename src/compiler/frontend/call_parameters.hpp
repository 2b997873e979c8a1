// After a call is inlined, its `.param` variables are held in 32-bit registers.
#pragma once

#include <span>

#include "compiler/frontend/cfg.hpp"

namespace gridfit::compiler {

/// The register moves that replace an `ld.param` or `st.param` of a variable held in `words`.
std::vector<Instruction> lower_parameter_access(const Instruction& access, std::span<const Register> words,
                                                Cfg& cfg);

}  // namespace gridfit::compiler
