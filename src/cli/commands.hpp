#pragma once

#include <CLI/CLI.hpp>

namespace gridfit::cli {

constexpr int kBadInput = 2;

struct Invocation {
  /// What follows "--". The option parser never sees it, as it would reinterpret words such as [a,b].
  std::vector<std::string> program;
  std::vector<std::string> words;  ///< the rest of the command line
  int status = 0;
};

/// Each adds a subcommand, which sets the status when it has run.
void add_tune(CLI::App& app, Invocation& invocation);
void add_run(CLI::App& app, Invocation& invocation);
void add_check(CLI::App& app, Invocation& invocation);
void add_show(CLI::App& app, Invocation& invocation);
void add_sweep(CLI::App& app, Invocation& invocation);
void add_explain(CLI::App& app, Invocation& invocation);

}  // namespace gridfit::cli
