#pragma once

#include <mutex>

#include "helper_client/remote_kernel.hpp"
#include "tuner/search/hill_climb.hpp"
#include "tuner/search/search_context.hpp"

namespace gridfit::tuner {

struct TierFacts {
  Preconditions preconditions;
  GridStrideLimits stride_limits;
};

/// The name that TuningEntry::faulted stores.
std::string get_variant_id(const VariantConfig& config);

/// Compiles candidates in the helper process, and times them on the GPU.
class GpuCandidateEvaluator final : public CandidateEvaluator {
 public:
  /// `search_time` counts from the context's start. No variant may
  /// need over `max_stack_bytes` of local memory.
  GpuCandidateEvaluator(const SearchContext& context, const helper::RemoteKernel& kernel,
                        const std::map<Tier, TierFacts>& tiers, Seconds search_time,
                        uint64_t max_stack_bytes);

  void build(const std::vector<VariantConfig>& configs,
             const std::function<void(const VariantConfig&)>& on_ready) override;
  bool can_launch(const Candidate& candidate) const override;
  std::vector<double> measure(const std::vector<Candidate>& candidates) override;
  double get_time_fraction() const override;

  /// Also marks the variant as active in the crash log.
  Launchable activate(const Candidate& candidate);
  LaunchGeometry get_geometry(const Candidate& candidate) const {
    return candidate.get_geometry(loaded_.at(candidate.config).code.shared_bytes);
  }
  /// If the compiler refused every variant, its first reason; completes "it ...".
  std::string get_refusal() const { return has_compiled_ ? "" : first_refusal_; }
  /// Empty for the original code.
  const std::string& get_cubin(const VariantConfig& config) const { return loaded_.at(config).code.cubin; }
  /// The least time of each candidate that was measured.
  const std::map<Candidate, double>& get_times() const { return fastest_us_; }
  size_t get_trial_count() const { return trial_count_; }
  const std::vector<std::string>& get_internal_errors() const { return internal_errors_; }

 private:
  struct LoadedCode {
    helper::MachineCode code;
    gpu::Module module{nullptr, nullptr};
    CUfunction function = nullptr;
    uint64_t max_threads = 0;
  };

  bool should_build(const VariantConfig& config) const;
  Deadline get_deadline(const VariantConfig& config) const;
  helper::MachineCode compile(const VariantConfig& config);
  bool load(const VariantConfig& config, helper::MachineCode code);
  void add_internal_error(const VariantConfig& config, const std::exception& error);
  void record_times(std::span<const Candidate> candidates, std::span<const double> times);

  const SearchContext& context_;
  const helper::RemoteKernel& kernel_;
  const std::map<Tier, TierFacts>& tiers_;
  Seconds search_time_;
  uint64_t max_stack_bytes_;
  std::map<VariantConfig, LoadedCode> loaded_;
  std::set<VariantConfig> warmed_up_;

  std::mutex mutex_;  ///< for the next four
  std::set<std::string> known_hashes_;
  std::vector<std::string> internal_errors_;
  std::string first_refusal_;
  bool has_compiled_ = false;

  std::map<Candidate, double> fastest_us_;
  size_t trial_count_ = 0;
  double best_us_;
};

}  // namespace gridfit::tuner
