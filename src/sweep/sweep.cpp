#include "sweep/sweep.hpp"

#include <algorithm>
#include <future>
#include <mutex>

#include "report/table.hpp"
#include "support/hash.hpp"
#include "support/log.hpp"
#include "support/parallel.hpp"
#include "sweep/search/result_cache.hpp"
#include "sweep/worker/client.hpp"
#include "sweep/worker/kernel_runner.hpp"
#include "toolkit/cubin.hpp"
#include "toolkit/ptxas.hpp"
#include "toolkit/tools.hpp"

namespace gridfit::sweep {
namespace {

constexpr size_t kFinalistCount = 5;
constexpr size_t kIsolationRounds = 10;
constexpr size_t kMaxBaselineAttempts = 16;
constexpr double kNoBestUs = 1e12;
/// The timeout of a trial, as a multiple of the baseline's time.
constexpr double kTimeoutFactor = 100;
constexpr double kMinTimeoutMs = 3'000, kMaxTimeoutMs = 120'000;

struct CompiledCandidate {
  Trial trial;
  std::optional<Outcome> failure{};
};

class SweepDriver {
 public:
  SweepDriver(const Specification& specification, const Space& space, const Budget& budget,
              const std::vector<std::string>& command)
      : specification_(specification),
        space_(space),
        budget_(budget),
        command_(command),
        code_(read_file(specification.file)),
        launches_(specification, space) {}

  Result run() {
    // Reports invalid expressions and data files before the GPU is opened.
    std::ignore = launches_[0];
    for (const Argument& argument : specification_.arguments)
      argument.validate(specification_.make_argument_scope());
    gpu_ = gpu_worker_.emplace(command_).send_request({{"do", "describe"}});
    find_baseline();
    if (!baseline_) return result_;
    result_cache_.emplace(get_cache_directory(), compute_fingerprint());
    search_space(space_, budget_, get_core_count(), result_.outcomes,
                 [this](const std::vector<size_t>& indices) { evaluate_batch(indices); });
    while (!select_finalist()) {
    }
    end_progress();
    if (reused_count_ > 0)
      result_.notes.push_back(
          format_text("Known from an earlier sweep or an identical binary: {}.", reused_count_));
    return result_;
  }

 private:
  Binary compile_in_worker(const Source& source) {
    std::unique_lock lock(mutex_);
    std::unique_ptr<Worker> worker = idle_workers_.empty() ? nullptr : std::move(idle_workers_.back());
    if (worker) idle_workers_.pop_back();
    lock.unlock();
    if (!worker) worker = std::make_unique<Worker>(command_);
    const auto release_worker = [&] {
      lock.lock();
      idle_workers_.push_back(std::move(worker));
    };
    try {
      Binary binary =
          worker->send_request({{"do", compiler_}, {"source", source}, {"architecture", gpu_.architecture}});
      release_worker();
      return binary;
    } catch (const ChannelClosed&) {
      throw;
    } catch (const Error&) {
      release_worker();
      throw;
    }
  }

  CompiledCandidate compile_candidate(size_t index) {
    CompiledCandidate compiled{{index}};
    std::string stage = "constraints";
    try {
      const LaunchConfig launch = launches_[index];
      const auto check_legal = [&](const Resources& resources) {
        const std::vector<std::string> problems = find_launch_errors(gpu_, resources, launch);
        if (!problems.empty()) throw Error(problems[0]);
      };
      check_legal({1});
      stage = "compile";
      Binary binary = compile_in_worker(configure_source(specification_, code_, space_, index, launch.shape));
      stage = "constraints";
      check_legal(toolkit::read_kernel_resources(binary.cubin).at(binary.symbol));
      compiled.trial = {index, launch.shape, launch.shared_bytes, std::move(binary)};
    } catch (const std::exception& error) {
      compiled.failure = {stage, error.what()};
    }
    return compiled;
  }

  /// Restarts the GPU worker first if it has exited or lost its context.
  Json send_gpu_request(Json request) {
    if (!gpu_worker_) {
      gpu_worker_.emplace(command_).send_request({{"do", "prepare"}});
      if (baseline_)
        gpu_worker_->send_request({{"do", "baseline"}, {"trial", *baseline_}, {"timeout_ms", kMaxTimeoutMs}});
    }
    request["timeout_ms"] = timeout_ms_;
    try {
      Json reply = gpu_worker_->send_request(request);
      if (reply.contains("is_lost")) gpu_worker_.reset();
      return reply;
    } catch (const ChannelClosed& error) {
      gpu_worker_.reset();
      return Outcome{"runtime", error.what()};
    } catch (const Error& error) {
      return Outcome{"runtime", error.what()};
    }
  }

