
#include <algorithm>

#include "report/call_time.hpp"
#include "report/facts.hpp"
#include "report/kernel_names.hpp"
#include "report/table.hpp"
#include "report/untuned_time.hpp"
#include "support/format.hpp"

namespace gridfit::report {
namespace {

/// The table lists this many kernels that stay as they are, and all that gain.
constexpr size_t kMaxUnchangedRows = 15;

bool gains(const Size& size) { return size.tuned_shape.has_value(); }

void add_rows(const Kernel& kernel, const Size& size, double all_us, Table& table) {
  const bool is_first = &size == kernel.sizes.data();
  table.add_row({is_first ? kernel.short_name : "", is_first ? kernel.freedom : "",
                 std::to_string(size.launches),
                 size.total_us > 0 ? format_percent(size.total_us / all_us) : "-",
                 size.original_us > 0 ? format_time(size.original_us) : "-",
                 gains(size) ? format_time(size.tuned_us) : "",
                 gains(size) ? format_text("{:.2f}x ±{:.2f}", size.speedup(), size.uncertainty) : "as it is",
                 format_verification(size)});
  if (is_first && !kernel.source_line.empty()) table.add_note("at " + get_short_source_line(kernel));
  if (size.tuned_shape) {
    table.add_note(
        format_text("{} -> {}", format_launch_config(size.shape), format_launch_config(*size.tuned_shape)));
    if (!size.plan.starts_with("block")) table.add_note(size.plan.substr(0, size.plan.rfind(", block")));
  }
  if (size.launch_line) {
    table.add_note(format_text("With no gridfit at all, {} gives {:.2f}x.",
                               format_launch_config(size.launch_line->shape), size.launch_line->speedup));
  }
  if (!size.internal_errors.empty()) {
    table.add_note(make_printable(
        format_text("A fault of gridfit's, not of your program, dropped {} of its variants: {}",
                    size.internal_errors.size(), size.internal_errors[0]),
        400));
  }
  if (!size.reason.empty()) table.add_note(make_printable(sentence(size.reason), 400));
}

std::string format_untuned_time(const Report& report) {
  const std::vector<UntunedTime> totals = total_untuned_time(report);
  if (totals.empty() || report.kernel_us() == 0) return "";
  const bool has_advice =
      std::ranges::any_of(totals, [](const UntunedTime& total) { return !total.advice.empty(); });
  Table table({"left as it is", ">kernels", ">time", ">share", has_advice ? "what would help" : ""});
  for (const UntunedTime& total : totals)
    table.add_row({total.cause, std::to_string(total.kernel_count), format_time(total.total_us),
                   format_percent(total.total_us / report.kernel_us()), make_printable(total.advice, 400)});
  return "\n" + table.text();
}

}  // namespace

std::string format_tuning_results(const Report& unprepared) {
  const Report report = prepare_for_output(unprepared);
  if (report.kernels.empty()) return format_call_time(report);
  Table table({"kernel", "freedom", ">launches", ">share", ">before", ">after", "speed-up", "verified"});
  const double all_us = report.kernel_us();
  size_t unchanged = 0;
  for (const Kernel& kernel : report.kernels) {
    if (std::ranges::none_of(kernel.sizes, gains) && ++unchanged > kMaxUnchangedRows) continue;
    for (const Size& size : kernel.sizes) {
      if (&size == kernel.sizes.data() || gains(size) || size.total_us > all_us / 100)
        add_rows(kernel, size, all_us, table);
    }
  }
  std::string text = format_call_time(report) + "\n" + table.text();
  if (unchanged > kMaxUnchangedRows)
    text += format_text("  {} more kernels stay as they are; --json lists them.\n",
                        unchanged - kMaxUnchangedRows);
  text += format_untuned_time(report);
  return text + format_text("\n  All kernel time on {}: {} -> {}, {:.2f}x\n\n", report.kernels.at(0).gpu.name,
                            format_time(all_us), format_time(all_us / report.speedup()), report.speedup());
}

}  // namespace gridfit::report
