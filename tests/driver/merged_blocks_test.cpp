// Cooperative kernels and assertions under `tune` and `run`.
#include "driver/driver_fixture.hpp"

namespace gridfit::test {
namespace {

TEST_F(Driver, MergedBlocksServeOtherDataAndGrids) {
  expect_rewritten(get_scenario({"basic", "reverse_block", "zeros"}), "reverse_block", 1);
  EXPECT_EQ(find_kernel("reverse_block").at("freedom"), "merge");
  for (const char* option : {"random", "odd_size"})
    EXPECT_EQ(count_replaced_launches(get_scenario({"basic", "reverse_block", option})), 1) << option << log_;
}

TEST_F(Driver, MergedBlocksRunInGraphs) {
  tune_program(get_scenario({"graph_on_two_streams", "reverse_block"}));
  EXPECT_EQ(count_replaced_launches(get_scenario({"graph_on_two_streams", "reverse_block"})), 2) << log_;
}

TEST_F(Driver, ASharedMemoryRaceIsReportedAndLeftAlone) {
  tune_program(get_scenario({"basic", "reverse_without_barrier", "zeros"}));
  expect_skipped("reverse_without_barrier", "data_race", "no barrier");
}

TEST_F(Driver, ALoadOfUnwrittenSharedMemoryIsReportedAndLeftAlone) {
  tune_program(get_scenario({"basic", "read_unwritten"}));
  expect_skipped("read_unwritten", "data_race", "has not written");
}

TEST_F(Driver, OnlyTheOriginalCanFailAnAssertion) {
  expect_rewritten(get_scenario({"basic", "assert_size"}), "assert_size", 1);
  environment_["GRIDFIT_TRACE"] = "1";
  const ProcessResult failed = run_program(get_scenario({"basic", "assert_size", "odd_size"}), {"run"});
  EXPECT_NE(failed.status, 0);
  EXPECT_TRUE(contains(failed.err, "CUDA error") && !contains(failed.err, " runs as <<<")) << failed.err;
}

TEST_F(Driver, AnAssertionOnDataIsNamedAsTheCause) {
  tune_program(get_scenario({"basic", "assert_data"}));
  expect_skipped("assert_data", "fixed_kernel", "assertion");
}

}  // namespace
}  // namespace gridfit::test