  void find_baseline() {
    std::vector<size_t> allowed;
    for (size_t index = 0; index < space_.size(); ++index) {
      bool matches_baseline = true;
      for (size_t i = 0; i < space_.get_parameters().size(); ++i) {
        const auto named = specification_.baseline.find(space_.get_parameters()[i].name);
        matches_baseline = matches_baseline && (named == specification_.baseline.end() ||
                                                named->second == space_.get_value(index, i));
      }
      if (matches_baseline) allowed.push_back(index);
    }
    if (allowed.empty()) fail("the baseline is not in the space; name another with --baseline");
    std::future<Json> prepared =
        std::async(std::launch::async, [this] { return gpu_worker_->send_request({{"do", "prepare"}}); });
    std::string first_failure;
    for (size_t i = 0; i < allowed.size(); i += ceil_div(allowed.size(), kMaxBaselineAttempts)) {
      CompiledCandidate compiled;
      for (const char* compiler : {"nvrtc", "nvcc"}) {
        compiler_ = compiler;
        compiled = compile_candidate(allowed[i]);
        if (!compiled.failure || compiled.failure->status != "compile") break;
      }
      if (prepared.valid()) prepared.get();
      const Outcome outcome =
          compiled.failure ? *compiled.failure
                           : send_gpu_request({{"do", "baseline"}, {"trial", compiled.trial}}).get<Outcome>();
      if (first_failure.empty())
        first_failure = format_text("With {}: {}", space_.format_flags(allowed[i]), outcome.reason);
      if (!outcome.is_successful()) continue;
      baseline_ = compiled.trial;
      timeout_ms_ = std::clamp(kTimeoutFactor * outcome.microseconds / 1e3, kMinTimeoutMs, kMaxTimeoutMs);
      if (std::ranges::none_of(specification_.arguments,
                               [](const Argument& argument) { return argument.expected.has_value(); })) {
        result_.notes.push_back(
            format_text("Verified against the baseline {}.", space_.format_flags(allowed[i])));
      }
      return;
    }
    result_.notes.push_back("No baseline runs. " + first_failure);
  }

  /// A hash of every input that affects an outcome, except the trial's own binary and launch.
  std::string compute_fingerprint() const {
    std::string hash_input =
        format_text("1 {} {} {} {} {}", gpu_.name, gpu_.sms, toolkit::run_tool("ptxas", {"--version"}),
                    format_string_list(specification_.compiler_options), compute_binary_key(*baseline_));
    for (const Argument& argument : specification_.arguments) {
      hash_input += format_text("|{} {} {} {} {} {} {}", argument.name, argument.type->name,
                                argument.vector_width, argument.is_compared, argument.is_symbol,
                                argument.relative_tolerance.value_or(-1), argument.absolute_tolerance);
      if (!argument.length.empty())
        hash_input +=
            sweep::evaluate(argument.length, specification_.make_argument_scope(), "the length").to_string();
      for (const Fill& fill : {argument.fill, argument.expected.value_or(Fill{Fill::Kind::expression, ""})}) {
        hash_input +=
            format_text("|{} {}", static_cast<int>(fill.kind),
                        fill.kind == Fill::Kind::file ? hash_content(read_file(fill.text)) : fill.text);
        if (fill.seed) hash_input += format_text(" seed {}", *fill.seed);
      }
    }
    return hash_content(hash_input);
  }

  static std::string compute_binary_key(const Trial& trial) {
    return hash_content(format_text("{} {} {}{}", format_launch_config(trial.shape), trial.shared_bytes,
                                    trial.binary.symbol, trial.binary.cubin));
  }

  /// Empty if the source may include headers, whose changes only compilation detects.
  std::string compute_source_key(size_t index) const {
    const bool includes = code_.contains("include") || !specification_.compiler_options.empty();
    if (includes) return "";
    std::string hash_input =
        format_text("{} {} {} {} {} {}", code_, specification_.kernel, space_.format_flags(index),
                    format_string_list(specification_.size), format_string_list(specification_.block),
                    specification_.shared_bytes);
    for (const auto& divisors : specification_.divisors)
      hash_input += divisors ? "|" + format_string_list(*divisors) : "|";
    // The same expressions give another grid where they are not truncated.
    if (launches_.has_truncated_term(index)) hash_input += "|truncated";
    return hash_content(hash_input);
  }

  void cache_by_source(size_t index, const Outcome& outcome) {
    // Compile failures are not cached, because they can be transient, such as running out of memory.
    if (const std::string key = compute_source_key(index); !key.empty() && outcome.status != "compile")
      result_cache_->add(key, outcome);
  }

  void record_outcome(size_t index, const Outcome& outcome) {
    result_.outcomes[index] = outcome;
    if (outcome.is_successful() && outcome.is_verified) best_us_ = std::min(best_us_, outcome.microseconds);
    constexpr size_t kWidth = 24;
    const size_t done = result_.outcomes.size(), total = std::min(space_.size(), budget_.evaluations);
    show_progress(format_text("[{:<{}}] {} of {}, best {}", std::string(kWidth * done / total, '#'), kWidth,
                              done, total, best_us_ < kNoBestUs ? report::format_time(best_us_) : "none"));
  }

