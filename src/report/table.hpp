#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace gridfit::report {

/// Aligned columns of text, with optional notes under a row.
class Table {
 public:
  /// A heading that starts with '>' aligns its column to the right.
  explicit Table(const std::vector<std::string>& headings);

  void add_row(std::vector<std::string> cells);
  void add_note(std::string note);
  std::string text() const;

 private:
  struct Row {
    std::vector<std::string> cells;
    std::vector<std::string> notes{};
  };

  std::vector<bool> aligns_right_;
  std::vector<Row> rows_;
};

/// "235 us", "1.20 ms"
std::string format_time(double microseconds);
/// "37%"
std::string format_percent(double fraction);
/// "1 block", "3 blocks"
std::string format_count(uint64_t count, std::string_view noun);
/// "512 B", "1.5 MiB"
std::string format_bytes(uint64_t bytes);
/// Replaces control characters with '?', and elides the middle of a name longer than `max_length`.
std::string make_printable(std::string_view name, size_t max_length = 60);

}  // namespace gridfit::report
