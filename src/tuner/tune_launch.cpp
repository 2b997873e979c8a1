#include "tuner/tune_launch.hpp"

#include <algorithm>
#include <future>

#include "tuner/replay/observation.hpp"
#include "tuner/search/search_declared.hpp"
#include "tuner/search/search_variants.hpp"
#include "variant/abi.hpp"
#include "variant/argument_buffer.hpp"

namespace gridfit::tuner {
namespace {

/// A search needs at least the time of this many launches.
constexpr double kMinLaunchCount = 30;

void check_eligibility(const TuningJob& job, const KernelSummary& summary) {
  const Shape& shape = job.request.shape;
  if (job.failed_variant_ids.contains(kSafetyChecksId))
    throw Skip(SkipReason::crash, "crashed the GPU when it was last replayed");
  if (const std::optional<unsigned> axis = job.kernel.summary.find_unread_axis(shape)) {
    throw Skip(SkipReason::data_race,
               "races: it has several threads along {} but never reads their index, so they store to the "
               "same addresses",
               kAxisNames.at(*axis));
  }
  if (summary.has_float_sums && !job.reorder_sums) {
    throw Skip(SkipReason::float_sum,
               "may add floating-point numbers across threads, and another order would round differently; "
               "--reorder-sums allows that");
  }
  if (const uint64_t thread_count = std::ranges::max(shape.get_thread_extent());
      thread_count > kMaxAxisThreads)
    throw Skip(SkipReason::too_large, "has {} threads on one axis; the limit is {}", thread_count,
               kMaxAxisThreads);
  if (!VariantArguments::has_room(summary.parameter_count, summary.variables.size())) {
    throw Skip(SkipReason::too_large, "has {} parameters and {} device variables; the limit is {} each",
               summary.parameter_count, summary.variables.size(), kMaxParameters - 1);
  }
}

/// The probe may need more local memory than the original, and the driver would keep it reserved.
class StackLimitGuard {
 public:
  explicit StackLimitGuard(const gpu::WorkStream& stream) : stream_(stream) {}
  StackLimitGuard(const StackLimitGuard&) = delete;
  StackLimitGuard& operator=(const StackLimitGuard&) = delete;
  ~StackLimitGuard() {
    size_t current = limit_;
    if (!stream_.has_crashed()) driver_.cuCtxGetLimit(&current, CU_LIMIT_STACK_SIZE);
    if (current != limit_) driver_.cuCtxSetLimit(CU_LIMIT_STACK_SIZE, limit_);
  }

  uint64_t get_limit() const { return limit_; }

 private:
  const gpu::Driver& driver_ = gpu::get_driver();
  const gpu::WorkStream& stream_;
  uint64_t limit_ = gpu::get_stack_limit();
};

class LaunchTuner {
 public:
  LaunchTuner(const TuningJob& job, const KernelSummary& summary, gpu::WorkStream& stream,
              CrashLog& crash_log, Clock::time_point start)
      : job_(job),
        stream_(stream),
        stack_limit_(stream),
        replay_(summary, job.request, stream),
        context_{job.kernel_name, replay_, crash_log, job.budget, start} {}

  double get_original_us() const { return context_.original_us; }

  SearchResult run() {
    SearchResult result = job_.declared ? tune_declared(*job_.declared) : tune_variants();
    result.size.bytes_compared = replay_.snapshot.get_byte_count();
    result.size.reorders_sums = replay_.summary.has_float_sums;
    return result;
  }

 private:
  SearchResult tune_declared(const PlanRequest& declared) {
    discover_outputs_by_comparison(replay_);
    measure_original();
    return search_declared(context_, declared);
  }

  SearchResult tune_variants() {
    const Observation launch = observe_launch(replay_.summary, job_.request);
    const Preconditions any_size = get_any_size_preconditions(launch);
    // The rounding guard needs no GPU, so it runs during the probe.
    std::future<helper::MachineCode> reverse_code = start_rounding_guard(any_size);
    const ProbeSummary probe_summary = job_.kernel.summarize_for_probe(any_size);
    ProbeRunner probe(load_variant(job_.kernel.compile(any_size, {.unroll = 0}, CompileMode::instrumented,
                                                       job_.budget.get_deadline())),
                      replay_.launcher, stream_);
    const MemoryMap map = discover_memory(replay_, probe, probe_summary, launch.buffers, job_.budget);
    measure_original();

    Verifier verifier(replay_, probe, map, probe_summary, launch, job_.observed, job_.budget);
    std::optional<Skip> not_rewritten;
    std::optional<Launchable> reverse_order;
    try {
      reverse_order = load_variant(reverse_code.get());
    } catch (const Unsupported& error) {
      not_rewritten = Skip(SkipReason::rounding, "{}", error.what());
    }
    if (reverse_order && verifier.is_mismatch(replay_.compare_with_reference(*reverse_order))) {
      if (!map.has_write_conflict && !replay_.summary.has_float_sums)
        fail<InternalError>(
            "the kernel with its threads in reverse order gave another result, although no thread races");
      throw Skip(SkipReason::data_race, "races: its output depends on the order of its threads");
    }
    if (job_.only_checks) return {{.original_us = context_.original_us, .tuned_us = context_.original_us}};

    const bool has_test_data = !probe_summary.has_texture && verifier.find_test_data(reverse_order);
    if (!has_test_data && !not_rewritten) {
      not_rewritten = Skip(SkipReason::unverified, "{}",
                           probe_summary.has_texture
                               ? "reads textures, whose data cannot be generated to verify a variant"
                               : "has no valid launch on generated data that fits in GPU memory, so a "
                                 "variant could not be verified");
    }
    Observation observed = job_.observed;
    verifier.apply_anchors(observed);
    observed.drop_false_allocation_facts(job_.request.arguments.data(), job_.request.memory.find);
    const uint64_t max_stack_bytes =
        std::max(stack_limit_.get_limit(), gpu::get_resources(job_.request.function).stack_bytes);
    SearchResult result = search_variants(context_, {job_.kernel, verifier, observed, !not_rewritten,
                                                     has_test_data, map.has_write_conflict, max_stack_bytes});
    if (not_rewritten) {
      result.size.reason = format_text("was not rewritten, as it {}", not_rewritten->what());
      result.size.skip_reason = not_rewritten->get_reason();
    }
    return result;
  }

