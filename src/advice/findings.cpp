#include "advice/findings.hpp"

#include <algorithm>

#include "report/table.hpp"
#include "support/text.hpp"

namespace gridfit::advice {
namespace {

using report::format_percent;

/// Thresholds for reporting a finding.
constexpr double kWasteThreshold = 0.25;
constexpr double kCoalescingThreshold = 0.4;
constexpr double kMinReportedGain = 1.5;
constexpr double kTailThreshold = 0.2;
/// Fewer may be the fields of a struct, which ptxas loads as one vector.
constexpr uint64_t kMinReportedConflicts = 5;

/// The loss of a finding whose cost depends on the instruction mix or the data.
constexpr double kAssumedCodeLoss = 0.5;

constexpr uint64_t kTrivialThreadCount = 1024;

class FindingCollector {
 public:
  FindingCollector(const KernelInfo& kernel_info, const Gpu& gpu, const LaunchQuery& query,
                   const report::Assessment& assessment)
      : kernel_info_(kernel_info),
        gpu_(gpu),
        query_(query),
        shape_(query.launch.shape),
        assessment_(assessment) {}

  std::vector<report::Finding> collect() {
    check_correctness();
    check_index_overflow();
    check_shared_memory();
    for (report::Finding& finding : findings_) finding.is_error = finding.kind != "clusters";
    check_code();
    if (kernel_info_.profile.is_debug)
      add_finding(
          "debug build",
          "It was built with -G, which turns optimisation off and changes its registers. Use -lineinfo to "
          "keep line numbers.");
    const uint64_t spilled = describe(kernel_info_, gpu_).spill_bytes.value_or(0);
    if (spilled > 0 && !kernel_info_.profile.is_debug)
      add_finding(
          "spills",
          "Each thread spills {} bytes to local memory. A looser __launch_bounds__ or -maxrregcount would "
          "stop that.",
          spilled);
    if (is_trivial_launch(kernel_info_, query_)) return std::move(findings_);
    check_utilization();
    check_tail();
    check_coalescing();
    check_bank_conflicts();
    return std::move(findings_);
  }

 private:
  template <class... Args>
  void add_finding(const char* kind, std::format_string<Args...> text, Args&&... args) {
    findings_.push_back({kind, format_text(text, std::forward<Args>(args)...)});
  }

  /// Sets the part of the launch's time that the latest finding is estimated to cost.
  void set_loss(double fraction) { findings_.back().lost_fraction = fraction; }

  void check_shared_memory() {
    const LaunchConfig& launch = query_.launch;
    const SharedUsage usage = kernel_info_.profile.get_shared_usage(shape_.block);
    if (usage.dynamic_bytes > launch.shared_bytes) {
      add_finding("dynamic shared",
                  "Blocks of {} index {}{} bytes of dynamic shared memory, and {} are allocated. Pass the "
                  "bytes as the launch's third argument.",
                  to_string(shape_.block),
                  usage.is_complete && usage.block == shape_.block ? "" : "at least ", usage.dynamic_bytes,
                  launch.shared_bytes);
    } else if (kernel_info_.profile.uses_dynamic_shared && launch.shared_bytes == 0) {
      add_finding("dynamic shared",
                  "The kernel uses dynamic shared memory, and 0 bytes are allocated. Pass the bytes as the "
                  "launch's third argument.");
    }
    if (usage.is_out_of_bounds && usage.block == shape_.block)
      add_finding("shared bounds", "Blocks of {} index outside a shared array.", to_string(shape_.block));
    const uint64_t static_bytes = kernel_info_.resources.static_shared;
    if (!launch.shared_limit && launch.shared_bytes > 0 &&
        static_bytes + launch.shared_bytes > kDefaultSharedLimit) {
      add_finding(
          "opt-in",
          "{} static + {} dynamic bytes of shared memory are over the default limit of {}. The launch "
          "fails without cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize, {}).",
          static_bytes, launch.shared_bytes, kDefaultSharedLimit, launch.shared_bytes);
    }
  }

