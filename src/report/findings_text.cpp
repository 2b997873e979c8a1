
#include <utility>

#include "report/facts.hpp"
#include "report/table.hpp"
#include "support/format.hpp"
#include "support/text.hpp"

namespace gridfit::report {
namespace {

constexpr size_t kLabelWidth = 17;
constexpr size_t kLineWidth = 100;

std::string format_line(const ReportLine& report_line) {
  const char mark = report_line.severity == ReportLine::Severity::error
                        ? 'x'
                        : (report_line.severity == ReportLine::Severity::warning ? '!' : ' ');
  std::string text;
  std::string line = format_text("{} {}", mark, report_line.label);
  const auto end_line = [&] { text += std::exchange(line, "") + "\n"; };
  for (const std::string_view paragraph : split(report_line.text, '\n')) {
    for (const std::string_view word : split(paragraph, ' ')) {
      if (line.size() > kLabelWidth && line.size() + word.size() >= kLineWidth) end_line();
      line.resize(std::max(line.size() + 1, kLabelWidth), ' ');
      line += make_printable(word, 300);
    }
    end_line();
  }
  return text;
}

std::string format_time_table(const Report& report) {
  Table table({"kernel", ">launches", ">time", ">share", ">findings"});
  for (const Kernel& kernel : report.kernels) {
    const size_t findings = Report{.kernels = {kernel}}.count_findings();
    const bool is_timed = kernel.total_us() > 0;
    table.add_row({kernel.short_name, std::to_string(kernel.count_launches()),
                   is_timed ? format_time(kernel.total_us()) : "-",
                   is_timed ? format_percent(kernel.total_us() / report.kernel_us()) : "-",
                   findings > 0 ? std::to_string(findings) : ""});
  }
  return table.text();
}

std::string format_finding_table(Report report) {
  for (Kernel& kernel : report.kernels) kernel.name = kernel.short_name;
  Table table({"finding", "kernel", ">estimated loss", "`tune` can remove it"});
  for (const auto& [kernel, finding] : report.rank_findings()) {
    const std::string loss = finding.lost_us > 0 ? format_time(finding.lost_us) : "-";
    table.add_row(
        {finding.kind, kernel, finding.is_error ? "error" : loss, finding.is_tunable ? "yes" : "no"});
  }
  return table.text();
}

}  // namespace

std::string format_findings(const Report& unprepared) {
  const Report report = prepare_for_output(unprepared);
  const bool is_check = report.command == "check";
  std::string text = is_check ? "\n" : "";
  text += format_gpu(report.kernels.at(0).gpu) + "\n";
  for (const std::string& note : report.notes) text += note + "\n";
  if (is_check) text += "\n" + format_time_table(report);
  const double negligible_us = report.kernel_us() / 20;
  for (const Kernel& kernel : report.kernels) {
    if (is_check && kernel.total_us() <= negligible_us && Report{.kernels = {kernel}}.count_findings() == 0)
      continue;
    text += "\n";
    if (!kernel.name.empty())
      text += format_text("{}{}\n", kernel.short_name,
                          kernel.source_line.empty() ? "" : "  " + make_printable(kernel.source_line, 200));
    for (const ReportLine& report_line : get_kernel_lines(kernel)) text += format_line(report_line);
    for (const Size& size : kernel.sizes) {
      for (const ReportLine& report_line : get_launch_lines(size)) text += format_line(report_line);
    }
  }
  if (!report.findings.empty()) text += "\nThe program\n";
  for (const Finding& finding : report.findings)
    text += format_line({finding.kind, finding.message, ReportLine::Severity::warning});
  if (is_check && report.count_findings() > 0) text += "\n" + format_finding_table(report);
  return is_check ? text + format_text("\n{}.\n", format_count(report.count_findings(), "finding")) : text;
}

}  // namespace gridfit::report