  /// The probe and the reverse-order variant also run the tests' sizes.
  static Preconditions get_any_size_preconditions(const Observation& launch) {
    Preconditions preconditions{
        .block = launch.block, .shared_bytes = launch.shared_bytes, .buffers = launch.buffers};
    for (unsigned axis = 0; axis < kAxisCount; ++axis)
      preconditions.max_grid[axis] = std::min(kMaxGrid[axis], kMaxAxisThreads / launch.block[axis]);
    for (BufferRule& rule : preconditions.buffers) rule.alignment = 1;
    return preconditions;
  }

  /// The result is the reverse-order variant.
  std::future<helper::MachineCode> start_rounding_guard(const Preconditions& preconditions) const {
    CUcontext context = nullptr;
    gpu::check(gpu::get_driver().cuCtxGetCurrent(&context), "find the context");
    return std::async(std::launch::async, [this, context, preconditions] {
      gpu::check(gpu::get_driver().cuCtxSetCurrent(context), "enter the context");
      job_.kernel.make_contraction_explicit(gpu::compile_with_driver, job_.budget.get_deadline());
      return job_.kernel.compile(preconditions, {.unroll = 0}, CompileMode::reverse_order,
                                 job_.budget.get_deadline());
    });
  }

  Launchable load_variant(const helper::MachineCode& code) {
    const gpu::Module& module = modules_.emplace_back(gpu::load_module(code.cubin.data()));
    return replay_.launcher.wrap_uncoarsened(gpu::find_function(module, variant_abi::kEntryName),
                                             code.shared_bytes);
  }

  /// Times the original, and records its output.
  void measure_original() {
    const Launchable original = replay_.launcher.get_original();
    double time_us = replay_.measure({original}, kMinKernelUs * 1000)[0];
    if (time_us < 10'000) time_us = compute_median(replay_.measure(std::vector(5, original), time_us));
    context_.original_us = time_us;
    if (time_us < kMinKernelUs && !job_.only_checks) throw explain_no_gain(time_us);
    job_.budget.require(time_us * kMinLaunchCount);
    stream_.set_timeout(std::chrono::milliseconds(20'000 + static_cast<int64_t>(time_us * 2)));
    replay_.record_reference();
    if (replay_.compare_with_reference(original) != gpu::Difference::none)
      throw Skip(SkipReason::data_race, "races: its output changes from one run to the next");
  }

  const TuningJob& job_;
  gpu::WorkStream& stream_;
  StackLimitGuard stack_limit_;
  std::vector<gpu::Module> modules_;
  Replay replay_;
  SearchContext context_;
};

/// `original_us` is set even if this throws.
SearchResult run_tuner(const TuningJob& job, double& original_us) {
  const auto start = Clock::now();
  const KernelSummary summary = job.declared ? job.kernel.analyze_effects() : job.kernel.summary;
  check_eligibility(job, summary);
  CrashLog crash_log{job.failed_variant_ids, {kSafetyChecksId}};
  gpu::WorkStream stream;
  stream.set_crash_handler(
      [&](const gpu::Crash& crash) { job.on_crash(crash_log.active_variant_ids, crash); });
  LaunchTuner tuner(job, summary, stream, crash_log, start);
  try {
    return tuner.run();
  } catch (const Error&) {
    original_us = tuner.get_original_us();
    stream.synchronize();  // a fault can surface as the error of any call
    throw;
  }
}

}  // namespace

Skip explain_no_gain(double original_us) {
  if (original_us < kMinKernelUs)
    return {SkipReason::too_short,
            "takes no longer than a launch does; fusing it with its neighbours would help"};
  return {SkipReason::no_gain, "is already as fast as any launch that was tried"};
}

SearchResult tune_launch(const TuningJob& job) {
  double original_us = 0;
  const auto make_skipped = [&](SkipReason reason, std::string message) {
    return SearchResult{{.original_us = original_us,
                         .tuned_us = original_us,
                         .reason = std::move(message),
                         .skip_reason = reason}};
  };
  try {
    SearchResult result = run_tuner(job, original_us);
    if (!result.size.tuned_shape && result.size.reason.empty() && !job.only_checks) {
      const Skip skip = explain_no_gain(result.size.original_us);
      result.size.reason = skip.what();
      result.size.skip_reason = skip.get_reason();
    }
    return result;
  } catch (const Skip& skip) {
    return make_skipped(skip.get_reason(), skip.what());
  } catch (const gpu::Crash& crash) {
    return make_skipped(SkipReason::crash,
                        format_text("crashed the GPU while it was being replayed: {}", crash.what()));
  } catch (const Unsupported& error) {
    return make_skipped(SkipReason::fixed_kernel, error.what());
  } catch (const TimeoutError&) {
    return make_skipped(SkipReason::budget, "could not be compiled in the time that is left; raise --budget");
  } catch (const InternalError& error) {
    SearchResult result = make_skipped(SkipReason::error, "could not be tuned");
    result.size.internal_errors = {error.what()};
    return result;
  } catch (const Error& error) {
    return make_skipped(SkipReason::error, format_text("could not be tuned: {}", error.what()));
  }
}

}  // namespace gridfit::tuner
