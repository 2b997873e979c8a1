#include "report/table.hpp"

#include <algorithm>

#include "support/format.hpp"

namespace gridfit::report {
namespace {

std::string format_three_digits(double value) {
  return format_text("{:.{}f}", value, value < 9.995 ? 2 : (value < 99.95 ? 1 : 0));
}

size_t count_code_points(std::string_view text) {
  return static_cast<size_t>(std::ranges::count_if(text, [](char byte) { return (byte & 0xC0) != 0x80; }));
}

}  // namespace

Table::Table(const std::vector<std::string>& headings) : rows_(1) {
  for (const std::string& heading : headings) {
    aligns_right_.push_back(heading.starts_with('>'));
    rows_[0].cells.push_back(heading.substr(aligns_right_.back() ? 1 : 0));
  }
}

void Table::add_row(std::vector<std::string> cells) {
  cells.resize(aligns_right_.size());
  rows_.push_back({std::move(cells)});
}

void Table::add_note(std::string note) { rows_.back().notes.push_back(std::move(note)); }

std::string Table::text() const {
  std::vector<size_t> widths(aligns_right_.size());
  for (const Row& row : rows_) {
    for (size_t i = 0; i < widths.size(); ++i)
      widths[i] = std::max(widths[i], count_code_points(row.cells[i]));
  }
  std::string text;
  for (const Row& row : rows_) {
    std::string line;
    for (size_t i = 0; i < widths.size(); ++i) {
      const std::string padding(widths[i] - count_code_points(row.cells[i]), ' ');
      line += "  " + (aligns_right_[i] ? padding + row.cells[i] : row.cells[i] + padding);
    }
    text += line.substr(0, line.find_last_not_of(' ') + 1) + "\n";
    for (const std::string& note : row.notes) text += format_text("      {}\n", note);
  }
  return text;
}

std::string format_time(double microseconds) {
  if (microseconds < 999.5) return format_three_digits(microseconds) + " us";
  return microseconds < 999'500 ? format_three_digits(microseconds / 1e3) + " ms"
                                : format_three_digits(microseconds / 1e6) + " s";
}

std::string format_percent(double fraction) {
  return format_text("{:.{}f}%", 100 * fraction, fraction > 0 && fraction < 0.0095 ? 1 : 0);
}

std::string format_count(uint64_t count, std::string_view noun) {
  return format_text("{} {}{}", count, noun, count == 1 ? "" : "s");
}

std::string format_bytes(uint64_t bytes) {
  std::string_view unit = "B";
  auto value = static_cast<double>(bytes);
  for (const std::string_view larger : {"KiB", "MiB", "GiB"}) {
    if (value < 1024) break;
    value /= 1024;
    unit = larger;
  }
  return format_text("{:.4g} {}", value, unit);
}

std::string make_printable(std::string_view name, size_t max_length) {
  std::string text(name);
  std::ranges::replace_if(
      text, [](char byte) { return static_cast<unsigned char>(byte) < ' ' || byte == '\x7f'; }, '?');
  if (text.size() > max_length) text.replace(max_length / 2 - 2, text.size() - max_length + 3, "...");
  return text;
}

}  // namespace gridfit::report
