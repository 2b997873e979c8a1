#include "runtime/tune/tuning_service.hpp"

#include <unistd.h>

#include <algorithm>

#include "report/table.hpp"
#include "runtime/tune/exclusive_gpu.hpp"
#include "support/text.hpp"
#include "tuner/replay/observation.hpp"
#include "tuning_file/format.hpp"

namespace gridfit::runtime {
namespace {

constexpr int kHangExitStatus = 70;

void save_entry(const TuningEntry& entry, const std::map<std::string, std::string>& cubins) try {
  const RuntimeSettings& settings = get_process().settings;
  if (!settings.only_checks)
    helper::send_request(
        settings.helper_socket,
        {{"action", "save_entry"}, {"text", tuning_file::to_text({entry})}, {"cubins", cubins}});
} catch (const std::exception& error) {
  log_message(format_text("the result for {} is not saved: {}", entry.name, error.what()));
}

TuningEntry create_entry(const PendingLaunch& launch, const KernelRecord& kernel) {
  TuningEntry entry{.key = kernel.key,
                    .name = demangle_name(kernel.key.symbol),
                    .gpu = kernel.gpu.name,
                    .parameters = launch.request.arguments.size(),
                    .shape = launch.config.shape,
                    .compiler_revision = variant_abi::kCompilerRevision,
                    .jit_driver = get_jit_driver(kernel.analysis.is_jit_compiled)};
  if (entry.jit_driver.empty() && launch.image) {
    entry.hashed_variables = kernel.analysis.used_variables;
    entry.kernel_hash = launch.image->get_matcher().hash_kernel(entry);
    if (entry.kernel_hash.empty()) entry.hashed_variables.clear();
  }
  for (const ScalarRule& rule : launch.observed.scalars)
    entry.scalars.push_back(rule.field.read(launch.request.arguments.data()));
  return entry;
}

/// Other results depend on the circumstances of this run, and must not replace a stored entry.
bool is_final_result(SkipReason reason) {
  using enum SkipReason;
  return std::ranges::contains(std::array{none, no_gain, too_short, rounding, unverified, data_race}, reason);
}

bool is_full_search(const report::Size& size) {
  using enum SkipReason;
  return size.internal_errors.empty() &&
         std::ranges::contains(std::array{none, no_gain, too_short}, size.skip_reason);
}

}  // namespace

std::optional<PendingLaunch> select_for_tuning(const LaunchCall& launch, const KernelInstance& kernel,
                                               CUcontext context, std::optional<PlanRequest> declared) {
  ArgumentPointers storage{};
  const auto arguments = unpack_arguments(launch, kernel.parameters, storage);
  if (!arguments) return std::nullopt;
  const tuner::MemoryQueries memory{
      [context](uint64_t address) { return get_process().allocations.locate(address, context); },
      get_process().find_allocation, [context] { return get_process().allocations.list_exclusive(context); },
      [&kernel](const std::string& name) { return kernel.loaded.find_variable(name); }};
  tuner::LaunchRequest request{
      kernel.function, launch.shape, launch.shared_bytes, {arguments->begin(), arguments->end()}, {}, memory};
  std::ranges::transform(kernel.parameters, std::back_inserter(request.argument_bytes), &Parameter::bytes);
  const Observation own = tuner::observe_launch(kernel.record->analysis.summary, request);
  const std::optional<Observation> observed =
      kernel.record->retune_policy.select_launch(own, request.arguments.data(), memory.find);
  if (!observed) return std::nullopt;
  return PendingLaunch{kernel.get_config(launch), std::move(request), *observed, std::move(declared),
                       kernel.loaded.image};
}

void TuningService::tune(const PendingLaunch& launch, KernelRecord& kernel,
                         const std::set<CUcontext>& contexts) {
  const auto start = Clock::now();
  TuningEntry entry = create_entry(launch, kernel);
  tuner::SearchResult result = search(launch, kernel, entry, contexts);
  report::Size& size = result.size;
  entry.microseconds = size.original_us;
  entry.reorders_sums = size.reorders_sums;
  entry.variants = std::move(result.variants);
  entry.declared = result.declared;
  // The search takes about a third of what is left, so with less than this the budget may have shortened it.
  const bool had_enough_time = has_time() && scheduler_.get_remaining() > 3 * (Clock::now() - start);
  // The options of a declared launch are not in the kernel's code, so they may have changed by the next run.
  entry.is_complete = had_enough_time && !launch.declared && is_full_search(size);
  if (!has_crashed_ && size.original_us > 0 && is_final_result(size.skip_reason))
    save_entry(entry, result.cubins);
  size.tuning_seconds = Seconds(Clock::now() - start).count();
  scheduler_.record_search(Seconds(size.tuning_seconds));

  if (!get_process().settings.only_checks) {
    log_message(format_text(
        "{} {}: {}", report::make_printable(entry.name), format_launch_config(launch.config.shape),
        size.tuned_shape ? format_text("{:.2f}x, found in {:.1f} s", size.speedup(), size.tuning_seconds)
                         : "stays as it is"));
  }
  kernel.retune_policy.add(std::move(entry), launch.observed);
  SizeRecord* record = &kernel.get_size(launch.config);
  if (record->report.tuning_seconds > 0 && record->launch.shape != launch.config.shape)
    record = &kernel.sizes.emplace_back();
  *record = {launch.config, std::move(size), record->statistics};
}

tuner::SearchResult TuningService::search(const PendingLaunch& launch, const KernelRecord& kernel,
                                          const TuningEntry& entry, const std::set<CUcontext>& contexts) try {
  const RuntimeSettings& settings = get_process().settings;
  const tuner::TuningJob job{entry.name,
                             kernel.analysis,
                             launch.request,
                             launch.observed,
                             launch.declared,
                             kernel.history.failed_variant_ids,
                             settings.reorder_sums,
                             settings.only_checks,
                             {scheduler_.get_remaining(), is_cancelled_},
                             [&](const std::set<std::string>& variant_ids, const gpu::Crash& crash) {
                               handle_crash(entry, variant_ids, crash);
                             }};
  const ExclusiveGpu exclusive_gpu(
      contexts,
      std::min(drain_timeout_, std::chrono::ceil<std::chrono::milliseconds>(scheduler_.get_remaining())));
  return tuner::tune_launch(job);
} catch (const Skip& skip) {
  drain_timeout_ = std::chrono::seconds(1);  // the same work will probably block the next launch too
  return {{.reason = skip.what(), .skip_reason = skip.get_reason()}};
} catch (const std::exception& error) {
  return {{.reason = format_text("could not be tuned: {}", error.what()), .skip_reason = SkipReason::error}};
}

void TuningService::handle_crash(const TuningEntry& entry, const std::set<std::string>& variant_ids,
                                 const gpu::Crash& crash) {
  has_crashed_ = true;
  TuningEntry failed = entry;
  failed.faulted.assign(variant_ids.begin(), variant_ids.end());
  save_entry(failed, {});
  log_message(format_text("gridfit caused the GPU failure that follows, while it was trying {} ({}).{}{}",
                          entry.name, crash.what(),
                          variant_ids.contains(tuner::kSafetyChecksId)
                              ? " It had not changed the launch yet, so the kernel may fail by itself too."
                              : "",
                          get_process().settings.only_checks
                              ? ""
                              : " Earlier results are saved, and that trial will not be made again: run the "
                                "same command once more."));
  if (!crash.is_hang()) return;
  on_hang_();
  _exit(kHangExitStatus);  // every later CUDA call would block
}

}  // namespace gridfit::runtime
