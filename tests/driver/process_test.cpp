// gridfit must have no effect on the program's process that the program can see.
#include <csignal>
#include <thread>

#include "driver/driver_fixture.hpp"

namespace gridfit::test {
namespace {

class Transparent : public Driver, public testing::WithParamInterface<std::pair<const char*, long>> {};

TEST_P(Transparent, UnderTuneAndRun) {
  expect_rewritten(get_scenario({GetParam().first}), "advance", GetParam().second);
}

INSTANTIATE_TEST_SUITE_P(, Transparent,
                         testing::Values(std::pair("graph_on_two_streams", 2), std::pair("newer_capture", 2),
                                         std::pair("shared_limit", 1), std::pair("sigchld", 1),
                                         std::pair("small_stack", 1), std::pair("concurrent_stores", 1),
                                         std::pair("concurrent_forks", 1)),
                         [](const auto& test) { return test.param.first; });

TEST_F(Driver, GraphUpdatesRecheckPreconditions) {
  tune_program(get_scenario({"graph_updates"}));
  EXPECT_GE(count_replaced_launches(get_scenario({"graph_updates"})), 5) << log_;
  tune_program(get_scenario({"graph_updates", "advance", "disabled_node"}));
  count_replaced_launches(get_scenario({"graph_updates", "advance", "disabled_node"}));
}

TEST_F(Driver, AReplacedLaunchDoesNotWaitForOtherStreams) {
  tune_program(get_scenario({"basic"}));
  EXPECT_EQ(count_replaced_launches(get_scenario({"pending_work"})), 1);
  EXPECT_TRUE(contains(baselines_.at(get_scenario({"pending_work"})).out, "pending 1"));
}

TEST_F(Driver, TheStackLimitIsWhatTheOriginalLeaves) {
  const Arguments command = get_scenario({"basic", "count_in_local_array"});
  tune_program(command);
  EXPECT_GT(find_kernel("count_in_local_array").at("sizes").at(0).at("trials"), 0) << log_;
  count_replaced_launches(command);
}

TEST_F(Driver, AnotherInterposerKeepsWorking) {
  environment_["LD_PRELOAD"] = get_built_path("interposer.so");
  expect_rewritten(get_scenario({"basic"}), "advance", 1);
  EXPECT_TRUE(contains(log_, "interposer: cuMemAlloc")) << log_;
}

TEST_F(FakeDriver, AProgramMayUseAddressSanitizer) {
  write_file(directory_ / "main.c", "int puts(const char*); int main() { puts(\"ok\"); }");
  ASSERT_EQ(
      run_program({find_on_path("gcc").value(), "-fsanitize=address", "main.c", "-o", "program"}).status, 0);
  for (const char* mode : {"tune", "run", "check"}) expect_same_output({"./program"}, {mode});
}

TEST_F(FakeDriver, ALinkedFunctionThatIsUnknownStopsTuning) {
  environment_["LD_PRELOAD"] = get_built_path("newer_function.so");
  tune_program(get_scenario({"basic"}));
  expect_skipped("advance", "concurrent_work", "cuMemStoreWords");
}

TEST_F(FakeDriver, AnUnknownArchitectureIsNamed) {
  environment_["FAKE_CUDA_ARCHITECTURE"] = "107";
  tune_program(get_scenario({"basic"}));
  EXPECT_EQ(find_kernel("advance").at("launches"), 1);
  EXPECT_FALSE(contains(log_, "no kernels")) << log_;
}

TEST_F(FakeDriver, AnOldDriverIsNamed) {
  environment_["FAKE_CUDA_VERSION"] = "12080";
  tune_program(get_scenario({"basic"}));
  expect_skipped("advance", "error", "the NVIDIA driver supports CUDA 12.8");
}

TEST_F(FakeDriver, AMissingTemporaryDirectoryDoesNotStopTheProgram) {
  environment_["TMPDIR"] = directory_ / "missing";
  tune_program(get_scenario({"basic"}));
  expect_skipped("advance", "fixed_kernel", "TMPDIR");
}

struct Interruption {
  const char* name;
  Arguments scenario;
  int exit_status;
};

class Interrupted : public Driver, public testing::WithParamInterface<Interruption> {};

TEST_P(Interrupted, ASearchLeavesNoFilesAndCanBeRepeated) {
  const fs::path temporary = directory_ / "temporary";
  fs::create_directory(temporary);
  environment_["TMPDIR"] = temporary;
  install_ptxas(format_text("touch '{}'; sleep 0.2", (directory_ / "searching").string()));
  const ProcessResult result = run_program(get_scenario(GetParam().scenario), {"tune"});
  EXPECT_EQ(result.status, GetParam().exit_status) << result.err;
  EXPECT_FALSE(contains(result.err, "gridfit caused")) << result.err;
  // The helper process outlives a killed command, to remove its files.
  const Deadline deadline = Clock::now() + std::chrono::seconds(20);
  while (!fs::is_empty(temporary) && Clock::now() < deadline)
    std::this_thread::sleep_for(std::chrono::milliseconds(10));
  EXPECT_TRUE(fs::is_empty(temporary));
  for (const fs::directory_entry& entry : fs::recursive_directory_iterator(directory_.path()))
    EXPECT_NE(entry.path().extension(), ".tmp");

  install_ptxas(":");
  expect_rewritten(get_scenario({"basic"}), "advance", 1);
}

INSTANTIATE_TEST_SUITE_P(
    , Interrupted,
    testing::Values(Interruption{"exit", {"exit"}, 3}, Interruption{"sigint", {"sigint"}, 128 + SIGINT},
                    Interruption{"exit_in_handler", {"sigint", "advance", "exit_handler"}, 3},
                    Interruption{"sigkill", {"sigkill"}, 128 + SIGKILL}),
    [](const auto& test) { return test.param.name; });

}  // namespace
}  // namespace gridfit::test
