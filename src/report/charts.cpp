#include "report/charts.hpp"

#include <algorithm>
#include <cmath>
#include <functional>
#include <map>

#include "report/table.hpp"
#include "support/format.hpp"

namespace gridfit::report {
namespace {

/// Samples `occupancy_at` every `step` up to `max_value`, and marks `marked`.
std::string render_step_chart(std::string_view title, uint64_t step, uint64_t max_value, uint64_t unit,
                              uint64_t marked, const std::function<double(uint64_t)>& occupancy_at) {
  constexpr double kLeft = 40, kTop = 10, kWidth = 230, kHeight = 110;
  const auto to_x = [&](uint64_t value) {
    return kLeft + kWidth * static_cast<double>(value) / static_cast<double>(max_value);
  };
  const auto to_y = [&](double fraction) { return kTop + kHeight * (1 - fraction); };
  std::string svg = format_text(
      R"(<figure><svg viewBox="0 0 290 142" role="img" aria-label="Occupancy against {}">)", title);
  for (const double fraction : {0.0, 0.5, 1.0}) {
    svg += format_text(
        R"(<path class="grid" d="M{0} {1}h{2}"/><text x="{3}" y="{4}" text-anchor="end">{5}</text>)", kLeft,
        to_y(fraction), kWidth, kLeft - 6, to_y(fraction) + 4, format_percent(fraction));
    const auto value = static_cast<uint64_t>(fraction * static_cast<double>(max_value));
    svg +=
        format_text(R"(<text x="{:.1f}" y="137" text-anchor="middle">{}</text>)", to_x(value), value / unit);
  }
  svg += format_text(R"(<path class="curve" d="M{} {:.1f})", kLeft, to_y(occupancy_at(step)));
  for (uint64_t value = step; value <= max_value; value += step)
    svg += format_text("V{:.1f}H{:.1f}", to_y(occupancy_at(value)), to_x(value));
  svg += R"("/>)";
  if (marked <= max_value)
    svg +=
        format_text(R"(<circle cx="{:.1f}" cy="{:.1f}" r="4"/>)", to_x(marked), to_y(occupancy_at(marked)));
  return svg + format_text("</svg><figcaption>Occupancy against {}</figcaption></figure>", title);
}

}  // namespace

std::string escape_html(std::string_view text) {
  std::string escaped;
  for (const char character : text) {
    const bool is_markup = std::string_view("&<>\"'").contains(character);
    escaped += is_markup ? format_text("&#{};", int{character}) : std::string(1, character);
  }
  return escaped;
}

std::string render_occupancy_charts(const Kernel& kernel, const Size& size) {
  const uint64_t threads = get_volume(size.shape.block);
  const auto with_registers = [&](uint64_t registers) {
    Resources resources = kernel.resources;
    resources.registers = std::min(registers, kMaxRegisters);
    return occupancy(kernel.gpu, resources, threads, size.shared_bytes).fraction;
  };
  return render_step_chart(
             "block size", kWarpSize, kMaxBlockThreads, 1, threads,
             [&](uint64_t block) {
               return occupancy(kernel.gpu, kernel.resources, block, size.shared_bytes).fraction;
             }) +
         render_step_chart("registers", 8, kMaxRegisters + 1, 1, kernel.resources.registers, with_registers) +
         render_step_chart("dynamic shared memory, KiB", 1024, kernel.gpu.shared_per_sm, 1024,
                           size.shared_bytes, [&](uint64_t bytes) {
                             return occupancy(kernel.gpu, kernel.resources, threads, bytes).fraction;
                           });
}

std::string render_heat_map(std::string_view title, const std::vector<Timing>& timings) {
  if (timings.size() < 2) return "";
  std::map<uint64_t, bool> columns;
  std::map<std::pair<uint64_t, uint64_t>, std::map<uint64_t, double>> rows;
  for (const auto& [block, time] : timings) {
    columns[block[0]] = true;
    rows[{block[2], block[1]}][block[0]] = time;
  }
  const double best = std::ranges::min(timings, {}, &Timing::microseconds).microseconds;
  std::string html = R"(<figure><table class="heat"><tr><th>y \ x</th>)";
  for (const auto& [x, unused] : columns) html += format_text("<th>{}</th>", x);
  for (const auto& [depth_and_height, cells] : rows) {
    html += format_text("<tr><th>{}</th>", to_string({depth_and_height.second, depth_and_height.first, 1}));
    for (const auto& [x, unused] : columns) {
      const auto cell = cells.find(x);
      if (cell == cells.end()) {
        html += "<td></td>";
        continue;
      }
      // 0 at the best time, 1 at four times the best.
      const double heat = std::min(1.0, std::log2(cell->second / best) / 2);
      html +=
          format_text(R"html(<td class="timed{}" style="--heat:{:.2f}">{:.{}f}</td>)html",
                      cell->second == best ? " best" : "", heat, cell->second, cell->second < 100 ? 1 : 0);
    }
  }
  return html + format_text(
                    "</table><figcaption>{}: microseconds in each block that was tried</figcaption></figure>",
                    title);
}

}  // namespace gridfit::report
