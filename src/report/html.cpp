#include <algorithm>

#include "report/call_time.hpp"
#include "report/charts.hpp"
#include "report/facts.hpp"
#include "report/html_summary.hpp"
#include "report/table.hpp"
#include "support/format.hpp"

namespace gridfit::report {
namespace {

/// With more kernels, each one's section starts collapsed.
constexpr size_t kMaxExpandedKernels = 5;

constexpr std::string_view kStyle = R"(<style>
:root { color-scheme: light dark; --ink: #1d2329; --soft: #66707a; --rule: #d9dee3; --paper: #fff; --accent: #16697a; }
@media (prefers-color-scheme: dark) { :root { --ink: #e4e8ec; --soft: #98a3ae; --rule: #39414a; --paper: #15191d; --accent: #5cc0d3; } }
body { font: 15px/1.5 system-ui, sans-serif; color: var(--ink); background: var(--paper); max-width: 72rem; margin: 2rem auto; padding: 0 1rem; }
h1 { margin-bottom: 0; } h2 { font: 600 1rem ui-monospace, monospace; margin: 0; overflow-wrap: anywhere; }
details { border-top: 1px solid var(--rule); padding: .4rem 0; } summary { cursor: pointer; } summary h2 { display: inline; }
.full { font-size: 12px; max-height: 4.5em; overflow-y: auto; } a { color: var(--accent); } #filter { font: inherit; margin-bottom: .5rem; }
.scroll { max-height: 55vh; overflow: auto; } .list { border-collapse: collapse; font-size: 14px; margin-bottom: 1.5rem; }
.scroll .list { width: 100%; margin: 0; } .scroll { margin-bottom: 1.5rem; } .list .number { text-align: right; white-space: nowrap; }
.list th, .list td { padding: .15rem .5rem; text-align: left; border-bottom: 1px solid var(--rule); }
thead th { position: sticky; top: 0; background: var(--paper); white-space: nowrap; } th button { all: unset; cursor: pointer; outline: revert; }
[aria-sort=ascending] button::after { content: " \25B2"; } [aria-sort=descending] button::after { content: " \25BC"; }
.soft, figcaption, dt, th { color: var(--soft); font-weight: 400; } .soft { margin: 0; overflow-wrap: anywhere; }
dl { display: grid; grid-template-columns: 8rem 1fr; gap: .15rem 1rem; } dd { margin: 0; white-space: pre-line; }
.warning { color: #b86200; font-weight: 600; } .error { color: #d1343f; font-weight: 600; }
.charts { display: flex; flex-wrap: wrap; gap: 1rem 2rem; align-items: end; margin: 1rem 0; } figure { margin: 0; max-width: 100%; overflow-x: auto; }
figcaption { font-size: 13px; } svg { width: 290px; display: block; } text { font-size: 11px; fill: var(--soft); }
.grid { stroke: var(--rule); } .curve { fill: none; stroke: var(--accent); stroke-width: 2; } circle { fill: #d1343f; }
.heat { font-size: 12px; text-align: right; } .heat td, .heat th { padding: .15rem .4rem; }
.timed { color: #1d2329; background: hsl(calc(170 - 160 * var(--heat)) 60% 78%); } .best { font-weight: 700; outline: 2px solid var(--ink); }
.bar { display: inline-block; height: .8em; margin-right: .5em; background: var(--soft); } .bar.after { background: var(--accent); }
</style>
)";

std::string render_definition_list(const std::vector<ReportLine>& lines,
                                   const std::string& leading_html = "") {
  std::string html = "<dl>" + leading_html;
  for (const ReportLine& report_line : lines) {
    const std::string_view severity =
        report_line.severity == ReportLine::Severity::error
            ? "error"
            : (report_line.severity == ReportLine::Severity::warning ? "warning" : "");
    html += format_text(R"(<dt class="{}">{}</dt><dd>{}</dd>)", severity, escape_html(report_line.label),
                        escape_html(report_line.text));
  }
  return html + "</dl>";
}

std::string render_speedup_bars(const Size& size) {
  if (!size.tuned_shape) return "";
  constexpr double kMaxBarPercent = 60;
  return format_text(
      R"(<dt>before</dt><dd><span class="bar" style="width:{}%"></span>{}</dd>)"
      R"(<dt>after</dt><dd><span class="bar after" style="width:{:.1f}%"></span>{}, <b>{:.2f}x</b> ±{:.2f}</dd><dt>tuned as</dt><dd>{}: {}</dd>)",
      kMaxBarPercent, format_time(size.original_us), kMaxBarPercent / size.speedup(),
      format_time(size.tuned_us), size.speedup(), size.uncertainty,
      escape_html(format_launch_config(*size.tuned_shape)), escape_html(size.plan));
}

/// The result of `tune` comes first. The assessment after it is of the original launch.
std::string render_size(Size size, const Kernel& kernel, const Report& report) {
  std::vector<ReportLine> lines;
  if (size.tuned_shape) lines.push_back({"verified", format_verification(size)});
  if (size.launch_line)
    lines.push_back(
        {"without gridfit", format_text("{} gives {:.2f}x", format_launch_config(size.launch_line->shape),
                                        size.launch_line->speedup)});
  if (report.command == "tune" && !size.reason.empty() && size.reason != kernel.fixed_because)
    lines.push_back({"note", sentence(size.reason)});
  if (size.total_us > 0)
    lines.push_back({"share", format_percent(size.total_us / report.kernel_us()) + " of kernel time"});
  // Measurements supersede the estimates of what another launch would gain.
  if (report.command == "tune" && size.assessment) size.assessment->verdict.clear();
  if (size.tuned_shape && size.assessment) {
    size.assessment->next_step.clear();
    std::erase_if(size.assessment->findings, is_about_launch_shape);
  }
  std::ranges::copy(get_launch_lines(size), std::back_inserter(lines));
  return render_definition_list(lines, render_speedup_bars(size)) +
         format_text(R"(<div class="charts">{}{}</div>)",
                     render_heat_map("Original code", size.original_blocks),
                     render_heat_map("Rewritten code", size.tuned_blocks));
}

std::string render_kernel_section(const Report& report, size_t index) {
  const Kernel& kernel = report.kernels[index];
  std::string html = format_text(
      R"(<details id="kernel-{}"{}><summary><h2>{}</h2> <span class="soft">{}</span></summary>)", index,
      report.kernels.size() <= kMaxExpandedKernels ? " open" : "", escape_html(kernel.short_name),
      report.command == "tune" ? format_kernel_result(kernel) : "");
  if (kernel.short_name != kernel.name)
    html += format_text(R"(<p class="soft full">{}</p>)", escape_html(kernel.name));
  html += format_text(R"(<p class="soft">{}</p>)", escape_html(kernel.source_line));
  const std::string properties = render_definition_list(get_kernel_lines(kernel));
  if (report.command != "tune") html += properties;
  for (const Size& size : kernel.sizes) html += render_size(size, kernel, report);
  if (report.command == "tune") html += properties;
  if (!kernel.sizes.empty())
    html += format_text(R"(<div class="charts">{}</div>)", render_occupancy_charts(kernel, kernel.sizes[0]));
  return html + "</details>\n";
}

}  // namespace

std::string render_html_header(std::string_view command) {
  return format_text(R"(<!doctype html>
<html lang="en"><meta charset="utf-8"><meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'; script-src 'sha256-{2}'">
{0}<title>gridfit {1}</title><h1>gridfit {1}</h1>)",
                     kStyle, command, kSummaryScriptHash);
}

std::string to_html(const Report& unprepared) {
  const Report report = prepare_for_output(unprepared);
  std::string html = render_html_header(report.command);
  if (const std::string call_time = format_call_time(report); !call_time.empty())
    html += format_text("<pre>{}</pre>", escape_html(call_time));
  if (report.kernels.empty()) return html + "<p>No kernels were launched.</p></html>\n";
  html += format_text(R"(<p class="soft">{}</p>)", escape_html(format_gpu(report.kernels[0].gpu)));
  for (const std::string& note : report.notes)
    html += format_text(R"(<p class="soft">{}</p>)", escape_html(note));
  if (report.command == "tune") {
    html += format_text("<p>All kernel time goes from {} to {}: <b>{:.2f}x</b>.</p>",
                        format_time(report.kernel_us()), format_time(report.kernel_us() / report.speedup()),
                        report.speedup());
  }
  // A report from numbers alone has no kernel to list.
  if (!report.kernels[0].name.empty()) html += render_summary_table(report);
  if (report.command == "tune") html += render_untuned_table(report);
  std::vector<ReportLine> findings;
  for (const Finding& finding : report.findings)
    findings.push_back({finding.kind, finding.message, ReportLine::Severity::warning});
  html += render_definition_list(findings);
  for (size_t i = 0; i < report.kernels.size(); ++i) html += render_kernel_section(report, i);
  return html + "</html>\n";
}

}  // namespace gridfit::report
