#pragma once

#include <string>
#include <vector>

#include "support/clock.hpp"
#include "support/subprocess.hpp"

namespace gridfit::toolkit {

/// Every copy of a toolkit program, in order of preference: on PATH, in toolkits, and in NVIDIA's Python
/// packages.
std::vector<fs::path> list_installed_tools(const std::string& name);

/// Finds a program of the CUDA toolkit, or gridfit's own copy of it. Throws an Error that says how to get it.
fs::path find_tool(const std::string& name);

/// Runs such a program, or one with this path, and returns its output. Throws an Error with its message if it
/// fails, and stops it at the deadline.
std::string run_tool(const std::string& name, std::vector<std::string> arguments,
                     const fs::path& directory = {}, Deadline deadline = kNoDeadline);

}  // namespace gridfit::toolkit
