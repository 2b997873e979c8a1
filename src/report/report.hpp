// What every command reports. A reason completes the sentence "it ...".
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "hardware/legality.hpp"
#include "report/call_profile.hpp"
#include "report/skip_reason.hpp"

namespace gridfit::report {

/// Something that is wrong or wasteful. Any one fails `check --fail`.
struct Finding {
  std::string kind;  ///< a word for scripts, such as "race" or "coalescing"
  std::string message;
  bool is_error = false;     ///< it can give a wrong result or a failed launch
  double lost_fraction = 0;  ///< an estimate of the part of the launch's time that it costs
  double lost_us = 0;        ///< the same over a run of `check`
  bool is_tunable = false;   ///< `tune` searches launches that do not have it

  std::pair<bool, double> get_priority() const { return {is_error, lost_us}; }
  bool operator==(const Finding&) const = default;
};

/// Whether another launch shape could remove it.
bool is_about_launch_shape(const Finding& finding);

struct Recommendation {
  Shape shape;
  std::string reason;
  uint64_t shared_bytes = 0;
};

/// A launch, judged with no measurement.
struct Assessment {
  std::vector<std::string> problems;  ///< why it is illegal
  std::optional<std::string> nearest_legal;
  uint64_t max_block = 0;
  uint64_t blocks_per_sm = 0;
  double occupancy = 0;
  std::string limiter;
  std::string next_step;  ///< what would fit one more block on an SM
  std::optional<double> waves;
  uint64_t idle_sms = 0;
  double idle_lanes = 0;  ///< the part of the warps' lanes that has no thread
  double padding = 0;     ///< the part of the threads that lies past the size
  std::optional<double> coalescing;
  std::vector<Finding> findings;
  std::optional<Recommendation> advice;
  std::string verdict;
  std::string no_advice_reason{};   ///< why a size got no `advice`
  bool has_runtime_stride = false;  ///< `coalescing` is unknown for this reason
};

struct Timing {
  Extent block;
  double microseconds = 0;
};

struct LaunchConfigResult {
  Shape shape;
  double speedup = 1;
};

/// A kernel's launches of about one size.
struct Size {
  Shape shape;
  bool has_grid = true;
  uint64_t shared_bytes = 0;
  std::optional<Assessment> assessment;

  uint64_t launches = 0;
  double total_us = 0;  ///< of all those launches, untuned
  double original_us = 0;
  double tuned_us = 0;
  double uncertainty = 0;
  std::optional<Shape> tuned_shape;
  std::string plan;
  std::optional<LaunchConfigResult> launch_line;  ///< if that alone gets most of the gain
  std::string reason;
  SkipReason skip_reason = SkipReason::none;

  uint64_t bytes_compared = 0;
  bool reorders_sums = false;
  uint64_t trials = 0;
  double tuning_seconds = 0;
  std::vector<Timing> original_blocks;  ///< the original code in each block that was tried
  std::vector<Timing> tuned_blocks;     ///< likewise for the winner's code

  uint64_t test_cases = 0;  ///< launches on generated data that variants were compared on
  std::vector<std::string>
      internal_errors;  ///< variants that were dropped for a fault of gridfit's or of ptxas
  /// The result was read from the tuning file and not measured again, so `trials`, `bytes_compared` and the
  /// block timings are empty.
  bool is_stored = false;

  double speedup() const { return tuned_us > 0 ? original_us / tuned_us : 1; }
};

struct Kernel {
  std::string name;  ///< empty if only numbers were given
  std::string symbol;
  std::string source_line;
  std::string freedom;
  std::string fixed_because;
  Gpu gpu;
  Resources resources;
  std::optional<uint64_t> spill_bytes;
  std::string contiguous_axes;  ///< such as "x"; empty if none is, or if there is no PTX
  std::vector<Size> sizes;
  std::string short_name{};  ///< unique within a report; `prepare_for_output` sets it

  double total_us() const;
  uint64_t count_launches() const;
};

struct RankedFinding {
  std::string kernel;  ///< empty for the program as a whole
  Finding finding;
};

struct Report {
  std::string command;
  std::vector<Kernel> kernels;
  std::vector<Finding> findings;  ///< about the program as a whole
  std::vector<std::string> notes;
  uint64_t copied_bytes = 0;  ///< between the host and the GPU
  double copy_us = 0;
  uint64_t repeated_allocations = 0;  ///< cuMemAlloc calls for a size that was freed before
  double repeated_allocation_us = 0;
  std::vector<CallProfile> calls{};  ///< only from `tune`

  /// Adds another process's kernels, and puts the costliest first.
  void merge(const Report& other);
  double kernel_us() const;
  /// Over all kernel time.
  double speedup() const;
  size_t count_problems() const;
  size_t count_findings() const;
  /// All problems and findings: errors first, then by the time that they cost.
  std::vector<RankedFinding> rank_findings() const;
};

/// Sets the kernels' short names, and removes advice that the user cannot follow or that would not help. Each
/// output format does this itself, and a second call changes nothing.
Report prepare_for_output(Report report);

std::string format_tuning_results(const Report& report);
/// For `explain` and `check`.
std::string format_findings(const Report& report);
std::string to_html(const Report& report);
std::string to_json(const Report& report);
Report from_json(std::string_view text);

/// "It uses a barrier."
std::string sentence(const std::string& reason);

}  // namespace gridfit::report
