#include "tuner/search/candidate_evaluator.hpp"

#include <algorithm>
#include <cmath>
#include <ranges>

#include "support/hash.hpp"
#include "support/log.hpp"
#include "support/parallel.hpp"
#include "variant/abi.hpp"

namespace gridfit::tuner {
namespace {

/// Above this, a first launch's cost is negligible, and the deadline is checked before each launch.
constexpr double kLongKernelUs = 2000;
/// The wider tiers come last, and may use this multiple of the search time.
constexpr double kMaxOverrun = 1.2;

/// Equal code is the same variant only if it has the same tier and grid.
std::string get_deduplication_key(const VariantConfig& config, const std::string& hash) {
  return format_text("{} {} {}", std::to_underlying(config.tier), config.stride_blocks, hash);
}

}  // namespace

std::string get_variant_id(const VariantConfig& config) {
  const std::string description = describe({config});
  return format_text("{}tier {}", description.substr(0, description.rfind("block")),
                     std::to_underlying(config.tier));
}

GpuCandidateEvaluator::GpuCandidateEvaluator(const SearchContext& context, const helper::RemoteKernel& kernel,
                                             const std::map<Tier, TierFacts>& tiers, Seconds search_time,
                                             uint64_t max_stack_bytes)
    : context_(context),
      kernel_(kernel),
      tiers_(tiers),
      search_time_(search_time),
      max_stack_bytes_(max_stack_bytes),
      best_us_(context.original_us) {}

double GpuCandidateEvaluator::get_time_fraction() const {
  return context_.budget.allows(0) ? (Clock::now() - context_.start) / search_time_ : HUGE_VAL;
}

Deadline GpuCandidateEvaluator::get_deadline(const VariantConfig& config) const {
  return std::min(
      add_seconds(context_.start, search_time_ * (config.tier == Tier::exact ? 0.8 : kMaxOverrun)),
      context_.budget.get_deadline());
}

bool GpuCandidateEvaluator::should_build(const VariantConfig& config) const {
  if (context_.crash_log.failed_variant_ids.contains(get_variant_id(config)) ||
      Clock::now() >= get_deadline(config))
    return false;
  const auto& [preconditions, stride_limits] = tiers_.at(config.tier);
  const uint64_t block_count = std::max(config.stride_blocks, preconditions.max_grid[0]);
  return config.stride_blocks == 0 || block_count * preconditions.block[0] <= stride_limits.max_threads;
}

void GpuCandidateEvaluator::add_internal_error(const VariantConfig& config, const std::exception& error) {
  const std::scoped_lock lock(mutex_);
  log_trace(internal_errors_.emplace_back(format_text("{}: {}", get_variant_id(config), error.what())));
}

/// Empty if the variant is a duplicate, is too large, is late, or does not compile.
helper::MachineCode GpuCandidateEvaluator::compile(const VariantConfig& config) {
  try {
    return kernel_.compile(tiers_.at(config.tier).preconditions, config, CompileMode::optimized,
                           get_deadline(config), [&](const std::string& hash) {
                             const std::scoped_lock lock(mutex_);
                             has_compiled_ = true;
                             return known_hashes_.insert(get_deduplication_key(config, hash)).second;
                           });
  } catch (const InternalError& error) {
    add_internal_error(config, error);
  } catch (const Error& error) {
    log_trace(format_text("{}: {}", get_variant_id(config), error.what()));
    const std::scoped_lock lock(mutex_);
    if (first_refusal_.empty() && dynamic_cast<const Unsupported*>(&error) != nullptr)
      first_refusal_ = error.what();
  }
  return {};
}

bool GpuCandidateEvaluator::load(const VariantConfig& config, helper::MachineCode code) {
  if (code.shared_bytes > context_.replay.stream.get_device().shared_opt_in) return false;
  LoadedCode loaded{.code = std::move(code), .function = context_.replay.request.function};
  if (config.is_rewritten) {
    if (const std::scoped_lock lock(mutex_);
        loaded.code.cubin.empty() ||
        !known_hashes_.insert(get_deduplication_key(config, hash_content(loaded.code.cubin))).second)
      return false;
    try {
      loaded.module = gpu::load_module(loaded.code.cubin.data());
      loaded.function = gpu::find_function(loaded.module, variant_abi::kEntryName);
      gpu::allow_shared_memory(loaded.function, loaded.code.shared_bytes);
    } catch (const gpu::DriverError& error) {
      if (error.get_status() != CUDA_ERROR_OUT_OF_MEMORY) add_internal_error(config, error);
      return false;
    }
  }
  const Resources resources = gpu::get_resources(loaded.function);
  if (resources.stack_bytes > max_stack_bytes_) return false;
  loaded.max_threads = resources.launch_bound;
  loaded_.emplace(config, std::move(loaded));
  return true;
}

void GpuCandidateEvaluator::build(const std::vector<VariantConfig>& configs,
                                  const std::function<void(const VariantConfig&)>& on_ready) {
  std::vector<helper::MachineCode> codes(configs.size());
  parallel_for(
      configs.size(),
      [&](size_t i) {
        if (configs[i].is_rewritten && should_build(configs[i])) codes[i] = compile(configs[i]);
      },
      [&](size_t i) {
        if (should_build(configs[i]) && load(configs[i], std::move(codes[i]))) on_ready(configs[i]);
      });
}

bool GpuCandidateEvaluator::can_launch(const Candidate& candidate) const {
  return get_volume(candidate.block) <= loaded_.at(candidate.config).max_threads &&
         candidate.get_geometry().get_shape(context_.replay.request.shape, candidate.config.is_rewritten);
}

Launchable GpuCandidateEvaluator::activate(const Candidate& candidate) {
  context_.crash_log.active_variant_ids.insert(get_variant_id(candidate.config));
  return {candidate.config.is_rewritten ? loaded_.at(candidate.config).function : nullptr,
          get_geometry(candidate)};
}

std::vector<double> GpuCandidateEvaluator::measure(const std::vector<Candidate>& candidates) {
  const bool is_long = context_.original_us >= kLongKernelUs;
  std::vector<double> times;
  for (const auto batch :
       candidates | std::views::chunk(is_long ? 1 : std::max<size_t>(candidates.size(), 1))) {
    if (get_time_fraction() > kMaxOverrun + 0.1) break;
    context_.crash_log.active_variant_ids.clear();
    std::vector<Launchable> launchables;
    const bool warms_up = !is_long && warmed_up_.insert(batch[0].config).second;
    if (warms_up) launchables.push_back(activate(batch[0]));
    for (const Candidate& candidate : batch) launchables.push_back(activate(candidate));
    const std::vector<double> measured = context_.replay.measure(launchables, context_.original_us);
    times.insert(times.end(), measured.begin() + (warms_up ? 1 : 0), measured.end());
  }
  record_times(candidates, times);
  times.resize(candidates.size(), HUGE_VAL);
  return times;
}

void GpuCandidateEvaluator::record_times(std::span<const Candidate> candidates,
                                         std::span<const double> times) {
  for (const auto& [candidate, time_us] : std::views::zip(candidates, times)) {
    double& fastest = fastest_us_.try_emplace(candidate, time_us).first->second;
    fastest = std::min(fastest, time_us);
    best_us_ = std::min(best_us_, time_us);
    ++trial_count_;
    if (is_tracing()) {
      log_trace(format_text("{:.2f} s {:9.2f} us  {}, block {}",
                            Seconds(Clock::now() - context_.start).count(), time_us,
                            get_variant_id(candidate.config), to_string(candidate.block)));
    }
  }
  show_progress(format_text("tuning {:.32}: {} trials, best {:.2f}x", context_.kernel_name, trial_count_,
                            context_.original_us / best_us_));
}

}  // namespace gridfit::tuner
