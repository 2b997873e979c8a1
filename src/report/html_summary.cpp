#include "report/html_summary.hpp"

#include <algorithm>

#include "report/charts.hpp"
#include "report/kernel_names.hpp"
#include "report/table.hpp"
#include "report/untuned_time.hpp"

namespace gridfit::report {
namespace {

constexpr std::string_view kSummaryScript = R"js(
const summary = document.getElementById("summary");
summary.tHead.addEventListener("click", event => {
  const heading = event.target.closest("th");
  if (!heading) return;
  const isNumeric = heading.classList.contains("number");
  const isDescending = heading.ariaSort ? heading.ariaSort === "ascending" : isNumeric;
  for (const other of heading.parentNode.cells) other.ariaSort = null;
  heading.ariaSort = isDescending ? "descending" : "ascending";
  const compareCells = (a, b) => isNumeric ? a.dataset.value - b.dataset.value
                                           : a.textContent.localeCompare(b.textContent, "en", {numeric: true});
  const column = heading.cellIndex;
  const rows = [...summary.tBodies[0].rows];
  rows.sort((a, b) => (isDescending ? -1 : 1) * compareCells(a.cells[column], b.cells[column]));
  summary.tBodies[0].append(...rows);
});
document.getElementById("filter").addEventListener("input", event => {
  for (const row of summary.tBodies[0].rows)
    row.hidden = !row.textContent.toLowerCase().includes(event.target.value.toLowerCase());
});
summary.tBodies[0].addEventListener("click", event => {
  if (event.target.hash) document.querySelector(event.target.hash).open = true;
});
)js";

struct SummaryCell {
  std::string_view heading;
  std::string html;
  std::optional<double> value{};  ///< what a numeric column is sorted by
};

double get_saved_us(const Kernel& kernel) {
  double saved_us = 0;
  for (const Size& size : kernel.sizes) saved_us += size.total_us - size.total_us / size.speedup();
  return saved_us;
}

double get_kernel_speedup(const Kernel& kernel) {
  return kernel.total_us() > 0 ? kernel.total_us() / (kernel.total_us() - get_saved_us(kernel)) : 1;
}

bool has_tuned_size(const Kernel& kernel) {
  return std::ranges::any_of(kernel.sizes, [](const Size& size) { return size.tuned_shape.has_value(); });
}

std::vector<SummaryCell> get_summary_cells(const Report& report, size_t index, double all_us) {
  const Kernel& kernel = report.kernels[index];
  const auto make_count_cell = [](std::string_view heading, uint64_t count) {
    return SummaryCell{heading, std::to_string(count), static_cast<double>(count)};
  };
  std::vector<SummaryCell> cells{
      {"kernel", format_text(R"(<a href="#kernel-{}">{}</a> <span class="soft">{}</span>)", index,
                             escape_html(kernel.short_name), escape_html(get_short_source_line(kernel)))},
      {"freedom", escape_html(kernel.freedom)}};
  if (report.command == "explain") {
    const bool is_assessed = !kernel.sizes.empty() && kernel.sizes[0].assessment;
    const double occupancy = is_assessed ? kernel.sizes[0].assessment->occupancy : 0;
    cells.push_back(make_count_cell("registers", kernel.resources.registers));
    cells.push_back({"occupancy", format_percent(occupancy), occupancy});
  } else {
    cells.push_back(make_count_cell("launches", kernel.count_launches()));
    cells.push_back({"time", format_time(kernel.total_us()), kernel.total_us()});
    cells.push_back(
        {"share", all_us > 0 ? format_percent(kernel.total_us() / all_us) : "", kernel.total_us()});
  }
  if (report.command == "tune") {
    const bool is_tuned = has_tuned_size(kernel);
    cells.push_back({"saved", is_tuned ? format_time(get_saved_us(kernel)) : "", get_saved_us(kernel)});
    cells.push_back({"speed-up", is_tuned ? format_kernel_result(kernel) : "", get_kernel_speedup(kernel)});
    cells.push_back({"left as it is", is_tuned ? "" : format_kernel_result(kernel)});
  } else {
    cells.push_back(make_count_cell("findings", Report{.kernels = {kernel}}.count_findings()));
  }
  return cells;
}

}  // namespace

std::string format_kernel_result(const Kernel& kernel) {
  if (has_tuned_size(kernel)) return format_text("{:.2f}x", get_kernel_speedup(kernel));
  if (kernel.sizes.empty()) return "";
  return explain_untuned_size(kernel, *std::ranges::max_element(kernel.sizes, {}, &Size::total_us)).cause;
}

std::string render_summary_table(const Report& report) {
  const double all_us = report.kernel_us();
  std::string html =
      R"(<input id="filter" type="search" placeholder="Filter" aria-label="Filter the kernels">)"
      R"(<div class="scroll"><table id="summary" class="list"><thead><tr>)";
  for (const SummaryCell& cell : get_summary_cells(report, 0, all_us))
    html +=
        format_text(R"(<th class="{}"><button>{}</button></th>)", cell.value ? "number" : "", cell.heading);
  html += "</tr></thead><tbody>\n";
  for (size_t i = 0; i < report.kernels.size(); ++i) {
    html += "<tr>";
    for (const SummaryCell& cell : get_summary_cells(report, i, all_us))
      html += cell.value
                  ? format_text(R"(<td class="number" data-value="{}">{}</td>)", *cell.value, cell.html)
                  : format_text("<td>{}</td>", cell.html);
    html += "</tr>\n";
  }
  return html + format_text("</tbody></table></div><script>{}</script>\n", kSummaryScript);
}

std::string render_untuned_table(const Report& report) {
  const std::vector<UntunedTime> totals = total_untuned_time(report);
  if (totals.empty() || report.kernel_us() == 0) return "";
  std::string html = R"(<table class="list"><tr><th>left as it is<th class="number">kernels)"
                     R"(<th class="number">time<th class="number">share<th>what would help)";
  for (const UntunedTime& total : totals)
    html += format_text(R"(<tr><td>{}<td class="number">{}<td class="number">{}<td class="number">{}<td>{})",
                        total.cause, total.kernel_count, format_time(total.total_us),
                        format_percent(total.total_us / report.kernel_us()), escape_html(total.advice));
  return html + "</table>\n";
}

}  // namespace gridfit::report
