#include "hardware/launch_shape.hpp"

#include <charconv>
#include <ranges>

#include "support/error.hpp"
#include "support/text.hpp"

namespace gridfit {
namespace {

int get_rank(const Extent& extent) { return extent[2] != 1 ? 3 : (extent[1] != 1 ? 2 : 1); }

std::string join_axes(const Extent& extent, std::string_view separator) {
  return join(extent | std::views::take(get_rank(extent)), separator);
}

std::string format_as_dim3(const Extent& extent) {
  return get_rank(extent) == 1 ? join_axes(extent, "") : format_text("dim3({})", join_axes(extent, ", "));
}

}  // namespace

std::string to_string(const Extent& extent) { return join_axes(extent, "x"); }

uint64_t parse_count(std::string_view text, std::string_view option_name) {
  const std::string_view digits = trim(text);
  uint64_t count = UINT64_MAX;
  const auto [parsed_end, error] = std::from_chars(digits.data(), digits.data() + digits.size(), count);
  if (error == std::errc::invalid_argument || parsed_end != digits.data() + digits.size())
    fail("{}: '{}' is not a non-negative integer", option_name, text);
  return count;
}

Extent parse_extent(std::string_view text, std::string_view option_name) {
  Extent extent = kUnitExtent;
  std::string_view remaining = text;
  for (uint64_t& size : extent) {
    const size_t end = remaining.find_first_of("xX,");
    // "1,000" is a number with a thousands separator, not 1x0.
    if (remaining.size() < text.size() && remaining.starts_with('0') && text.contains(','))
      fail("{} takes sizes without thousands separators, such as 1000x8, not '{}'", option_name, text);
    size = parse_count(remaining.substr(0, end),
                       format_text("{} takes up to three sizes, such as 32x8", option_name));
    if (end == std::string_view::npos) return extent;
    remaining.remove_prefix(end + 1);
  }
  fail("{} takes up to three sizes, such as 32x8x2, not '{}'", option_name, text);
}

std::string format_launch_config(const Shape& shape) {
  return format_text("<<<{}, {}>>>", format_as_dim3(shape.grid), format_as_dim3(shape.block));
}

bool is_legal(const Shape& shape, uint64_t max_threads) {
  for (unsigned axis = 0; axis < kAxisCount; ++axis) {
    if (shape.grid[axis] == 0 || shape.grid[axis] > kMaxGrid[axis]) return false;
    if (shape.block[axis] == 0 || shape.block[axis] > kMaxBlock[axis]) return false;
  }
  return get_volume(shape.block) <= max_threads;
}

Shape cover(const Extent& threads, const Extent& block) {
  return {{ceil_div(threads[0], block[0]), ceil_div(threads[1], block[1]), ceil_div(threads[2], block[2])},
          block};
}

}  // namespace gridfit
