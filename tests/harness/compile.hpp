#pragma once

#include <string>
#include <vector>

#include "support/error.hpp"
#include "support/files.hpp"
#include "toolkit/nvcc.hpp"
#include "toolkit/tools.hpp"

namespace gridfit::test {

/// A file in the directory that holds the test programs and the PTX of the test kernels.
inline fs::path get_built_path(const fs::path& name) { return get_binary_path().parent_path() / name; }

inline fs::path get_gridfit_path() { return get_built_path("../bin/gridfit"); }

inline std::string compile(const std::string& source, std::vector<std::string> flags) {
  const TemporaryDirectory directory;
  write_file(directory / "kernels.cu", source);
  flags.insert(flags.end(), {"-w", "-std=c++17", "kernels.cu", "-o", "output"});
  toolkit::run_nvcc(flags, directory.path());
  return read_file(directory / "output");
}

inline std::string compile_to_ptx(const std::string& source, std::vector<std::string> flags = {}) {
  flags.insert(flags.end(), {"-arch=sm_90", "-ptx"});
  return compile(source, flags);
}

inline bool contains(const std::string& text, std::string_view part) { return text.contains(part); }

/// The message of the Error that `action` throws, or "".
template <class Action>
std::string get_error_message(Action action) {
  try {
    action();
    return "";
  } catch (const Error& error) {
    return error.what();
  }
}

}  // namespace gridfit::test
