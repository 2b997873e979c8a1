#pragma once

#include "gpu/handles.hpp"
#include "harness/program_fixture.hpp"
#include "support/core_limit.hpp"
#include "tuning_file/store.hpp"

namespace gridfit::test {

// What the runtime's trace says of each optimization.
constexpr std::string_view kBatchedTrace = "launches are submitted as one graph";
constexpr std::string_view kStagedTrace = "bytes is staged on";
constexpr std::string_view kReusedTrace = "bytes is reused";

/// Stores its own policy, so that no test depends on what `tune` measures.
template <class Fixture>
class WithCallPolicy : public Fixture {
 protected:
  void SetUp() override {
    Fixture::SetUp();
    if (get_core_limit() < 2) GTEST_SKIP() << "batching and staging need 2 cores";
  }

  /// Returns the trace of `gridfit run`, whose output must be that of the plain program.
  const std::string& run_with_policy(const Arguments& command) {
    if (policy_.gpu.empty())
      policy_.gpu = this->driver_loads_ptx_ ? "Simulated GPU" : gpu::get_current_gpu().name;
    if (policy_.program.empty()) policy_.program = fs::canonical(command.at(0)).filename();
    tuning_file::Store(this->directory_ / "gridfit.json").save_call_policy(policy_);
    replaced_count_ = this->count_replaced_launches(command);
    return this->log_;
  }

  long count_traces(std::string_view text) const {
    return std::ranges::count_if(split(this->log_, '\n'),
                                 [&](std::string_view line) { return line.contains(text); });
  }

  /// The delay is so long that only a call submits the queued launches.
  CallPolicy policy_{.max_launch_delay_us = 1'000'000,
                     .min_upload_bytes = 2 << 20,
                     .min_download_bytes = 2 << 20,
                     .copy_thread_count = 4,
                     .max_kept_bytes = 256 << 20};
  long replaced_count_ = 0;
};

}  // namespace gridfit::test
