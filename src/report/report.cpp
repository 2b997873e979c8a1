#include "report/report.hpp"

#include <algorithm>

#include "report/kernel_names.hpp"
#include "report/missing_ptx.hpp"
#include "support/text.hpp"

namespace gridfit::report {
namespace {

template <class Measure>
auto sum_over_sizes(const Report& report, Measure measure) {
  decltype(measure(Size{})) total = 0;
  for (const Kernel& kernel : report.kernels) {
    for (const Size& size : kernel.sizes) total += measure(size);
  }
  return total;
}

void merge_sizes(Kernel& into, const Kernel& from) {
  for (const Size& size : from.sizes) {
    const auto is_same_launch = [&](const Size& own) {
      return own.shape == size.shape && own.shared_bytes == size.shared_bytes;
    };
    const auto matching_size = std::ranges::find_if(into.sizes, is_same_launch);
    if (matching_size == into.sizes.end()) {
      into.sizes.push_back(size);
    } else {
      matching_size->launches += size.launches;
      matching_size->total_us += size.total_us;
    }
  }
}

}  // namespace

std::string sentence(const std::string& reason) { return reason.empty() ? "" : "It " + reason + "."; }

bool is_about_launch_shape(const Finding& finding) {
  return is_one_of(finding.kind,
                   {"one thread", "partial warps", "small blocks", "coalescing", "idle SMs", "tail effect"});
}

Report prepare_for_output(Report report) {
  assign_short_names(report.kernels);
  // `explain` is given the file, so its user may well build it.
  if (report.command != "explain") std::ranges::for_each(report.kernels, remove_futile_advice);
  return report;
}

double Kernel::total_us() const {
  double total = 0;
  for (const Size& size : sizes) total += size.total_us;
  return total;
}

uint64_t Kernel::count_launches() const {
  uint64_t count = 0;
  for (const Size& size : sizes) count += size.launches;
  return count;
}

void Report::merge(const Report& other) {
  copied_bytes += other.copied_bytes;
  copy_us += other.copy_us;
  repeated_allocations += other.repeated_allocations;
  repeated_allocation_us += other.repeated_allocation_us;
  for (const CallProfile& profile : other.calls) {
    const auto known = std::ranges::find_if(calls, [&](const CallProfile& own) {
      return own.program == profile.program && own.gpu == profile.gpu;
    });
    known != calls.end() ? known->merge(profile) : calls.push_back(profile);
  }
  for (const std::string& note : other.notes) {
    if (!std::ranges::contains(notes, note)) notes.push_back(note);
  }
  const auto own_end = static_cast<std::ptrdiff_t>(kernels.size());
  for (const Kernel& kernel : other.kernels) {
    const auto is_same = [&](const Kernel& own) {
      return own.symbol == kernel.symbol && own.gpu.name == kernel.gpu.name && own.freedom == kernel.freedom;
    };
    const auto known = std::find_if(kernels.begin(), kernels.begin() + own_end, is_same);
    if (known == kernels.begin() + own_end) {
      kernels.push_back(kernel);
    } else {
      merge_sizes(*known, kernel);
    }
  }
  for (Kernel& kernel : kernels) std::ranges::stable_sort(kernel.sizes, std::greater{}, &Size::total_us);
  std::ranges::stable_sort(kernels, std::greater{}, &Kernel::total_us);
}

double Report::kernel_us() const {
  return sum_over_sizes(*this, [](const Size& size) { return size.total_us; });
}

double Report::speedup() const {
  const double after = sum_over_sizes(*this, [](const Size& size) { return size.total_us / size.speedup(); });
  return after > 0 ? kernel_us() / after : 1;
}

size_t Report::count_problems() const {
  return sum_over_sizes(
      *this, [](const Size& size) { return size.assessment ? size.assessment->problems.size() : 0; });
}

std::vector<RankedFinding> Report::rank_findings() const {
  std::vector<RankedFinding> ranked;
  for (const Kernel& kernel : kernels) {
    for (const Size& size : kernel.sizes) {
      if (!size.assessment) continue;
      for (const std::string& problem : size.assessment->problems)
        ranked.push_back({kernel.name, {"illegal", problem, true}});
      for (const Finding& finding : size.assessment->findings) ranked.push_back({kernel.name, finding});
    }
  }
  for (const Finding& finding : findings) ranked.push_back({"", finding});
  std::ranges::stable_sort(ranked, std::greater{},
                           [](const RankedFinding& entry) { return entry.finding.get_priority(); });
  return ranked;
}

size_t Report::count_findings() const {
  return count_problems() + findings.size() + sum_over_sizes(*this, [](const Size& size) {
           return size.assessment ? size.assessment->findings.size() : 0;
         });
}

}  // namespace gridfit::report
