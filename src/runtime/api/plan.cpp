// The planner behind `gridfit::launch`.
#include <bit>
#include <cstring>
#include <gridfit/launch.hpp>

#include "runtime/api/error_boundary.hpp"
#include "runtime/run/variant_table.hpp"
#include "runtime/state/declaration.hpp"
#include "runtime/state/process.hpp"
#include "support/direct_mapped_cache.hpp"

namespace gridfit::runtime {
namespace {

using gpu::check;
using gpu::get_driver;

Extent to_extent(dim3 size) { return {size.x, size.y, size.z}; }

dim3 to_dim3(const Extent& size) {
  return {static_cast<unsigned>(size[0]), static_cast<unsigned>(size[1]), static_cast<unsigned>(size[2])};
}

plan to_plan(const LaunchConfig& launch) {
  return {to_dim3(launch.shape.grid), to_dim3(launch.shape.block), launch.shared_bytes, launch.cooperative};
}

size_t get_shared_bytes(const options& how, dim3 block) {
  const detail::shared_rule& shared = detail::options_access::get_shared_rule(how);
  return shared.call != nullptr ? shared.call(shared.state, block) : 0;
}

PlanRequest make_request(const Resources& resources, const extent& size, const options& how,
                         uint64_t index_bits) {
  const detail::rules& rules = detail::options_access::get_rules(how);
  const bool has_dynamic_shared = detail::options_access::get_shared_rule(how).call != nullptr;
  if (rules.multiple == 0 && (resources.static_shared > 0 || has_dynamic_shared)) {
    fail(
        "the kernel uses shared memory, so its block size matters: state the sizes that it allows with "
        "options::blocks, multiple_of or powers_of_two");
  }
  PlanRequest request{.size = {size.x, size.y, size.z},
                      .resources = resources,
                      .coverage = static_cast<Coverage>(rules.coverage),
                      .cooperative = rules.cooperative != 0,
                      .has_narrow_index = index_bits == 32};
  for (uint32_t i = 0; i < rules.block_count; ++i)
    request.blocks.push_back({rules.blocks[i][0], rules.blocks[i][1], rules.blocks[i][2]});
  request.allows = [multiple = std::max(rules.multiple, 1U),
                    powers = rules.powers_of_two != 0](uint64_t threads) {
    return threads % multiple == 0 && (!powers || std::has_single_bit(threads));
  };
  if (has_dynamic_shared)
    request.shared_bytes = [how](const Extent& block) { return get_shared_bytes(how, to_dim3(block)); };
  return request;
}

/// A kernel on the GPU that a stream belongs to, with the SMs that the stream really has.
struct Target {
  CUfunction function = nullptr;
  Gpu gpu;
  Resources resources;
};

Target find_target(const detail::kernel_ref& kernel, CUstream stream) {
  Target target;
  if (const char* message = kernel.resolve(kernel.address, &target.function))
    fail("cannot find the kernel: {}", message);
  target.gpu = gpu::get_current_gpu();
  target.resources = gpu::get_resources(target.function);
  CUgreenCtx green = nullptr;
  if (get_process().has_green_contexts && get_driver().cuStreamGetGreenCtx(stream, &green) == CUDA_SUCCESS &&
      green != nullptr) {
    CUdevResource share{};
    check(get_driver().cuGreenCtxGetDevResource(green, &share, CU_DEV_RESOURCE_TYPE_SM), "count the SMs");
    target.gpu.sms = share.sm.smCount;
  }
  return target;
}

/// A plan that this thread has made before.
struct CachedPlan {
  struct Key {
    const void* kernel;
    CUcontext context;
    CUstream stream;  ///< only where streams can differ in their SMs
    uint64_t generation;
    std::array<uint64_t, 3> size;
    bool operator==(const Key&) const = default;
  } key;
  detail::rules rules;
  plan result;
};

CachedPlan::Key make_cache_key(const detail::kernel_ref& kernel, const extent& size, CUstream stream) {
  Process& state = get_process();
  state.detect_context_reset();
  CUcontext context = nullptr;
  get_driver().cuCtxGetCurrent(&context);
  return {kernel.address,
          context,
          state.has_green_contexts ? stream : nullptr,
          state.generation,
          {size.x, size.y, size.z}};
}

/// What only the kernel and the context decide, for programs whose sizes keep changing.
const Target& get_cached_target(const detail::kernel_ref& kernel, CUstream stream) {
  const auto key = [&] { return make_cache_key(kernel, 0, stream); };
  auto& [own_key, target] = DirectMappedCache<std::pair<CachedPlan::Key, Target>, 4>::get_entry(
      reinterpret_cast<uint64_t>(kernel.address));
  if (own_key != key()) {
    target = find_target(kernel, stream);
    own_key = key();  // finding the kernel may have made the context
  }
  return target;
}

plan make_plan(const detail::kernel_ref& kernel, const extent& size, const options& how, CUstream stream,
               bool launches) {
  const Target& target = get_cached_target(kernel, stream);
  const PlanRequest request = make_request(target.resources, size, how, kernel.index_bits);
  LaunchConfig launch = plan_launch(target.gpu, request).launch;
  if (!get_process().settings.is_profiling()) {
    launch = find_declared(target.function, stream, target.gpu, request, launch).value_or(launch);
  } else if (launches) {
    declare_launch(launch.shape, request);
  }
  gpu::allow_shared_memory(target.function, launch.shared_bytes);
  return to_plan(launch);
}

}  // namespace

}  // namespace gridfit::runtime

