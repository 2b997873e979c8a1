#pragma once

#include <span>

#include "compiler/pipeline.hpp"

namespace gridfit::opt {

struct Options {
  std::string input_path;
  std::string kernel;  ///< empty: the file's only kernel
  VariantConfig config{.is_rewritten = true};
  /// Without `buffers`, which follow from the kernel and `alignment`.
  Preconditions preconditions{.block = {256, 1, 1}, .max_grid = {65535, 1, 1}};
  uint64_t alignment = 1;
  CompileMode mode = CompileMode::optimized;
  std::optional<std::vector<std::string>> passes;
  std::vector<std::string> print_after;
  bool shows_help = false;
};

/// Throws an Error that names the invalid option and its value.
Options parse_options(std::span<char* const> arguments);

std::string format_usage();

}  // namespace gridfit::opt
