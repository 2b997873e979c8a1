#include "runtime/tune/kernel_catalog.hpp"

#include <algorithm>

#include "advice/assess.hpp"
#include "report/table.hpp"
#include "runtime/state/process.hpp"
#include "support/text.hpp"
#include "tuner/tune_launch.hpp"

namespace gridfit::runtime {
namespace {

constexpr size_t kMaxSizeCount = 32;

bool is_selected(const std::string& symbol) {
  const std::vector<std::string>& filters = get_process().settings.kernels;
  return filters.empty() || std::ranges::any_of(filters, [&](const std::string& filter) {
           return filter == symbol || demangle_name(symbol).contains(filter);
         });
}

helper::RemoteKernel analyze_kernel(const LoadedKernel& loaded, CUfunction function, const Gpu& device) {
  helper::RemoteKernel kernel;
  kernel.summary.reason = "was loaded in a way that hides its PTX, or with options that change its code";
  if (!loaded.image) return kernel;
  show_progress("reading " + report::make_printable(demangle_name(loaded.symbol)));
  try {
    const auto virtual_architecture =
        static_cast<unsigned>(gpu::get_attribute(function, CU_FUNC_ATTRIBUTE_PTX_VERSION));
    kernel = {get_process().settings.helper_socket,
              {loaded.image->get_matcher().get_image_hash(), loaded.image->get_files(), loaded.symbol,
               virtual_architecture, device.architecture, is_jit_forced()}};
  } catch (const std::exception& error) {
    kernel.summary.reason = format_text("could not be read: {}", error.what());
  }
  end_progress();
  return kernel;
}

/// The driver decides what is legal, whatever the assessment says.
std::optional<report::Assessment> assess_size(const advice::KernelInfo& kernel, const Gpu& device,
                                              const SizeRecord& size) {
  report::Assessment assessment = advice::assess_launch(kernel, device, {size.launch});
  if (size.status == CUDA_SUCCESS && !assessment.problems.empty()) return std::nullopt;
  if (size.status != CUDA_SUCCESS && assessment.problems.empty())
    return report::Assessment{{format_text("The driver refused it, perhaps for an earlier fault ({}).",
                                           gpu::DriverError(size.status, "launch").what())}};
  if (size.report.skip_reason == SkipReason::data_race) {
    if (!std::ranges::contains(assessment.findings, "race", &report::Finding::kind))
      assessment.findings.push_back(
          {.kind = "race", .message = report::sentence(size.report.reason), .is_error = true});
    assessment.verdict.clear();
  }
  return assessment;
}

report::Size describe_size(const SizeRecord& record) {
  report::Size size = record.report;
  size.shape = record.launch.shape;
  size.shared_bytes = record.launch.shared_bytes;
  if (record.status != CUDA_SUCCESS) {
    size.reason = "is launched illegally";
    size.skip_reason = SkipReason::illegal_launch;
  }
  if (size.original_us == 0) size.original_us = size.tuned_us = record.statistics.get_mean_us();
  size.launches = std::max<uint64_t>(record.statistics.launch_count, 1);
  size.total_us = size.original_us * static_cast<double>(size.launches);
  return size;
}

}  // namespace

double SizeRecord::estimate_gain_us() const {
  return static_cast<double>(statistics.launch_count) *
         std::max(statistics.get_mean_us() - tuner::kMinKernelUs, 0.0);
}

SizeRecord& KernelRecord::get_size(const LaunchConfig& launch, CUresult status) {
  const bool has_failed = status != CUDA_SUCCESS;
  SizeRecord* nearest = nullptr;
  double min_distance = 0;
  for (SizeRecord& size : sizes) {
    if ((size.status != CUDA_SUCCESS) != has_failed) continue;
    const bool is_same = size.launch.shape == launch.shape && size.launch.shared_bytes == launch.shared_bytes;
    if (is_same) return size;
    const double distance = has_failed ? 0 : get_distance(size.launch.shape, launch.shape);
    if (nearest == nullptr || distance < min_distance) {
      nearest = &size;
      min_distance = distance;
    }
  }
  const bool is_near = !has_failed && min_distance <= kMaxNearDistance;
  if (nearest != nullptr && (is_near || sizes.size() >= (has_failed ? 2 : 1) * kMaxSizeCount))
    return *nearest;
  return sizes.emplace_back(SizeRecord{.launch = launch, .status = status});
}

LaunchConfig KernelInstance::get_config(const LaunchCall& launch) const {
  const uint64_t shared_limit = launch.shared_bytes > 0 ? gpu::get_dynamic_shared_limit(function) : 0;
  return {launch.shape, launch.shared_bytes, shared_limit, launch.pass_through_reason == kCooperative,
          launch.cluster};
}

KernelInstance KernelCatalog::add_kernel(CUfunction handle) {
  const LoadedKernel loaded = get_process().modules.identify(handle);
  CUfunction function = loaded.load_function();
  const Gpu device = gpu::get_current_gpu();
  const Resources resources = gpu::get_resources(function);
  const TuningKey key = loaded.get_key(device);
  if (!kernels_.contains(key)) {
    kernels_[key] = {key,
                     device,
                     resources,
                     is_selected(key.symbol),
                     analyze_kernel(loaded, function, device),
                     earlier_results_.find(loaded, device)};
  }
  KernelRecord& record = kernels_[key];
  return {loaded, function, loaded.get_parameters(record.analysis.summary.parameter_count),
          resources.required_cluster != Extent{}, &record};
}

std::vector<double> KernelCatalog::list_deferred_gains() const {
  std::vector<double> gains;
  for (const auto& [key, record] : kernels_) {
    for (const SizeRecord& size : record.sizes) {
      if (size.is_deferred) gains.push_back(size.estimate_gain_us());
    }
  }
  return gains;
}

void KernelCatalog::add_note(const std::string& note) {
  if (!std::ranges::contains(notes_, note)) notes_.push_back(note);
}

report::Report KernelCatalog::build_report() {
  report::Report report;
  for (auto& [key, record] : kernels_) {
    const advice::KernelInfo info{key.symbol, record.resources, record.analysis.summary,
                                  record.analysis.profile};
    report::Kernel kernel = advice::describe(info, record.gpu);
    for (SizeRecord& size : record.sizes) {
      if (size.statistics.launch_count == 0 && size.report.tuning_seconds == 0) continue;
      try {
        if (!std::exchange(size.is_assessed, true))
          size.report.assessment = assess_size(info, record.gpu, size);
      } catch (const std::exception& error) {
        add_note(format_text("Launches on {} were not assessed: {}.", record.gpu.name, error.what()));
      }
      kernel.sizes.push_back(describe_size(size));
    }
    if (!kernel.sizes.empty()) report.kernels.push_back(std::move(kernel));
  }
  report.notes = notes_;
  return report;
}

}  // namespace gridfit::runtime