  void check_code() {
    if (!kernel_info_.unlinked_callees.empty()) {
      add_finding("unlinked",
                  "It calls {}, whose code is not in this file, so {} registers are a lower bound and the "
                  "launch may be illegal. Run explain on the linked program.",
                  join(kernel_info_.unlinked_callees, ", "), kernel_info_.resources.registers);
    }
    if (const unsigned ratio = get_fp64_ratio(gpu_); kernel_info_.profile.promotes_to_double && ratio > 2) {
      add_finding("FP64",
                  "It does FP64 arithmetic on float data, at 1/{} of the FP32 rate on {}. Look for a literal "
                  "such as 0.5 in place of 0.5f, or a function that takes double.",
                  ratio, gpu_.name);
      set_loss(kAssumedCodeLoss);
    }
    if (kernel_info_.profile.branches_on_tag) {
      add_finding("divergence",
                  "Each thread branches on a tag that it loads, as a switch does, so a warp runs the case of "
                  "every tag in it, one after another. Sort the elements by tag, or use gridfit::dispatch.");
      set_loss(get_volume(shape_.block) > 1 ? kAssumedCodeLoss : 0);
    }
  }

  void check_tail() {
    if (!assessment_.waves || *assessment_.waves <= 1) return;
    const uint64_t blocks = get_volume(shape_.grid);
    const uint64_t wave_blocks = assessment_.blocks_per_sm * gpu_.sms;
    const uint64_t tail_blocks = blocks % wave_blocks;
    // Blocks that share an SM share its throughput, so a tail of short blocks costs less than a wave.
    const uint64_t unit = kernel_info_.analysis.freedom == TransformLevel::stride ? wave_blocks : gpu_.sms;
    const double loss = 1 - static_cast<double>(blocks) / static_cast<double>(ceil_div(blocks, unit) * unit);
    if (tail_blocks == 0 || tail_blocks >= gpu_.sms || loss < kTailThreshold) return;
    add_finding("tail effect",
                "{} of {} SMs are idle in wave {}, which has only {}. Use a multiple of {} blocks, or more "
                "and smaller ones.",
                gpu_.sms - tail_blocks, gpu_.sms, ceil_div(blocks, wave_blocks),
                report::format_count(tail_blocks, "block"), wave_blocks);
    set_loss(loss);
  }

  void check_correctness() {
    if (const std::optional<unsigned> axis = kernel_info_.analysis.find_unread_axis(shape_)) {
      add_finding(
          "race",
          "There are several threads along {}, but the kernel never reads their index, so they all store to "
          "the same places.",
          kAxisNames.at(*axis));
    }
    for (unsigned axis = 0; query_.size && query_.has_grid &&
                            kernel_info_.analysis.freedom == TransformLevel::regroup && axis < kAxisCount;
         ++axis) {
      const bool strides = std::ranges::any_of(kernel_info_.profile.indices, &NarrowIndex::strides) ||
                           kernel_info_.profile.has_thread_loop;
      if (!strides && shape_.get_thread_extent()[axis] < (*query_.size)[axis]) {
        add_finding("coverage", "There are {} threads along {} for {} elements.",
                    shape_.get_thread_extent()[axis], kAxisNames[axis], (*query_.size)[axis]);
      }
    }
    for (unsigned axis = 0; axis < kAxisCount; ++axis) {
      const uint64_t required = kernel_info_.profile.axes[axis].required_threads;
      // A smaller block may be right if its threads share the work in a way that was not recognized.
      const bool is_wrong =
          shape_.block[axis] > required ||
          (shape_.block[axis] < required && kernel_info_.analysis.freedom >= TransformLevel::rewrite &&
           !kernel_info_.profile.has_thread_loop);
      if (required != 0 && is_wrong && (shape_.grid[axis] > 1 || !query_.has_grid)) {
        add_finding("block size",
                    "The kernel's index is blockIdx.{0} * {1} + threadIdx.{0}, but block.{0} is {2}.",
                    kAxisNames[axis], required, shape_.block[axis]);
      }
    }
    if (query_.launch.cooperative && query_.launch.cluster != Extent{}) {
      add_finding(
          "clusters",
          "The blocks of a cluster must fit in one group of SMs, so fewer can be resident than the SMs "
          "suggest. cudaOccupancyMaxActiveClusters gives the number.");
    }
  }

