#pragma once

#include "toolkit/nvcc.hpp"

namespace gridfit::toolkit {

/// The flags that a compile_commands.json, or a directory that has one, gives for a source file. Those that
/// choose the architecture, or write a file, are left out.
CompileFlags read_compile_flags(const fs::path& database, const fs::path& source);

/// The commands that run nvcc. Throws an Error if there are none.
std::vector<CompileCommand> read_nvcc_commands(const fs::path& database);

}  // namespace gridfit::toolkit
