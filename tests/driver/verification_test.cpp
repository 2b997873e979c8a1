// What `tune` must establish before it stores a variant.
#include "driver/driver_fixture.hpp"
#include "tuning_file/store.hpp"

namespace gridfit::test {
namespace {

TEST_F(Driver, AVariantServesOtherDataAndSizes) {
  expect_rewritten(get_scenario({"basic", "advance", "zeros"}), "advance", 1);
  EXPECT_GT(find_kernel("advance").at("sizes").at(0).at("test_cases"), 3);
  for (const char* option : {"random", "odd_size"})
    EXPECT_EQ(count_replaced_launches(get_scenario({"basic", "advance", option})), 1) << option << log_;
  count_replaced_launches(get_scenario({"basic", "advance", "in_place"}));
}

TEST_F(Driver, AnIndexArrayGetsValidGeneratedData) {
  expect_rewritten(get_scenario({"basic", "gather", "zeros"}), "gather", 1);
}

struct Miscompile {
  const char* kernel;
  const char* sed_script;
};

class PlantedMiscompile : public Driver, public testing::WithParamInterface<Miscompile> {};

TEST_P(PlantedMiscompile, IsCaughtOnZeros) {
  const auto [kernel, sed_script] = GetParam();
  install_ptxas(format_text("sed -Ei '{}' in.ptx", sed_script));
  tune_program(get_scenario({"basic", kernel, "zeros"}));
  EXPECT_GT(count_internal_errors(), 0U) << log_;
  EXPECT_TRUE(contains(log_, "A fault of gridfit's")) << log_;
  EXPECT_FALSE(contains(log_, "race")) << log_;
  count_replaced_launches(get_scenario({"basic", kernel}));
  count_replaced_launches(get_scenario({"basic", kernel, "odd_size"}));
}

INSTANTIATE_TEST_SUITE_P(
    , PlantedMiscompile,
    testing::Values(Miscompile{"add_next_row", R"(s/\+ ?4000\]/]/)"},
                    Miscompile{"copy_guarded", R"(s/brev.b32 ([^,]*),.*;/mov.b32 \1, -1;/)"},
                    Miscompile{"subtract_floats", R"(s/(sub.rn.f32 [^,]*),([^,]*),([^;]*);/\1,\3,\2;/)"}),
    [](const auto& test) { return test.param.kernel; });

TEST_F(Driver, AMismatchDropsOnlyThatVariant) {
  install_ptxas("sed -i '/st.global.v4/d' in.ptx");
  expect_rewritten(get_scenario({"basic"}), "advance", 1);
  EXPECT_GT(count_internal_errors(), 0U);
}

TEST_F(Driver, VariantsThatDoNotAssembleAreCounted) {
  install_ptxas("grep -q st.global.v4 in.ptx && exit 1");
  expect_rewritten(get_scenario({"basic"}), "advance", 1);
  EXPECT_GT(count_internal_errors(), 0U);
}

TEST_F(Driver, VariantsThatDoNotLoadAreDropped) {
  install_ptxas(":", "! grep -q st.global.v4 in.ptx || head -c 4000 /dev/zero >out.cubin");
  expect_rewritten(get_scenario({"basic"}), "advance", 1);
}

TEST_F(Driver, ACrashIsReportedAndNeverRepeated) {
  install_ptxas("sed -i '0,/st.global/s//trap; &/' in.ptx");
  const ProcessResult crashed = run_program(get_scenario({"basic"}), {"tune", "--budget", "60"});
  EXPECT_NE(crashed.status, 0);
  EXPECT_TRUE(contains(crashed.err, "gridfit caused")) << crashed.err;
  const std::vector<std::string> faulted =
      tuning_file::Store(directory_ / "gridfit.json").read().at(0).faulted;
  ASSERT_EQ(faulted.size(), 1U);

  install_ptxas(":");
  environment_["GRIDFIT_TRACE"] = "1";
  tune_program(get_scenario({"basic"}));
  EXPECT_TRUE(contains(log_, "per thread"));
  EXPECT_FALSE(contains(log_, " us  " + faulted[0] + "\n")) << log_;
}

TEST_F(Driver, ARaceIsReportedAndLeftAlone) {
  tune_program(get_scenario({"basic", "shift_left", "zeros"}));
  expect_skipped("shift_left", "data_race");
}

TEST_F(Driver, APastTheEndPointerDoesNotMakeBuffersDistinct) {
  expect_rewritten(get_scenario({"past_the_end", "advance_rows"}), "advance_rows", 1);
  count_replaced_launches(get_scenario({"past_the_end", "advance_rows", "in_place"}));
}

TEST_F(Driver, BothEndsOfAManagedRangeAreRelocated) {
  const Arguments command = get_scenario({"past_the_end", "advance_range", "in_place", "managed"});
  tune_program(command);
  EXPECT_GT(find_kernel("advance_range").at("sizes").at(0).at("trials"), 0) << log_;
  count_replaced_launches(command);
  expect_same_output(command, {"check"});
}

TEST_F(Driver, AUsersConstantIsReadAtEachLaunch) {
  expect_rewritten(get_scenario({"basic", "apply_gain"}), "apply_gain", 1);
  EXPECT_EQ(count_replaced_launches(get_scenario({"basic", "apply_gain", "gain"})), 1);
}

TEST_F(Driver, VariantsOfAnotherCompilerOrDriverAreNotUsed) {
  const Arguments command = get_scenario({"basic"});
  expect_rewritten(command, "advance", 1);
  const tuning_file::Store store(directory_ / "gridfit.json");
  TuningEntry current = store.read().at(0);
  std::erase_if(current.variants, [](const Variant& variant) { return !variant.is_rewritten(); });
  const auto expect_ignored = [&](const TuningEntry& entry, std::string_view cause) {
    fs::remove(store.get_file());
    store.save(entry, {});
    EXPECT_EQ(count_replaced_launches(command), 0);
    EXPECT_TRUE(contains(log_, cause) && contains(log_, "tune again")) << log_;
  };
  TuningEntry stale = current;
  stale.jit_driver = "12080 libcuda.so.570.1";
  expect_ignored(stale, "another driver");
  stale = current;
  stale.compiler_revision = 0;
  expect_ignored(stale, "another version of gridfit");
  expect_rewritten(command, "advance", 1);
}

}  // namespace
}  // namespace gridfit::test
