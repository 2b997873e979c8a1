#include "report/facts.hpp"

#include "report/table.hpp"
#include "support/format.hpp"

namespace gridfit::report {
namespace {

std::string format_freedom(const Kernel& kernel) {
  if (kernel.freedom == "merge")
    return "merge: a variant may run several blocks in one, but the launch line must stay";
  if (kernel.freedom == "rewrite")
    return "rewrite: a variant may rearrange its threads, but the launch line must stay";
  if (kernel.freedom == "regroup") return "regroup: any block shape that keeps the totals computes the same";
  if (kernel.freedom == "stride") return "stride: any grid and any block compute the same";
  return format_text("fixed: it {}", kernel.fixed_because);
}

void add_assessment_lines(const Size& size, const Assessment& assessment, std::vector<ReportLine>& lines) {
  std::string occupancy = format_text("{}: {} of {} per SM", format_percent(assessment.occupancy),
                                      format_count(assessment.blocks_per_sm, "block"),
                                      format_count(get_volume(size.shape.block), "thread"));
  if (assessment.occupancy < 1)
    occupancy += format_text(", limited by {}. {}", assessment.limiter, assessment.next_step);
  lines.push_back({"occupancy", occupancy});
  if (assessment.waves)
    lines.push_back(
        {"waves", format_text("{:.2f}{}", *assessment.waves,
                              assessment.idle_sms > 0
                                  ? format_text(", with {} idle", format_count(assessment.idle_sms, "SM"))
                                  : "")});
  std::vector<std::string> waste;
  if (assessment.idle_lanes > 0)
    waste.push_back(format_percent(assessment.idle_lanes) + " of lanes, in partial warps");
  if (assessment.padding > 0)
    waste.push_back(format_percent(assessment.padding) + " of threads, past the size");
  if (!waste.empty()) lines.push_back({"wasted", join(waste, "; ")});
  if (assessment.has_runtime_stride) lines.push_back({"coalescing", "unknown: the stride is an argument"});
  if (assessment.coalescing)
    lines.push_back({"coalescing", format_text("a warp uses {} of the bytes that it moves",
                                               format_percent(*assessment.coalescing))});
}

}  // namespace

std::string format_gpu(const Gpu& gpu) {
  const std::string sms = gpu.sms != 0 ? format_count(gpu.sms, "SM") : "SMs unknown; give --sms";
  return gpu.name.starts_with("sm_") ? format_text("{} ({})", gpu.name, sms)
                                     : format_text("{} (sm_{}, {})", gpu.name, gpu.architecture, sms);
}

std::string format_verification(const Size& size) {
  if (!size.tuned_shape) return "";
  if (size.is_stored) return "stored, not measured again";
  return format_text("{} {}", format_bytes(size.bytes_compared),
                     size.reorders_sums ? "equal to rounding" : "bit for bit");
}

std::vector<ReportLine> get_kernel_lines(const Kernel& kernel) {
  const Resources& resources = kernel.resources;
  std::string usage = format_text("{} registers, {} of static shared memory, ", resources.registers,
                                  format_bytes(resources.static_shared));
  if (resources.stack_bytes == 0) {
    usage += "no spills";
  } else {
    usage += format_text("{} of stack", format_bytes(resources.stack_bytes));
    usage += kernel.spill_bytes ? format_text(" ({} spilled)", format_bytes(*kernel.spill_bytes))
                                : " (spills and local arrays)";
  }
  if (kernel.name.empty()) usage = format_text("{} registers", resources.registers);
  std::vector<ReportLine> lines{
      {"resources", format_text("{}; blocks of up to {}", usage, get_max_block_size(kernel.gpu, resources))}};
  if (!kernel.name.empty()) lines.push_back({"freedom", format_freedom(kernel)});
  if (!kernel.contiguous_axes.empty())
    lines.push_back({"memory", format_text("contiguous along {}", kernel.contiguous_axes)});
  return lines;
}

std::vector<ReportLine> get_launch_lines(const Size& size) {
  std::string launch =
      size.has_grid ? format_launch_config(size.shape) : "blocks of " + to_string(size.shape.block);
  if (size.shared_bytes > 0)
    launch += format_text(" with {} bytes of dynamic shared memory", size.shared_bytes);
  if (size.launches > 0) launch += ", " + format_count(size.launches, "time");
  if (size.original_us > 0) launch += format_text(", {} each", format_time(size.original_us));
  std::vector<ReportLine> lines{{"launch", launch}};
  if (!size.assessment) return lines;

  const Assessment& assessment = *size.assessment;
  for (const std::string& problem : assessment.problems)
    lines.push_back({"illegal", problem, ReportLine::Severity::error});
  if (assessment.nearest_legal) lines.push_back({"nearest legal", *assessment.nearest_legal});
  if (assessment.problems.empty()) add_assessment_lines(size, assessment, lines);
  for (const Finding& finding : assessment.findings)
    lines.push_back({finding.kind, finding.message, ReportLine::Severity::warning});
  if (const std::optional<Recommendation>& advice = assessment.advice) {
    std::string config = format_launch_config(advice->shape);
    if (advice->shared_bytes > 0)
      config.insert(config.rfind(">>>"), format_text(", {}", advice->shared_bytes));
    lines.push_back({"advice", format_text("{}\n{}", config, advice->reason)});
  }
  if (!assessment.no_advice_reason.empty()) lines.push_back({"no advice", assessment.no_advice_reason});
  if (!assessment.verdict.empty()) lines.push_back({"verdict", assessment.verdict});
  return lines;
}

}  // namespace gridfit::report
