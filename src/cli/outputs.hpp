#pragma once

#include <CLI/CLI.hpp>

#include "report/report.hpp"
#include "support/files.hpp"

namespace gridfit::cli {

/// Throws if the file has contents other than one of gridfit's reports.
void check_replaceable(const std::string& file);

/// Writes a file that is replaceable, or for "-" the standard output.
void write_report_file(const std::string& file, const std::string& text);

/// The files that a report is written to, besides the terminal.
struct Outputs {
  std::string json;
  std::string html;

  void add_options(CLI::App& command);
  /// Throws if a report would be written over this file.
  void check_not_overwritten(const fs::path& file) const;
  /// Lets a command fail before it does any work.
  void check_replaceable() const;
  /// "-" is the standard output.
  void write(const report::Report& report) const;
  bool uses_stdout() const { return json == "-" || html == "-"; }
};

}  // namespace gridfit::cli
