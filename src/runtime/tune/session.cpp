#include "runtime/tune/session.hpp"

#include <thread>

#include "runtime/state/api_lock.hpp"
#include "runtime/state/declaration.hpp"
#include "runtime/tune/call_profiler.hpp"
#include "runtime/tune/eligibility.hpp"

namespace gridfit::runtime {
namespace {

/// Beyond this many kernels, a new one does not publish the report at once.
constexpr size_t kMaxEagerReportKernels = 32;

/// Null for a captured call, which does not run now.
CUcontext get_running_context(CUstream stream) {
  return get_process().is_capturing(stream) ? nullptr : get_process().get_launch_context(stream);
}

std::optional<report::Size> find_stored_result(const LaunchCall& launch, const KernelInstance& kernel) {
  if (kernel.record->history.complete_entries.empty()) return std::nullopt;
  ArgumentPointers storage;
  const auto arguments = unpack_arguments(launch, kernel.parameters, storage);
  return arguments ? kernel.record->history.find_result(launch, arguments->data()) : std::nullopt;
}

}  // namespace

Session::Session() : tuning_([this] { publish_report(); }) {
  register_exit_handler([this] { handle_exit(); });
}

Session& get_session() {
  static Session instance;
  return instance;
}

void Session::handle_exit() {
  tuning_.cancel();
  const auto lock = acquire_lock();
  publish_report();
}

std::unique_lock<std::recursive_mutex> Session::acquire_lock() {
  std::unique_lock lock(mutex_);
  // The thread that waits for the worker owns the mutex, so this is a signal handler on that thread.
  if (is_worker_running_) tuning_.cancel();
  while (is_worker_running_) std::this_thread::sleep_for(std::chrono::milliseconds(1));
  return lock;
}

void Session::run_on_worker(CUcontext context, const std::function<void()>& work) {
  run_in_context(context, [&] {
    is_worker_running_ = true;
    const std::shared_ptr<void> on_return(nullptr, [this](void*) { is_worker_running_ = false; });
    work();
  });
}

CUresult Session::handle_launch(const LaunchCall& launch, const DriverCall& forward) {
  CUcontext context = nullptr;
  const KernelInstance* kernel = nullptr;
  SizeRecord* size = nullptr;
  try {
    context = get_running_context(launch.stream);
    const auto lock = acquire_lock();
    if (context != nullptr && launch.handle != nullptr && !tuning_.has_crashed())
      kernel = &find_kernel(launch.handle, context);
    if (kernel != nullptr && kernel->record != nullptr) size = &tune_if_needed(launch, *kernel, context, {});
  } catch (const std::exception& error) {
    add_note(format_text("A launch was not profiled: {}.", error.what()));
  }
  if (size == nullptr) {
    const SharedApiLock api_lock;
    return forward();
  }
  const CUresult status = time_call(size->statistics, context, launch.stream, forward);
  log_exceptions([&] {
    const auto lock = acquire_lock();
    if (status != CUDA_SUCCESS) {
      size = &kernel->record->get_size(kernel->get_config(launch), status);
      ++size->statistics.launch_count;
    }
    const bool is_new = size->statistics.launch_count == 1 &&
                        (status != CUDA_SUCCESS || catalog_.get_kernel_count() <= kMaxEagerReportKernels);
    if (is_new || publisher_.is_due()) publish_report();
  });
  return status;
}

CUresult Session::handle_copy(CUstream stream, uint64_t byte_count, const DriverCall& forward) {
  CUcontext context = get_running_context(stream);
  const CUresult status = time_call(copies_, context, stream, forward);
  const auto lock = acquire_lock();
  if (status == CUDA_SUCCESS && context != nullptr) copied_bytes_ += byte_count;
  return status;
}

CUresult Session::time_call(LaunchStatistics& statistics, CUcontext context, CUstream stream,
                            const DriverCall& forward) {
  std::optional<LaunchTimer::Sample> sample;
  log_exceptions([&] {
    const auto lock = acquire_lock();
    const bool can_time = context != nullptr && get_process().capture_count == 0 && !tuning_.has_crashed();
    // Copies differ in size, so all are timed.
    if (can_time && (&statistics == &copies_ || statistics.needs_sample()))
      sample = timers_[context].create_sample(statistics);
  });
  {
    const SharedApiLock api_lock;
    if (sample) gpu::get_driver().cuEventRecord(sample->start.get(), stream);
    if (const CUresult status = forward(); status != CUDA_SUCCESS) return status;
    if (sample) gpu::get_driver().cuEventRecord(sample->stop.get(), stream);
  }
  const auto lock = acquire_lock();
  ++statistics.launch_count;
  if (sample) timers_[context].submit_sample(std::move(*sample));
  return CUDA_SUCCESS;
}

LaunchStatistics* Session::tune_graph_node(const LaunchCall& launch,
                                           const std::function<void()>& launch_predecessors) {
  CUcontext context = get_process().get_launch_context(launch.stream);
  const auto lock = acquire_lock();
  if (context == nullptr || tuning_.has_crashed()) return nullptr;
  const KernelInstance& kernel = find_kernel(launch.handle, context);
  return kernel.record != nullptr ? &tune_if_needed(launch, kernel, context, launch_predecessors).statistics
                                  : nullptr;
}

void Session::count_launches(const std::vector<LaunchStatistics*>& statistics) {
  const auto lock = acquire_lock();
  for (LaunchStatistics* own : statistics) ++own->launch_count;
}

void Session::add_note(const std::string& note) noexcept {
  const auto lock = acquire_lock();
  catalog_.add_note(note);
}

const KernelInstance& Session::find_kernel(CUfunction handle, CUcontext context) {
  return registry_.find(handle, context, [&] {
    const auto start = Clock::now();
    KernelInstance kernel;
    try {
      run_on_worker(context, [&] { kernel = catalog_.add_kernel(handle); });
    } catch (const std::exception& error) {
      catalog_.add_note(format_text("A kernel was not profiled: {}.", error.what()));
    }
    tuning_.get_scheduler().charge_time(Clock::now() - start);
    return kernel;
  });
}

SizeRecord& Session::tune_if_needed(const LaunchCall& launch, const KernelInstance& kernel, CUcontext context,
                                    const std::function<void()>& before_tuning) {
  KernelRecord& record = *kernel.record;
  // The options of `gridfit::launch` matter only if the PTX does not prove enough.
  std::optional<PlanRequest> declared = take_declaration(launch.shape);
  if (record.analysis.summary.freedom >= TransformLevel::rewrite || get_process().settings.only_checks)
    declared.reset();
  SizeRecord& size = record.get_size(kernel.get_config(launch));
  tuning_.get_scheduler().record_launch(size.statistics.launch_count);
  const bool has_result = size.report.tuning_seconds > 0 || size.report.is_stored;
  std::optional<Skip> skip = find_skip_reason(launch, kernel, declared.has_value());
  if (std::optional<report::Size> stored = skip ? std::nullopt : find_stored_result(launch, kernel)) {
    if (!has_result) size = {size.launch, std::move(*stored), size.statistics};
    return size;
  }
  // A graph's kernels can be tuned only at its first launch.
  if (!skip) skip = check_budget(size, context, !before_tuning);
  if (skip) {
    if (!has_result && size.statistics.launch_count == 0) {
      size.report.reason = skip->what();
      size.report.skip_reason = skip->get_reason();
    }
    return size;
  }
  const std::optional<PendingLaunch> pending =
      select_for_tuning(launch, kernel, context, std::move(declared));
  if (!pending) return size;
  if (before_tuning) before_tuning();
  std::set<CUcontext> contexts = get_process().allocations.list_contexts();
  contexts.insert(context);
  for (const auto& [timed_context, timer] : timers_) contexts.insert(timed_context);
  run_on_worker(context, [&] { tuning_.tune(*pending, record, contexts); });
  if (!get_process().settings.only_checks) publish_report();
  return record.get_size(pending->config);
}

std::optional<Skip> Session::check_budget(SizeRecord& size, CUcontext context, bool can_defer) {
  size.is_deferred = false;
  if (!tuning_.has_time())
    return Skip(SkipReason::budget,
                "came after the time for tuning was spent; tune again, or raise --budget");
  const tuner::BudgetScheduler& scheduler = tuning_.get_scheduler();
  if (!can_defer || get_process().settings.only_checks || !scheduler.is_rationing()) return std::nullopt;
  timers_[context].collect_samples();
  if (scheduler.should_tune(size.estimate_gain_us(), catalog_.list_deferred_gains())) return std::nullopt;
  size.is_deferred = size.report.tuning_seconds == 0;
  return Skip(
      SkipReason::budget,
      "was left out to keep the budget for kernels that take more time; tune again, or raise --budget");
}

void Session::release_contexts() {
  const auto lock = acquire_lock();
  publish_report();
  timers_.clear();
}

void Session::publish_report() {
  for (auto& [context, timer] : timers_) {
    if (get_process().capture_count == 0 && !tuning_.has_crashed())
      log_exceptions([&] { timer.collect_samples(); });
  }
  publisher_.publish([this] {
    report::Report report = catalog_.build_report();
    report.copied_bytes = copied_bytes_;
    report.copy_us = copies_.sampled_us;
    allocation_profiler_.add_to_report(report);
    if (!get_process().settings.only_checks) report.calls.push_back(get_call_profiler().get_profile());
    return report;
  });
}

}  // namespace gridfit::runtime