  void check_index_overflow() {
    if (!query_.has_grid) return;
    const Extent threads = shape_.get_thread_extent();
    const Extent size = query_.size.value_or(threads);
    for (const NarrowIndex& index : kernel_info_.profile.indices) {
      const uint64_t limit = index.is_signed ? INT32_MAX : UINT32_MAX;
      uint64_t count = 0;
      for (unsigned axis = 0; axis < kAxisCount; ++axis)
        count = std::max(count, get_volume({std::max(threads[axis], size[axis]), index.factors[axis], 1}));
      if (index.is_flat) count = std::max(count, get_volume(size));
      const char* type = index.is_signed ? "int" : "unsigned";
      if (count - 1 > limit)
        return add_finding("overflow",
                           "A 32-bit index reaches {}, over the {} that {} holds. Compute it in size_t.",
                           count - 1, limit, type);
      if (index.strides && query_.size && size[0] - 1 + threads[0] > limit) {
        return add_finding(
            "overflow",
            "The last index plus the stride is {} + {} = {}, over the {} that {} holds, so the loop "
            "wraps. Use size_t, or at most {} threads.",
            size[0] - 1, threads[0], size[0] - 1 + threads[0], limit, type, limit - size[0] + 1);
      }
    }
  }

  void check_utilization() {
    const uint64_t per_block = get_volume(shape_.block);
    const uint64_t blocks = get_volume(shape_.grid);
    // Partial warps and small blocks cost nothing while warp schedulers are idle.
    const bool is_saturated = !query_.has_grid || gpu_.sms == 0 || blocks > uint64_t{8} * gpu_.sms;
    // With a tag, one thread per warp avoids divergence, which is faster until the warps fill the GPU.
    const bool avoids_divergence = kernel_info_.profile.branches_on_tag && !is_saturated;
    if (per_block == 1 && !avoids_divergence && (blocks > kWarpSize || !query_.has_grid)) {
      add_finding(
          "one thread",
          "Each block has one thread, so 31 of a warp's 32 lanes idle. If <<<blocks, threads>>> are the "
          "wrong way round, swap them.");
      set_loss(assessment_.idle_lanes);
    } else if (assessment_.idle_lanes >= kWasteThreshold && is_saturated) {
      add_finding("partial warps", "Blocks of {} threads leave {} of the lanes idle. Use a multiple of 32.",
                  per_block, format_percent(assessment_.idle_lanes));
      set_loss(assessment_.idle_lanes);
    } else if (assessment_.limiter == "blocks" && assessment_.occupancy <= 0.5 && is_saturated) {
      add_finding("small blocks", "An SM holds only {} blocks, so blocks of {} threads cannot fill it.",
                  assessment_.blocks_per_sm, per_block);
      set_loss(1 - assessment_.occupancy);
    }
    // Splitting a block of one warp gains little, but a grid-stride loop can use more threads.
    const bool can_add_blocks =
        per_block > kWarpSize || (kernel_info_.analysis.freedom == TransformLevel::stride &&
                                  (!query_.size || get_volume(*query_.size) > blocks * per_block));
    if (assessment_.idle_sms > gpu_.sms / 2 && can_add_blocks &&
        (get_volume(shape_.get_thread_extent()) >= uint64_t{kWarpSize} * gpu_.sms / 2 ||
         kernel_info_.profile.has_thread_loop || kernel_info_.analysis.freedom == TransformLevel::stride)) {
      add_finding("idle SMs", "{} leave {} of the {} SMs with nothing to do. Use more and smaller blocks.",
                  report::format_count(blocks, "block"), assessment_.idle_sms, gpu_.sms);
      set_loss(static_cast<double>(assessment_.idle_sms) / gpu_.sms);
    }
    if (query_.has_grid && assessment_.padding >= 2 * kWasteThreshold)
      add_finding(
          "padding",
          "{} of the threads lie past the size, and only fail the bounds check. Use a block that fits it.",
          format_percent(assessment_.padding));
  }

