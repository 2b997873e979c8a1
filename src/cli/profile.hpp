#pragma once

#include "cli/outputs.hpp"
#include "support/runtime_settings.hpp"

namespace gridfit::cli {

struct ProfiledRun {
  int wait_status = 0;
  report::Report report;  ///< of all the program's processes
};

/// Runs a program for `tune` or `check`. Without `is_profiled`, it only runs it.
/// `compile_database` is where the PTX of a program that embeds none can be recompiled from.
ProfiledRun profile_program(const std::vector<std::string>& command, RuntimeSettings settings,
                            const Outputs& outputs, bool is_profiled, const fs::path& compile_database = {});

/// Shows the text and writes the files. It never throws, as the program's status must stand.
void publish_report(const report::Report& report, std::string (*to_text)(const report::Report&),
                    const Outputs& outputs);

/// Makes the command refuse to start without "-- PROGRAM".
void expect_program(CLI::App& command, const std::vector<std::string>& program);

}  // namespace gridfit::cli
