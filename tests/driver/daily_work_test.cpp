// A second `tune`, and a rebuilt program.
#include "driver/driver_fixture.hpp"
#include "tuning_file/store.hpp"

namespace gridfit::test {
namespace {

TEST_F(Driver, ASecondTuneUsesTheStoredResult) {
  const Arguments command = get_scenario({"basic"});
  const auto get_size = [&] { return find_kernel("advance").at("sizes").at(0); };
  tune_program(command);
  const Json first = get_size();
  const std::string stored = read_file(directory_ / "gridfit.json");
  tune_program(command, {"--budget", "0"});
  EXPECT_EQ(get_size().at("is_stored"), true) << log_;
  EXPECT_EQ(get_size().at("tuned_shape"), first.at("tuned_shape"));
  EXPECT_EQ(read_file(directory_ / "gridfit.json"), stored);

  tune_program(command, {"--retune"});
  EXPECT_GT(get_size().at("trials"), 0);
  fs::remove_all(directory_ / "gridfit.kernels");
  expect_rewritten(command, "advance", 1);
  EXPECT_GT(get_size().at("trials"), 0);
}

TEST_F(Driver, AResultSurvivesAnEditToAnotherKernel) {
  expect_rewritten(get_scenario({"basic", "apply_gain"}), "apply_gain", 1);
  const auto rebuild = [&](const std::string& name, std::string_view before, std::string_view after) {
    std::string source = read_file(GRIDFIT_SOURCE "/tests/kernels/runtime.cu");
    source.replace(source.find(before), before.size(), after);
    write_file(directory_ / name, compile(source, {"-fatbin", "-arch=sm_90", "--no-compress", "-lineinfo"}));
    return Arguments{get_built_path("driver_scenarios"), name, "basic", "apply_gain", "gain"};
  };
  const Arguments unrelated = rebuild("unrelated", "in[i] * 3 + i", "in[i] * 5");
  EXPECT_EQ(count_replaced_launches(unrelated), 1) << log_;
  tune_program(unrelated, {"--retune"});
  EXPECT_EQ(tuning_file::Store(directory_ / "gridfit.json").read().size(), 1U);
  EXPECT_EQ(count_replaced_launches(rebuild("changed", "in[i] + i * __const", "in[i] - i * __const")), 0);
  EXPECT_TRUE(contains(log_, "another build")) << log_;
}

TEST_F(FakeDriver, ASmallBudgetGoesToTheCostliestKernel) {
  install_ptxas("sleep 0.05");
  has_faulty_ptxas_ = false;
  tune_program(get_scenario({"many_kernels"}), {"--budget", "12"});
  EXPECT_GT(find_kernel("count_in_local_array").at("sizes").at(0).at("trials"), 0) << log_;
  const auto is_deferred = [](const Json& kernel) {
    return kernel.at("sizes").at(0).at("skip_reason") == "budget";
  };
  EXPECT_TRUE(std::ranges::any_of(report_.at("kernels"), is_deferred)) << log_;
}

}  // namespace
}  // namespace gridfit::test
