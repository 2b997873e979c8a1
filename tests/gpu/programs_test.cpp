// Whole programs under `tune` and `run`.
#include "gpu/programs.hpp"

#include "support/parallel.hpp"
#include "tuning_file/store.hpp"

namespace gridfit::test {
namespace {

TEST_F(Programs, AreTunedAndStayRightAtAnySize) {
  expect_rewritten(get_scenario("basic"), "advance", 3);
  EXPECT_EQ(find_kernel("advance").at("launches"), 3);
  EXPECT_EQ(find_kernel("advance").at("freedom"), "regroup");
  const std::string stored = read_file(directory_ / "gridfit.json");
  environment_["PATH"] = "/nowhere";
  for (const auto& [size, launches] : {std::pair{"5000000", 3}, {"4194301", 3}, {"33", 0}}) {
    EXPECT_EQ(count_replaced_launches({get_built_path("scenarios_static"), "basic", size}), launches) << size;
  }
  EXPECT_EQ(read_file(directory_ / "gridfit.json"), stored);

  EXPECT_EQ(count_replaced_launches(get_scenario("basic", "jit")), 0);
  EXPECT_TRUE(contains(log_, "another build")) << log_;
  for (const auto& file : fs::directory_iterator(directory_ / "gridfit.kernels")) write_file(file, "damaged");
  count_replaced_launches(get_scenario("basic"));
  EXPECT_TRUE(contains(log_, "is damaged")) << log_;
}

TEST_F(Programs, ResultsOfAnotherGpuAreNotUsed) {
  tune_program(get_scenario("basic"));
  const tuning_file::Store store(directory_ / "gridfit.json");
  TuningEntry entry = store.read().at(0);
  entry.key.sms += 1;
  fs::remove(store.get_file());
  store.save(entry, {});
  EXPECT_EQ(count_replaced_launches(get_scenario("basic")), 0);
  EXPECT_TRUE(contains(log_, "another GPU")) << log_;
}

struct Case {
  const char* scenario;
  const char* build;
  const char* kernel;
  long launches;
};

class Scenarios : public Programs, public testing::WithParamInterface<Case> {};

TEST_P(Scenarios, AreRewritten) {
  expect_rewritten(get_scenario(GetParam().scenario, GetParam().build), GetParam().kernel,
                   GetParam().launches);
}

INSTANTIATE_TEST_SUITE_P(
    , Scenarios,
    testing::Values(Case{"threads", "per_thread", "advance", 200}, Case{"products", "static", "products", 1},
                    Case{"products", "jit", "products", 1}, Case{"variables", "relocatable", "variables", 2},
                    Case{"variables", "static", "variables", 2}, Case{"products", "debug", "products", 1},
                    Case{"managed", "static", "advance", 3}, Case{"pooled", "per_thread", "advance", 3},
                    Case{"pitched", "static", "advance", 3}, Case{"virtual", "static", "advance", 3},
                    Case{"pinned", "static", "advance", 3}, Case{"graph", "static", "advance", 5},
                    Case{"indirect", "static", "indirect", 1}, Case{"one_based", "static", "one_based", 1},
                    Case{"stride", "static", "strided", 1}, Case{"reset", "static", "advance", 6}),
    [](const auto& test) { return format_text("{}_{}", test.param.scenario, test.param.build); });

TEST_F(Programs, MayUseTheDriverDirectly) {
  expect_rewritten({get_built_path("driver_api"), get_built_path("styles.ptx")}, "bytes_1d", 1);
}

TEST_F(Programs, MayOpenLibrariesInChildProcesses) {
  expect_rewritten({"sh", "-c", R"("$0" "$1" basic; true)", get_built_path("loader"),
                    get_built_path("scenarios_library.so")},
                   "advance", 3);
}

TEST_F(Programs, MayLinkTheRuntime) {
  const ProcessResult before = run_program(get_scenario("basic", "linked"));
  tune_program(get_scenario("basic", "linked"));
  environment_["GRIDFIT_TRACE"] = "1";
  const ProcessResult after = run_program(get_scenario("basic", "linked"));
  EXPECT_EQ(after.out, before.out);
  EXPECT_TRUE(contains(after.err, " runs as <<<")) << after.err;
}

TEST_F(Programs, GetVariantsForEachSizeAndForArgumentsThatChange) {
  tune_program(get_scenario("sizes"), {});
  EXPECT_GE(find_kernel("advance").at("sizes").size(), 2U) << log_;
  EXPECT_GE(count_replaced_launches(get_scenario("sizes")), 14) << log_;
}

TEST_F(Programs, RanksShareOneFile) {
  std::vector<ProcessResult> ranks(3);
  const std::array names{"basic", "basic", "stride"};
  parallel_for(ranks.size(), [&](size_t rank) {
    ranks[rank] = run_program(get_scenario(names.at(rank)), {"tune", "--budget", "3"});
  });
  for (const ProcessResult& rank : ranks) EXPECT_EQ(rank.status, 0) << rank.err;
  EXPECT_EQ(tuning_file::Store(directory_ / "gridfit.json").read().size(), 2U);
  EXPECT_EQ(count_replaced_launches(get_scenario("stride")), 1);
}

TEST_F(Programs, MayRunUnderMpi) {
  if (!find_on_path("mpirun")) GRIDFIT_SKIP_GPU_TEST("mpirun is not on PATH");
  environment_.insert(
      {{"OMPI_ALLOW_RUN_AS_ROOT", "1"}, {"OMPI_ALLOW_RUN_AS_ROOT_CONFIRM", "1"}, {"GRIDFIT_TRACE", "1"}});
  const std::string once = run_program(get_scenario("stride")).out;
  for (const char* command : {"tune", "run"}) {
    const ProcessResult finished = run_program({"mpirun", "-n", "2", get_gridfit_path(), command, "--",
                                                get_built_path("scenarios_static"), "stride"});
    EXPECT_EQ(finished.out, once + once) << finished.err;
    log_ = finished.err;
  }
  EXPECT_NE(log_.find(" runs as <<<"), log_.rfind(" runs as <<<")) << log_;
}

TEST_F(Programs, AreTunedByAnInstallationThatHasMoved) {
  const fs::path home = directory_ / "moved here";
  fs::create_directory(home);
  for (const char* part : {"bin", "lib", "libexec"}) {
    if (fs::exists(get_built_path("..") / part))
      fs::copy(get_built_path("..") / part, home / part, fs::copy_options::recursive);
  }
  gridfit_ = home / "bin/gridfit";
  expect_rewritten(get_scenario("basic"), "advance", 3);
}

TEST_F(Programs, RacesAreReportedAndLeftAlone) {
  tune_program(get_scenario("races"));
  expect_skipped("shift_left", "data_race", "races: one thread reads what another writes");
  expect_skipped("last_wins", "data_race", "races: its output");
  expect_skipped("unread_axis", "data_race", "several threads along y");
}

TEST_F(Programs, FloatingPointSumsNeedPermission) {
  tune_program(get_scenario("sum"));
  expect_skipped("float_sum", "float_sum", "--reorder-sums");
  tune_program(get_scenario("sum"), {"--reorder-sums", "--budget", "3"});
  EXPECT_EQ(count_replaced_launches(get_scenario("sum")), 1) << log_;
}

TEST_F(Programs, SpecialAndIllegalLaunchesPassThrough) {
  tune_program(get_scenario("special"));
  expect_skipped("advance", "launch_attributes", "cooperatively");
  expect_skipped("strided", "illegal_launch");
}

TEST_F(Programs, WithoutPtxAreToldTheFlag) {
  tune_program(get_scenario("basic", "no_ptx"));
  expect_skipped("advance", "fixed_kernel", "build with -arch=sm_");
}

TEST_F(Programs, WithoutLaunchesRunNormally) {
  tune_program(get_scenario("no_launch"));
  EXPECT_TRUE(contains(log_, "launched no kernels")) << log_;
}

TEST_F(Programs, OnlyNamedKernelsAreTuned) {
  tune_program(get_scenario("basic"), {"--kernel", "other"});
  expect_skipped("advance", "not_selected");
}

TEST_F(Programs, AKernelThatWaitsIsNotWaitedFor) {
  tune_program(get_scenario("waits"));
  expect_skipped("raise_flag", "concurrent_work");
}

TEST_F(Programs, ShortOfMemoryAreLeftAlone) {
  tune_program(get_scenario("short_of_memory"));
  expect_skipped("advance", "out_of_memory");
}

TEST_F(Programs, AHangIsReportedAndNeverRepeated) {
  install_ptxas("sed -i '0,/^.*st.global/s//$spin: nanosleep.u32 1000; bra $spin; &/' in.ptx");
  const ProcessResult hung = run_program(get_scenario("basic"), {"tune", "--budget", "3"});
  EXPECT_EQ(hung.status, 70);
  EXPECT_TRUE(contains(hung.err, "gridfit caused")) << hung.err;
  EXPECT_FALSE(tuning_file::Store(directory_ / "gridfit.json").read().at(0).faulted.empty());
}

TEST_F(Programs, RunUnderComputeSanitizerAndNsightCompute) {
  tune_program(get_scenario("basic"));
  const std::string expected = baselines_.at(get_scenario("basic")).out;
  for (const char* tool : {"compute-sanitizer", "ncu"}) {
    if (!find_on_path(tool)) GRIDFIT_SKIP_GPU_TEST("compute-sanitizer or ncu is not on PATH");
    // ncu needs permission for counters, but not to attach.
    Arguments command{tool, tool == std::string("ncu") ? "--kernel-name=none" : "--report-api-errors=no",
                      get_built_path("scenarios_static"), "basic"};
    for (const char* mode : {"run", "check"}) {
      const ProcessResult result = run_program(command, {mode});
      EXPECT_TRUE(contains(result.out, expected)) << tool << ' ' << mode << ": " << result.out << result.err;
    }
  }
}

TEST_F(Programs, PyTorchGivesTheSameOutput) {
  const Arguments command{"python3", get_built_path("frameworks.py"), "torch", get_built_path("styles.ptx")};
  baselines_[command] = run_program(command);
  if (baselines_[command].status == 77) GRIDFIT_SKIP_GPU_TEST("PyTorch is not installed");
  tune_program(command);
  EXPECT_FALSE(report_.at("kernels").empty());
  // PyTorch's wheels have no PTX for the code that runs, so the script also launches a kernel that has.
  EXPECT_GT(count_replaced_launches(command), 0) << log_;
}

TEST_F(Programs, CuPyKernelsAreTuned) {
  const Arguments command{"python3", get_built_path("frameworks.py"), "cupy", get_built_path("styles.ptx")};
  baselines_[command] = run_program(command);
  if (baselines_[command].status == 77) GRIDFIT_SKIP_GPU_TEST("CuPy is not installed");
  // The run above has filled CuPy's disk cache.
  tune_program(command);
  for (const char* name : {"bytes_1d", "brighten"})
    EXPECT_TRUE(contains(find_kernel(name).at("sizes").at(0).at("plan"), "per thread")) << log_;
  EXPECT_GE(count_replaced_launches(command), 2) << log_;
}

}  // namespace
}  // namespace gridfit::test
