#include "sweep/worker/server.hpp"

#include <unistd.h>

#include "support/channel.hpp"
#include "sweep/worker/kernel_runner.hpp"

namespace gridfit::sweep {
namespace {

CUdevice get_first_device() {
  CUdevice device = 0;
  gpu::check(gpu::get_driver().cuInit(0), "find a GPU");
  gpu::check(gpu::get_driver().cuDeviceGet(&device, 0), "find a GPU");
  return device;
}

Json run_trials(KernelRunner& runner, const Json& request) {
  runner.get_stream().set_timeout(std::chrono::milliseconds(request.at("timeout_ms").get<int64_t>()));
  if (request.at("do") == "baseline") return runner.run_baseline(request.at("trial"));
  if (request.at("do") == "measure") return runner.measure(request.at("trial"), request.at("best_us"));
  Json estimates;
  for (const TimingEstimate& estimate : runner.time_interleaved(request.at("trials")))
    estimates.push_back({{"us", estimate.microseconds}, {"spread", estimate.uncertainty / estimate.speedup}});
  return estimates;
}

/// Exits without destructors, which would wait for a kernel that hangs.
[[noreturn]] void reply_and_exit(const Channel& channel, const gpu::Crash& crash) try {
  Json reply = Outcome{crash.is_hang() ? "timeout" : "runtime", crash.what()};
  reply["is_lost"] = true;
  channel.send(reply);
  _exit(0);
} catch (const ChannelClosed&) {
  _exit(0);
}

}  // namespace

void work(const std::function<Specification()>& specify) try {
  const Channel channel(STDIN_FILENO);
  // Never destroyed: the process exits when the channel closes.
  auto& runner = *new std::optional<KernelRunner>;
  const auto handle_request = [&](const Json& request) -> Json {
    const std::string action = request.at("do");
    if (action == "nvrtc" || action == "nvcc")
      return (action == "nvcc" ? compile_with_nvcc : compile_with_nvrtc)(request.at("source"),
                                                                         request.at("architecture"));
    if (action == "describe") return gpu::describe_gpu(get_first_device());
    if (action != "prepare") return run_trials(runner.value(), request);
    CUcontext context = nullptr;
    gpu::check(gpu::get_driver().cuDevicePrimaryCtxRetain(&context, get_first_device()), "open the GPU");
    gpu::check(gpu::get_driver().cuCtxSetCurrent(context), "open the GPU");
    runner.emplace(specify()).get_stream().set_crash_handler(
        [&](const gpu::Crash& crash) { reply_and_exit(channel, crash); });
    return {};
  };
  for (;;) {
    const Json request = channel.receive();
    try {
      channel.send(handle_request(request));
    } catch (const std::exception& error) {
      channel.send_error(error);
    }
  }
} catch (const ChannelClosed&) {
  _exit(0);
}

}  // namespace gridfit::sweep
