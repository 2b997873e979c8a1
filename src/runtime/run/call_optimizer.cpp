#include "runtime/run/call_optimizer.hpp"

#include <algorithm>

#include "calls/block_cache.hpp"
#include "calls/call_depth.hpp"
#include "calls/launch_batcher.hpp"
#include "runtime/run/context_stagers.hpp"
#include "runtime/run/stored_variants.hpp"
#include "runtime/state/kernel_registry.hpp"
#include "support/core_limit.hpp"

namespace gridfit::runtime {
namespace {

std::shared_ptr<const calls::KernelLayout> query_layout(CUfunction handle) noexcept try {
  auto layout = std::make_shared<calls::KernelLayout>(get_process().modules.identify(handle).load_function());
  // The driver would reject a grid that is not a multiple of the cluster.
  if (gpu::get_resources(layout->function).required_cluster != Extent{}) return nullptr;
  for (Parameter parameter;;) {
    const CUresult status = gpu::get_driver().cuFuncGetParamInfo(
        layout->function, layout->parameter_bytes.size(), &parameter.offset, &parameter.bytes);
    if (status == CUDA_ERROR_INVALID_VALUE) return layout;  // past the last one
    gpu::check(status, "query a kernel");
    layout->parameter_bytes.push_back(parameter.bytes);
  }
} catch (const std::exception& error) {
  log_trace(error.what());
  return nullptr;
}

std::shared_ptr<const calls::KernelLayout> find_layout(CUfunction handle, CUcontext context) {
  static KernelRegistry<std::shared_ptr<const calls::KernelLayout>> registry;
  return registry.find(handle, context, [&] { return query_layout(handle); });
}

class CallOptimizer : public CallHandler {
 public:
  explicit CallOptimizer(std::vector<CallPolicy> policies) : policies_(std::move(policies)) {
    if (get_core_limit() < 2) restrict_calls(Restriction::no_batching, "the process has one core");
  }

  CUresult handle_call(CallClass call_class, const DriverCall& forward) override {
    if (keeps_) cache_.begin_call(releases_kept_blocks(call_class));
    return uses_batcher_ && ends_launch_run(call_class)
               ? batcher_.run_call(clears_graphs(call_class), forward)
               : forward();
  }

  CUresult handle_launch(const LaunchCall& launch, const DriverCall& forward) override {
    if (!uses_batcher_) return forward();
    CUcontext context = batches_ ? find_batching_context(launch) : nullptr;
    const CallPolicy& policy = find_policy(context);
    if (!policy.batches_launches()) return batcher_.run_call(false, forward);
    if (!has_exit_handler_ && !has_exit_handler_.exchange(true))
      register_exit_handler([this] { submit_at_exit(); });
    return batcher_.launch(
        {context, launch.stream, launch.handle, launch.shape, launch.shared_bytes, launch.arguments},
        std::chrono::microseconds(policy.max_launch_delay_us), forward);
  }

  CUresult handle_copy(const CopyCall& copy, const DriverCall& forward) override {
    if (copy.byte_count < kMinStagedCopyBytes) return forward();
    const CallPolicy& policy = find_policy(gpu::get_current_context());
    return policy.stages_copies() && stagers_.stage_copy(copy, policy) ? CUDA_SUCCESS : forward();
  }

  CUresult handle_allocation(CUdeviceptr* address, size_t byte_count, const DriverCall& forward) override {
    const CUresult status = keeps_ ? cache_.allocate(address, byte_count, forward) : forward();
    if (status == CUDA_SUCCESS && byte_count >= kMinStagedCopyBytes)
      stagers_.prepare_context(byte_count, find_policy(gpu::get_current_context()));
    return status;
  }

  CUresult handle_free(CUdeviceptr address, const DriverCall& forward) override {
    if (!keeps_) return forward();
    CUcontext context = get_process().is_ordinary() ? gpu::get_current_context() : nullptr;
    return cache_.free(address, find_policy(context).max_kept_bytes, forward);
  }

  void forget_block(CUdeviceptr address) override { cache_.forget_block(address); }
  void forget_context() override { cache_.forget_context(); }

  void restrict_calls(Restriction restriction, std::string_view cause) final {
    bool is_new = false;
    if (restriction != Restriction::no_keeping) {
      batcher_.stop();
      is_new = batches_.exchange(false);
    }
    if (restriction != Restriction::no_batching) {
      cache_.stop();
      is_new = keeps_.exchange(false) || is_new;
    }
    if (is_new) log_trace(describe_restriction(restriction, cause));
  }

 private:
  /// Empty for a null context, or a GPU that the program was not tuned on.
  const CallPolicy& find_policy(CUcontext context) noexcept {
    static const CallPolicy kEmpty;
    thread_local std::pair<CUcontext, uint64_t> cached_context{};
    thread_local const CallPolicy* cached_policy = nullptr;
    if (context == nullptr) return kEmpty;
    const std::pair current(context, get_process().destroyed_context_count.load());
    if (std::exchange(cached_context, current) == current) return *cached_policy;
    cached_policy = &kEmpty;
    log_exceptions([&] {
      const auto found = std::ranges::find(policies_, gpu::get_current_gpu().name, &CallPolicy::gpu);
      if (found != policies_.end()) cached_policy = &*found;
    });
    return *cached_policy;
  }

  void submit_at_exit() {
    const calls::CallDepth depth;
    // Otherwise a signal handler has interrupted a call, which may hold the batcher's lock.
    if (calls::CallDepth::get() == 1) batcher_.stop();
  }

  const std::vector<CallPolicy> policies_;
  /// Stays set after a restriction, so that a deferred error is still reported.
  const bool uses_batcher_ = std::ranges::any_of(policies_, &CallPolicy::batches_launches);
  std::atomic<bool> batches_ = uses_batcher_;
  std::atomic<bool> keeps_ = std::ranges::any_of(policies_, &CallPolicy::keeps_allocations);
  std::atomic<bool> has_exit_handler_ = false;
  calls::LaunchBatcher batcher_{find_layout};
  calls::BlockCache cache_;
  ContextStagers stagers_;
};

}  // namespace

CallHandler* create_call_optimizer() {
  std::vector<CallPolicy> policies = get_stored_variants().get_call_policies();
  std::erase_if(policies, [](const CallPolicy& policy) { return policy.program != get_program_name(); });
  return policies.empty() ? nullptr : new CallOptimizer(std::move(policies));
}

}  // namespace gridfit::runtime
