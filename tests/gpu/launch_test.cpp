#include "gpu/programs.hpp"
#include "tuning_file/store.hpp"

namespace gridfit::test {
namespace {

TEST_F(Programs, LaunchCoversItsExtentAndObeysItsOptions) {
  const ProcessResult process = run_program({get_built_path("launch_api"), "gpu"});
  EXPECT_EQ(process.status, 0) << process.out << process.err;
}

TEST_F(Programs, LoopsMatchSerialLoops) {
  const ProcessResult process = run_program({get_built_path("loops_api"), "gpu"});
  EXPECT_EQ(process.status, 0) << process.out << process.err;
}

TEST_F(Programs, ApiWorksInADynamicallyLoadedLibrary) {
  const ProcessResult process = run_program({get_built_path("loader"), get_built_path("plugin.so")});
  EXPECT_EQ(process.status, 0) << process.out << process.err;
}

TEST_F(Programs, TheImageExampleFindsItsEdge) {
  EXPECT_EQ(run_program({get_built_path("../examples/edges")}).out, "1081 edge pixels\n");
}

TEST_F(Programs, TheReductionExampleIsTunedWithinItsOptions) {
  const Arguments command{get_built_path("../examples/reduction")};
  tune_program(command);
  EXPECT_EQ(baselines_[command].out, "90000000\n");
  EXPECT_GT(find_kernel("sum").at("sizes").at(0).at("trials"), 20) << log_;

  // Store a known launch, and check that it is used without `gridfit run`.
  const tuning_file::Store store(directory_ / "gridfit.json");
  TuningEntry entry = store.read().at(0);
  entry.declared = {{64, 1, 1}, {}, 77};
  store.save(entry, {});
  environment_["GRIDFIT_TRACE"] = "1";
  const ProcessResult tuned = run_program(command);
  EXPECT_EQ(tuned.out, baselines_[command].out);
  EXPECT_TRUE(contains(tuned.err, "is planned as <<<77, 64>>>")) << tuned.err;
}

TEST_F(Programs, TheCholeskyExampleAgreesWithLapackAndHasNoRace) {
  const Arguments command{get_built_path("../examples/band_cholesky"), "700", "1", "33", "300"};
  const ProcessResult process = run_program(command, {"check"});
  EXPECT_EQ(process.status, 0) << process.out;
  EXPECT_TRUE(contains(process.out, "order 21 is not positive definite")) << process.out;
  EXPECT_FALSE(contains(process.err, "! race")) << process.err;
  if (contains(process.out, "No LAPACK")) GRIDFIT_SKIP_GPU_TEST("there is no LAPACK to compare with");
}

}  // namespace
}  // namespace gridfit::test
