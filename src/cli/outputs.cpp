#include "cli/outputs.hpp"

#include <fstream>

#include "support/error.hpp"

namespace gridfit::cli {
namespace {

/// Whether `start`, the first bytes of a file, are those of a report that gridfit writes.
bool is_report(std::string start) {
  std::erase_if(start, [](char letter) { return letter == ' ' || letter == '\r' || letter == '\n'; });
  if (start.starts_with("\xEF\xBB\xBF")) start.erase(0, 3);
  const auto is_json_with = [&](std::string_view first, std::string_view other) {
    return start.starts_with(first) && start.contains(other);
  };
  return is_json_with(R"({"command":")", R"(","findings":[)") ||
         is_json_with(R"({"best":)", R"(,"configurations":)") ||
         is_json_with(R"({"schema_version":)", R"("generator":"gridfit")") ||
         (start.starts_with("<!doctypehtml>") && start.contains("</style><title>gridfit")) ||
         start.starts_with("//Generatedbygridfit");
}

}  // namespace

void check_replaceable(const std::string& file) {
  std::error_code ignored;
  if (file == "-" || !fs::is_regular_file(file, ignored) || fs::is_empty(file, ignored)) return;
  // `--json /dev/stderr` may name a log that the shell has opened.
  if (fs::absolute(file).string().starts_with("/dev/std") || file.starts_with("/dev/fd/")) return;
  std::string start(size_t{1} << 16, '\0');
  start.resize(static_cast<size_t>(
      std::ifstream(file, std::ios::binary).read(start.data(), std::ssize(start)).gcount()));
  if (!is_report(start))
    fail(
        "{} exists and is not a report of gridfit's, so it is not overwritten; name another file, or delete "
        "it",
        file);
}

void Outputs::check_replaceable() const {
  for (const std::string& output : {json, html}) cli::check_replaceable(output);
}

void Outputs::add_options(CLI::App& command) {
  command.add_option("--json", json, "Write the report as JSON")->type_name("FILE");
  command.add_option("--html", html, "Write the report as one web page, with charts")->type_name("FILE");
}

void Outputs::check_not_overwritten(const fs::path& file) const {
  for (const std::string& output : {json, html}) {
    std::error_code ignored;
    if (!output.empty() && fs::weakly_canonical(fs::absolute(output), ignored) ==
                               fs::weakly_canonical(fs::absolute(file), ignored)) {
      fail("the report would be written over {}", file.string());
    }
  }
}

void write_report_file(const std::string& file, const std::string& text) {
  check_replaceable(file);
  return file == "-" ? write_stdout(text) : write_file(file, text);
}

void Outputs::write(const report::Report& report) const {
  if (!json.empty()) write_report_file(json, to_json(report));
  if (!html.empty()) write_report_file(html, to_html(report));
}

}  // namespace gridfit::cli
