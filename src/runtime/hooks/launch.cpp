#include "runtime/hooks/hooks.hpp"
#include "runtime/hooks/untyped_hooks.hpp"
#include "runtime/run/variant_table.hpp"
#include "runtime/tune/session.hpp"

namespace gridfit::runtime {
namespace {

template <class Forward>
CUresult submit_launch(const LaunchCall& launch, Forward forward) {
  CallHandler* handler = find_active_call_handler();
  return handler != nullptr ? handler->handle_launch(launch, std::ref(forward)) : forward();
}

/// `launch_substitute` goes through the same driver function as `forward`, so other interposers see it.
template <class Forward, class LaunchSubstitute>
CUresult handle_launch(const LaunchCall& launch, Forward forward, LaunchSubstitute launch_substitute) {
  if (get_process().settings.is_profiling()) {
    log_exceptions(check_linked_functions);
    return get_session().handle_launch(launch, [&] { return submit_launch(launch, forward); });
  }
  Substitute substitute;
  if (!find_substitute(launch, substitute)) return submit_launch(launch, forward);
  CUresult substitute_status = CUDA_SUCCESS;  // stays so if the launch is queued
  const CUresult status = submit_launch(
      {substitute.function, substitute.shape, substitute.shared_bytes, launch.stream, substitute.arguments},
      [&] {
        return substitute_status = launch_substitute(substitute, to_dimensions(substitute.shape.grid),
                                                     to_dimensions(substitute.shape.block));
      });
  return substitute_status == CUDA_SUCCESS ? status : submit_launch(launch, forward);
}

template <class Forward>
CUresult launch_cooperative(const LaunchCall& launch, Forward forward) {
  return handle_launch(launch, forward, [](const auto&...) { return CUDA_ERROR_NOT_SUPPORTED; });
}

/// `stream` is the program's argument, whose meaning depends on the hook.
CUresult launch_kernel(Hook& hook, const LaunchCall& launch, CUstream stream) {
  const auto call = [&](CUfunction function, const Dimensions& grid, const Dimensions& block,
                        uint64_t shared_bytes, void** arguments, void** extra) {
    return call_next(hook, function, grid[0], grid[1], grid[2], block[0], block[1], block[2],
                     static_cast<unsigned>(shared_bytes), stream, arguments, extra);
  };
  return handle_launch(
      launch,
      [&] {
        return call(launch.handle, to_dimensions(launch.shape.grid), to_dimensions(launch.shape.block),
                    launch.shared_bytes, launch.arguments, launch.extra);
      },
      [&](const Substitute& substitute, const Dimensions& grid, const Dimensions& block) {
        return call(substitute.function, grid, block, substitute.shared_bytes, substitute.arguments, nullptr);
      });
}

CUresult launch_with_config(Hook& hook, const CUlaunchConfig* config, CUfunction kernel, void** arguments,
                            void** extra, bool is_per_thread) {
  const auto forward = [&] { return call_next(hook, config, kernel, arguments, extra); };
  if (config == nullptr || (config->numAttrs > 0 && config->attrs == nullptr))
    return submit_launch({}, forward);
  const Shape shape{{config->gridDimX, config->gridDimY, config->gridDimZ},
                    {config->blockDimX, config->blockDimY, config->blockDimZ}};
  LaunchCall launch{kernel,
                    shape,
                    config->sharedMemBytes,
                    is_per_thread ? to_per_thread(config->hStream) : config->hStream,
                    arguments,
                    extra};
  apply_attributes({config->attrs, config->numAttrs}, launch);
  return handle_launch(launch, forward,
                       [&](const Substitute& substitute, const Dimensions& grid, const Dimensions& block) {
                         const CUlaunchConfig replaced{grid[0],
                                                       grid[1],
                                                       grid[2],
                                                       block[0],
                                                       block[1],
                                                       block[2],
                                                       static_cast<unsigned>(substitute.shared_bytes),
                                                       config->hStream,
                                                       nullptr,
                                                       0};
                         return call_next(hook, &replaced, substitute.function, substitute.arguments,
                                          static_cast<void**>(nullptr));
                       });
}

}  // namespace

#define SHAPED_PARAMETERS                                                                                   \
  CUfunction kernel, unsigned grid_x, unsigned grid_y, unsigned grid_z, unsigned x, unsigned y, unsigned z, \
      unsigned shared, CUstream stream, void **arguments
#define SHAPED_ARGUMENTS kernel, grid_x, grid_y, grid_z, x, y, z, shared, stream, arguments
#define SHAPED_LAUNCH(on_stream) kernel, {{grid_x, grid_y, grid_z}, {x, y, z}}, shared, on_stream, arguments

GRIDFIT_HOOK(cuLaunchKernel, kCuda12, (SHAPED_PARAMETERS, void** extra), (SHAPED_ARGUMENTS, extra)) {
  return launch_kernel(hook, {SHAPED_LAUNCH(stream), extra}, stream);
}

GRIDFIT_HOOK(cuLaunchKernel_ptsz, kCuda12, (SHAPED_PARAMETERS, void** extra), (SHAPED_ARGUMENTS, extra)) {
  return launch_kernel(hook, {SHAPED_LAUNCH(to_per_thread(stream)), extra}, stream);
}

GRIDFIT_HOOK(cuLaunchCooperativeKernel, kCuda12, (SHAPED_PARAMETERS), (SHAPED_ARGUMENTS)) {
  return launch_cooperative({SHAPED_LAUNCH(stream), nullptr, kCooperative},
                            [&] { return call_next(hook, SHAPED_ARGUMENTS); });
}

GRIDFIT_HOOK(cuLaunchCooperativeKernel_ptsz, kCuda12, (SHAPED_PARAMETERS), (SHAPED_ARGUMENTS)) {
  return launch_cooperative({SHAPED_LAUNCH(to_per_thread(stream)), nullptr, kCooperative},
                            [&] { return call_next(hook, SHAPED_ARGUMENTS); });
}

GRIDFIT_HOOK(cuLaunchKernelEx, kCuda12,
             (const CUlaunchConfig* config, CUfunction kernel, void** arguments, void** extra),
             (config, kernel, arguments, extra)) {
  return launch_with_config(hook, config, kernel, arguments, extra, false);
}

GRIDFIT_HOOK(cuLaunchKernelEx_ptsz, kCuda12,
             (const CUlaunchConfig* config, CUfunction kernel, void** arguments, void** extra),
             (config, kernel, arguments, extra)) {
  return launch_with_config(hook, config, kernel, arguments, extra, true);
}

}  // namespace gridfit::runtime