  Outcome measure_trial(const Trial& trial, double best_us) {
    Outcome outcome = send_gpu_request({{"do", "measure"}, {"trial", trial}, {"best_us", best_us}});
    result_cache_->add(compute_binary_key(trial), outcome);
    if (outcome.is_verified) verified_candidates_[trial.number] = {trial};
    return outcome;
  }

  void evaluate_batch(std::vector<size_t> indices) {
    reused_count_ += std::erase_if(indices, [&](size_t index) {
      const Outcome* cached = result_cache_->find(compute_source_key(index));
      if (cached != nullptr) record_outcome(index, *cached);
      return cached != nullptr;
    });
    std::vector<std::unique_ptr<CompiledCandidate>> compiled(indices.size());
    const auto compile_one = [&](size_t i) {
      if (!budget_.is_out_of_time())
        compiled[i] = std::make_unique<CompiledCandidate>(compile_candidate(indices[i]));
    };
    parallel_for(indices.size(), compile_one, [&](size_t i) {
      const std::unique_ptr<CompiledCandidate> candidate = std::move(compiled[i]);
      if (!candidate || budget_.is_out_of_time()) return;
      const Outcome* cached =
          candidate->failure ? nullptr : result_cache_->find(compute_binary_key(candidate->trial));
      reused_count_ += cached != nullptr ? 1 : 0;
      const Outcome outcome = candidate->failure
                                  ? *candidate->failure
                                  : (cached != nullptr ? *cached : measure_trial(candidate->trial, best_us_));
      record_outcome(indices[i], outcome);
      cache_by_source(indices[i], outcome);
    });
  }

  /// After an interleaved measurement fails, identifies the responsible finalist by measuring each one alone.
  void reject_failing_finalist(const std::vector<Trial>& trials, const Outcome& failure) {
    for (size_t i = 0; i < kIsolationRounds * trials.size(); ++i) {
      const Trial& trial = trials[i % trials.size()];
      const Json reply = send_gpu_request({{"do", "race"}, {"trials", std::vector{trial}}});
      if (reply.is_array()) continue;
      result_cache_->add(compute_binary_key(trial), reply);
      return cache_by_source(trial.number, result_.outcomes[trial.number] = reply);
    }
    // The failure did not reproduce, so reject all finalists.
    for (const Trial& trial : trials)
      result_.outcomes[trial.number] = {failure.status,
                                        "this or another finalist fails intermittently: " + failure.reason};
  }

  /// Verifies the fastest configurations again and times them interleaved. Returns false if one was rejected,
  /// in which case the caller must retry.
  bool select_finalist() {
    std::vector<size_t> finalists = rank_by_cost(result_.outcomes);
    if (finalists.empty()) return true;
    finalists.resize(std::min(finalists.size(), kFinalistCount));
    std::vector<CompiledCandidate> compiled(finalists.size());
    parallel_for(finalists.size(), [&](size_t i) {
      compiled[i] = verified_candidates_.contains(finalists[i]) ? verified_candidates_.at(finalists[i])
                                                                : compile_candidate(finalists[i]);
    });
    std::vector<Trial> trials;
    for (const CompiledCandidate& candidate : compiled) {
      const Outcome& outcome = result_.outcomes[candidate.trial.number] =
          candidate.failure ? *candidate.failure : measure_trial(candidate.trial, kNoBestUs);
      outcome.is_successful() ? trials.push_back(candidate.trial)
                              : cache_by_source(candidate.trial.number, outcome);
    }
    if (trials.size() < finalists.size()) return false;
    const Json estimates = send_gpu_request({{"do", "race"}, {"trials", trials}});
    if (!estimates.is_array()) {
      reject_failing_finalist(trials, estimates);
      return false;
    }
    for (size_t i = 0; i < finalists.size(); ++i)
      result_.outcomes[finalists[i]].microseconds = estimates[i].at("us");
    result_.best =
        std::ranges::min(finalists, {}, [&](size_t index) { return result_.outcomes[index].get_cost(); });
    for (const Json& candidate : estimates) {
      result_.uncertainty_us =
          std::max(result_.uncertainty_us,
                   candidate.at("spread").get<double>() * result_.outcomes[*result_.best].microseconds);
    }
    return true;
  }

  const Specification& specification_;
  const Space& space_;
  const Budget& budget_;
  const std::vector<std::string>& command_;
  std::string code_;
  LaunchCalculator launches_;
  Gpu gpu_;
  std::string compiler_;
  std::mutex mutex_;
  std::vector<std::unique_ptr<Worker>> idle_workers_;
  std::optional<Worker> gpu_worker_;
  std::optional<Trial> baseline_;
  std::optional<ResultCache> result_cache_;
  std::map<size_t, CompiledCandidate> verified_candidates_;
  double best_us_ = kNoBestUs;
  double timeout_ms_ = kMaxTimeoutMs;
  size_t reused_count_ = 0;
  Result result_;
};

}  // namespace

Result run_sweep(const Specification& specification, const Space& space, const Budget& budget,
                 const std::vector<std::string>& worker) {
  return SweepDriver(specification, space, budget, worker).run();
}

}  // namespace gridfit::sweep
