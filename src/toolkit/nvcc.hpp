#pragma once

#include "toolkit/fatbin.hpp"

namespace gridfit::toolkit {

struct CompileFlags {
  std::vector<std::string> arguments;
  fs::path directory;  ///< that relative paths among them start from; empty for the current one
  std::vector<Architecture> targets{};  ///< what the build compiles for; `arguments` does not name them
};

/// How a build compiles one source file with nvcc.
struct CompileCommand {
  fs::path compiler;
  fs::path source;
  fs::path output;  ///< empty if the command does not name it
  fs::path directory;
  std::vector<std::string> arguments;  ///< without the source, and those that write a file
};

/// Moves -arch, -code and -gencode from `flags.arguments` to `flags.targets`.
void extract_targets(CompileFlags& flags);

/// Runs nvcc and returns its stdout. If it refuses its host compiler, as nvcc 13.0 does GCC 16, it is given
/// one from PATH that it accepts. Throws an Error with the compiler's message.
std::string run_nvcc(std::vector<std::string> arguments, const fs::path& working_directory = {},
                     const fs::path& compiler = "nvcc");

/// Compiles the device code of a source file. Throws an Error with the compiler's message.
/// `instance` is a kernel template with its arguments, to instantiate.
FatbinContents compile_source(const fs::path& source, unsigned architecture, const CompileFlags& flags,
                              const std::string& instance = {});

/// Repeats the device compilation of `command`, and also keeps the PTX for `virtual_architecture`.
FatbinContents recompile_with_ptx(const CompileCommand& command, const Architecture& virtual_architecture);

}  // namespace gridfit::toolkit