namespace gridfit::detail {

using namespace runtime;

const char* gridfit_plan_v1(const kernel_ref* kernel, const extent* size, const options* how,
                            cudaStream_t stream, bool launches, plan* result) {
  if (size->x == 0 || size->y == 0 || size->z == 0) return nullptr;
  return translate_exceptions([&] {
    CachedPlan& slot = DirectMappedCache<CachedPlan, 5>::get_entry(
        reinterpret_cast<uint64_t>(kernel->address) + size->x + (size->y << 20));
    const rules& given = options_access::get_rules(*how);
    const bool is_known = slot.key == make_cache_key(*kernel, *size, stream) &&
                          std::memcmp(&slot.rules, &given, sizeof slot.rules) == 0 &&
                          slot.result.shared_bytes == get_shared_bytes(*how, slot.result.block);
    if (!is_known || get_process().settings.is_profiling()) {
      const plan made = make_plan(*kernel, *size, *how, stream, launches);
      slot = {make_cache_key(*kernel, *size, stream), given, made};
    }
    *result = slot.result;
  });
}

const char* gridfit_plan_offline_v1(const gpu_name* gpu, const kernel_resources* kernel, const extent* size,
                                    const options* how, plan* result) {
  return translate_exceptions([&] {
    const Gpu found = find_gpu(gpu->name != nullptr ? gpu->name : "", gpu->sms);
    if (found.sms == 0) fail("GPUs of {} differ in their number of SMs: give gpu_name::sms", found.name);
    const Resources resources{.registers = kernel->registers,
                              .static_shared = kernel->static_shared_bytes,
                              .launch_bound = kernel->max_threads};
    if (size->x != 0 && size->y != 0 && size->z != 0)
      *result = to_plan(plan_launch(found, make_request(resources, *size, *how, 64)).launch);
  });
}

const char* gridfit_prepare_v1(const kernel_ref* kernel, const plan* launch, cudaStream_t stream) {
  return translate_exceptions([&] {
    const Target& target = get_cached_target(*kernel, stream);
    const LaunchConfig config{
        {to_extent(launch->grid), to_extent(launch->block)}, launch->shared_bytes, {}, launch->cooperative};
    const std::vector<std::string> problems = find_launch_errors(target.gpu, target.resources, config);
    if (!problems.empty()) fail("{}", join(problems, " "));
    gpu::allow_shared_memory(target.function, launch->shared_bytes);
  });
}

}  // namespace gridfit::detail
