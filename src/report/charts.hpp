// Charts as inline SVG, for the HTML report.
#pragma once

#include "report/report.hpp"

namespace gridfit::report {

std::string escape_html(std::string_view text);

/// The document head, style sheet and heading.
std::string render_html_header(std::string_view command);

/// Three charts: occupancy against block size, registers and shared memory, with this launch marked.
std::string render_occupancy_charts(const Kernel& kernel, const Size& size);

/// Measured time by block shape. Empty if there are fewer than two `timings`.
std::string render_heat_map(std::string_view title, const std::vector<Timing>& timings);

}  // namespace gridfit::report