  void check_coalescing() {
    if (!assessment_.coalescing || assessment_.idle_lanes >= kWasteThreshold) return;
    if (const BlockSuggestion suggestion = suggest_block(kernel_info_, query_);
        suggestion.gain > kMinReportedGain) {
      add_finding("coalescing",
                  "Blocks of {} would put {:.1f}x less load on the memory system than blocks of {}.",
                  to_string(suggestion.block), suggestion.gain, to_string(shape_.block));
      set_loss(1 - 1 / suggestion.gain);
    } else if (*assessment_.coalescing < kCoalescingThreshold &&
               std::ranges::none_of(kernel_info_.profile.accesses, &AccessPattern::is_gather)) {
      add_finding(
          "layout",
          "A warp uses {} of the bytes that it moves, and no block shape does much better. Neighbouring "
          "threads should touch neighbouring elements.",
          format_percent(*assessment_.coalescing));
      set_loss(1 - *assessment_.coalescing);
    }
  }

  void check_bank_conflicts() {
    uint64_t worst = 1;
    for (const AccessPattern& access : kernel_info_.profile.shared_accesses)
      worst = std::max(worst, compute_bank_conflicts(access, shape_.block));
    if (worst < kMinReportedConflicts) return;
    add_finding(
        "bank conflicts",
        "In blocks of {}, {} threads of a warp use different words of one bank of shared memory, and so "
        "run one after another. Pad each row of the array by one element.",
        to_string(shape_.block), worst);
    set_loss(kAssumedCodeLoss);
  }

  const KernelInfo& kernel_info_;
  const Gpu& gpu_;
  const LaunchQuery& query_;
  const Shape& shape_;
  const report::Assessment& assessment_;
  std::vector<report::Finding> findings_;
};

}  // namespace

bool is_launch_finding(const report::Finding& finding) {
  return !is_one_of(finding.kind,
                    {"layout", "spills", "debug build", "unlinked", "FP64", "divergence", "bank conflicts"});
}

bool is_trivial_launch(const KernelInfo& kernel_info, const LaunchQuery& query) {
  const Shape& shape = query.launch.shape;
  const bool loops =
      kernel_info.profile.has_thread_loop || kernel_info.analysis.freedom == TransformLevel::stride;
  return query.has_grid && !loops && get_volume(shape.get_thread_extent()) < kTrivialThreadCount &&
         (get_volume(shape.block) > 1 || get_volume(shape.grid) <= kWarpSize);
}

BlockSuggestion suggest_block(const KernelInfo& kernel_info, const LaunchQuery& query) {
  const Shape& shape = query.launch.shape;
  const std::vector<AccessPattern>& accesses = kernel_info.profile.accesses;
  if (accesses.empty() || kernel_info.analysis.freedom < TransformLevel::regroup) return {shape.block, 1};
  Extent size = query.size.value_or(shape.get_thread_extent());
  for (unsigned axis = 0; axis < kAxisCount; ++axis) {
    if (!query.has_grid) size[axis] = kMaxBlockThreads;
    if (!kernel_info.analysis.reads_thread[axis] || size[axis] == 0) size[axis] = 1;
  }
  const Extent block = best_block({.size = size, .accesses = accesses}, get_volume(shape.block));
  return {block, estimate_traffic_cost(accesses, shape.block) / estimate_traffic_cost(accesses, block)};
}

std::vector<report::Finding> collect_findings(const KernelInfo& kernel_info, const Gpu& gpu,
                                              const LaunchQuery& query,
                                              const report::Assessment& assessment) {
  return FindingCollector(kernel_info, gpu, query, assessment).collect();
}

}  // namespace gridfit::advice
