// Batched launches, staged copies and kept allocations must not change what a program sees.
#include "driver/call_policy_fixture.hpp"
#include "driver/driver_fixture.hpp"

namespace gridfit::test {
namespace {

Arguments get_call_scenario(Arguments arguments) {
  arguments.insert(arguments.begin(), {get_built_path("call_scenarios"), get_built_path("runtime.fatbin")});
  return arguments;
}

class Calls : public WithCallPolicy<Driver> {
 protected:
  const std::string& run_scenario(const Arguments& arguments) {
    return run_with_policy(get_call_scenario(arguments));
  }
  const std::string& get_output(const Arguments& arguments) const {
    return baselines_.at(get_call_scenario(arguments)).out;
  }
};

/// For what a real driver cannot be made to do.
class FakeDriverCalls : public Calls {
 protected:
  void SetUp() override {
    if (!get_environment_variable("GRIDFIT_REAL_DRIVER").empty()) GTEST_SKIP() << "it needs the fake driver";
    Calls::SetUp();
  }
};

class RandomCalls : public Calls, public testing::WithParamInterface<int> {};

TEST_P(RandomCalls, GiveThePlainOutput) {
  const std::string seed_count = get_environment_variable("GRIDFIT_SEEDS");
  for (int round = 0; round < (seed_count.empty() ? 1 : std::stoi(seed_count)); ++round) {
    const int seed = 8 * round + GetParam();
    const bool has_threads = (seed & 2) != 0;
    const Arguments scenario{"random", std::to_string(seed), (seed & 1) != 0 ? "lookup" : "linked",
                             has_threads ? "threads" : "one_thread"};
    SCOPED_TRACE(join(scenario, " "));
    policy_.max_launch_delay_us = 1'000'000;
    run_scenario(scenario);
    EXPECT_GT(count_traces(kBatchedTrace), 0) << log_;
    EXPECT_GT(count_traces(kStagedTrace), 0) << log_;
    EXPECT_TRUE(has_threads || count_traces(kReusedTrace) > 0) << log_;
    // Now the timer races with the program.
    policy_.max_launch_delay_us = 400;
    run_scenario(scenario);
  }
}

INSTANTIATE_TEST_SUITE_P(, RandomCalls, testing::Range(0, 8));

TEST_F(Calls, ThreadsMayCallAtOnce) {
  EXPECT_TRUE(contains(run_scenario({"concurrent_threads"}), kStagedTrace));
}

TEST_F(Calls, ALoopGoesOutInFullBatches) {
  run_scenario({"launch_loop"});
  EXPECT_GE(count_traces(format_text("64 {}", kBatchedTrace)), 12) << log_;
}

TEST_F(Calls, VariantsAreBatched) {
  tune_program(get_call_scenario({"large_launches"}));
  EXPECT_TRUE(contains(run_scenario({"large_launches"}), kBatchedTrace));
  EXPECT_EQ(replaced_count_, 210);
}

TEST_F(Calls, AHostThatPollsMappedMemoryMakesProgress) {
  environment_["FAKE_CUDA_EAGER"] = "1";
  EXPECT_TRUE(contains(run_scenario({"polling"}), "after their timeout"));
}

TEST_F(Calls, AForkedChildDoesNotSubmitTheQueue) {
  EXPECT_TRUE(contains(run_scenario({"fork"}), kBatchedTrace));
}

TEST_F(Calls, AFaultIsReportedAndSticky) {
  for (const char* is_eager : {"0", "1"}) {
    environment_["FAKE_CUDA_EAGER"] = is_eager;
    EXPECT_TRUE(contains(run_scenario({"fault"}), kBatchedTrace));
    EXPECT_TRUE(get_output({"fault"}).starts_with("700 ")) << get_output({"fault"});
  }
}

TEST_F(Calls, AllThreeWorkAgainAfterAContextIsReset) {
  run_scenario({"context_reset"});
  EXPECT_EQ(count_traces(kStagedTrace), 2) << log_;
  EXPECT_EQ(count_traces(kReusedTrace), 4) << log_;
  EXPECT_TRUE(contains(log_.substr(log_.find(kStagedTrace)), kBatchedTrace));
}

TEST_F(Calls, AFreeThatKeepsItsBlockStillSynchronizes) {
  run_scenario({"allocation_loop"});
  EXPECT_EQ(count_traces(kReusedTrace), 2 * 38) << log_;
}

TEST_F(Calls, KeptBlocksStayWithinTheLimit) {
  policy_.max_kept_bytes = 200;
  run_scenario({"allocation_loop"});
  EXPECT_EQ(count_traces(kReusedTrace), 38) << log_;
}

TEST_F(Calls, AKeptBlockIsInvalidToEveryOtherCall) {
  for (const char* mode : {"linked", "lookup"}) {
    const Arguments scenario{"freed_block_queries", "0", mode};
    EXPECT_TRUE(contains(run_scenario(scenario), kReusedTrace));
    EXPECT_EQ(get_output(scenario), "1\n1\n1\n");
  }
}

TEST_F(Calls, OnlyLargeValidPageableCopiesAreStaged) {
  EXPECT_FALSE(contains(run_scenario({"other_copies"}), kStagedTrace));
  EXPECT_TRUE(get_output({"other_copies"}).starts_with("1\n1\n"));
}

TEST_F(Calls, OneCoreGetsNoThreads) {
  EXPECT_FALSE(contains(run_scenario({"random", "0", "one_core"}), kStagedTrace));
  EXPECT_FALSE(contains(log_, kBatchedTrace));
  EXPECT_TRUE(contains(log_, kReusedTrace));
}

TEST_F(Calls, OnlyWhatIsStoredIsApplied) {
  policy_ = {.min_download_bytes = 2 << 20, .copy_thread_count = 2};
  run_scenario({"copy_loop"});
  EXPECT_LE(count_traces(kStagedTrace), 6) << log_;
  EXPECT_TRUE(contains(run_scenario({"random"}), kStagedTrace));
  EXPECT_EQ(count_traces(kBatchedTrace) + count_traces(kReusedTrace), 0) << log_;
}

TEST_F(Calls, APolicyForAnotherGpuIsNotApplied) {
  policy_.gpu = "another GPU";
  run_scenario({"random"});
  EXPECT_EQ(count_traces(kBatchedTrace) + count_traces(kStagedTrace) + count_traces(kReusedTrace), 0) << log_;
}

TEST_F(Calls, APolicyForAnotherProgramAddsNoHook) {
  policy_.program = "another program";
  run_scenario({"lookups"});
  EXPECT_EQ(get_output({"lookups"}), "1\n1\n1\n");
}

TEST_F(Calls, PerThreadAndBlockingLaunchesAreNotBatched) {
  EXPECT_FALSE(contains(run_scenario({"launch_loop", "0", "per_thread"}), kBatchedTrace));
  environment_["CUDA_LAUNCH_BLOCKING"] = "1";
  EXPECT_FALSE(contains(run_scenario({"launch_loop"}), kBatchedTrace));
}

TEST_F(Calls, AnotherInterposerSeesEveryAllocation) {
  environment_["LD_PRELOAD"] = get_built_path("interposer.so");
  EXPECT_FALSE(contains(run_scenario({"allocation_loop", "0", "lookup"}), kReusedTrace));
  EXPECT_TRUE(contains(log_, "another library intercepts"));
}

TEST_F(Calls, TuneMeasuresWhatTheProgramCouldUseAndStoresWhatWins) {
  for (const auto& [scenario, kind] :
       {std::pair{"launch_loop", "launches"}, {"copy_loop", "copies"}, {"allocation_loop", "allocations"}}) {
    // No kernel is selected, so only the calls are tuned.
    tune_program(get_call_scenario({scenario}), {"--kernel", "none"});
    EXPECT_LT(log_.find("first CUDA call to last"), log_.find("freedom")) << log_;
    const Json& trials = report_.at("calls").at(0).at("trials");
    ASSERT_FALSE(trials.empty()) << log_;
    for (const Json& trial : trials) EXPECT_EQ(trial.at("kind"), kind) << log_;
    const bool is_stored =
        std::ranges::any_of(trials, [](const Json& trial) { return trial.at("is_stored") == true; });
    EXPECT_EQ(tuning_file::Store(directory_ / "gridfit.json").read_contents().call_policies.size(),
              is_stored ? 1U : 0U);
  }
  EXPECT_EQ(report_.at("calls").at(0).at("reusable_allocations").at("call_count"), 2 * 39);
}

TEST_F(FakeDriverCalls, QueuedLaunchesAreSubmittedAtExit) {
  environment_["FAKE_CUDA_EAGER"] = "1";
  EXPECT_TRUE(contains(run_scenario({"exit"}), kBatchedTrace));
  EXPECT_EQ(get_output({"exit"}), "1\n");
}

TEST_F(FakeDriverCalls, AnUnknownFunctionComesAfterQueuedLaunches) {
  environment_["FAKE_CUDA_EAGER"] = "1";
  EXPECT_TRUE(contains(run_scenario({"newer_function"}), kBatchedTrace));
}

TEST_F(FakeDriverCalls, BatchingStopsOnceACallCanGoUnseen) {
  for (const char* mode : {"linked", "lookup", "next"}) {
    const Arguments scenario{"unseen_call", "0", mode};
    EXPECT_TRUE(contains(run_scenario(scenario), "Launches are not batched and allocations are not kept"));
    EXPECT_EQ(count_traces(kBatchedTrace), 1) << log_;
    EXPECT_EQ(get_output(scenario), "1\n");
  }
  tune_program(get_call_scenario({"unseen_call"}), {"--kernel", "none"});
  EXPECT_TRUE(contains(log_, "private interface 01020300"));
}

TEST_F(FakeDriverCalls, ALinkedFunctionWithNoHookStopsBatching) {
  environment_["LD_PRELOAD"] = get_built_path("newer_function.so");
  EXPECT_TRUE(contains(run_scenario({"launch_loop"}), "cuMemStoreWords unseen"));
  EXPECT_FALSE(contains(log_, kBatchedTrace));
}

TEST_F(FakeDriverCalls, LaunchesGoOutSinglyIfAGraphFails) {
  environment_["FAKE_CUDA_NO_GRAPHS"] = "1";
  EXPECT_TRUE(contains(run_scenario({"launch_loop"}), "cannot instantiate a graph"));
}

TEST_F(FakeDriverCalls, NoLaunchIsLostIfItsArgumentsCannotBeCopied) {
  environment_["FAKE_CUDA_NO_PARAMETERS"] = "1";
  EXPECT_TRUE(contains(run_scenario({"launch_loop"}), "cannot launch a kernel from a copy"));
}

TEST_F(FakeDriverCalls, KeptBlocksTakeNoMemoryFromTheProgram) {
  environment_["FAKE_CUDA_MEMORY_MIB"] = "64";
  EXPECT_TRUE(contains(run_scenario({"full_memory"}), kReusedTrace));
}

}  // namespace
}  // namespace gridfit::test
