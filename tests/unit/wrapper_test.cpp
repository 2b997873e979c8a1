// `tune`, `run` and `check` must leave a program as it is, with or without a GPU.
#include <gtest/gtest.h>

#include <algorithm>
#include <csignal>

#include "harness/compile.hpp"

namespace gridfit::test {
namespace {

class Wrapper : public testing::TestWithParam<std::string> {
 protected:
  /// In the script, `wrap` stands for gridfit with its subcommand.
  ProcessResult run_shell(const std::string& script) const {
    return run_command({{"sh", "-c", R"(g=$0 c=$1; wrap() { exec "$g" "$c" "$@"; }; )" + script,
                         get_gridfit_path(), GetParam()},
                        directory_.path()});
  }

  TemporaryDirectory directory_;
};

TEST_P(Wrapper, KeepsInputOutputArgumentsAndStatus) {
  const ProcessResult finished = run_shell(
      R"(echo in | wrap -- sh -c 'cat; printf "[%s]" "$@"; exit 7' sh 'a b' '' --json '$HOME' '[x,y]')");
  EXPECT_EQ(finished.out, "in\n[a b][][--json][$HOME][[x,y]]");
  EXPECT_EQ(finished.status, 7);
  EXPECT_TRUE(fs::is_empty(directory_.path()));
}

TEST_P(Wrapper, EndsByTheProgramsSignal) {
  EXPECT_EQ(run_shell("wrap -- sh -c 'kill -USR1 $$'").status, 128 + SIGUSR1);
}

TEST_P(Wrapper, PassesSignalsOn) {
  const ProcessResult finished =
      run_shell(R"(wrap -- sh -c 'trap "exit 9" TERM; touch ready; while :; do sleep 0.01; done' &
                                     while [ ! -e ready ]; do sleep 0.01; done; kill $!; wait $!)");
  EXPECT_EQ(finished.status, 9);
}

TEST_P(Wrapper, NamesAMissingProgram) {
  const ProcessResult finished = run_shell("wrap -- ./missing");
  EXPECT_EQ(finished.status, 127);
  EXPECT_TRUE(contains(finished.err, "cannot run ./missing: No such file")) << finished.err;
}

using UserOfTheFile = Wrapper;

TEST_P(UserOfTheFile, SaysWhatIsWrongWithItAndStillRuns) {
  write_file(directory_ / "gridfit.json", "{ oops");
  const ProcessResult damaged = run_shell("wrap -- echo ran");
  EXPECT_EQ(damaged.out, "ran\n");
  EXPECT_TRUE(contains(damaged.err, "gridfit.json is damaged")) << damaged.err;
  EXPECT_EQ(read_file(directory_ / "gridfit.json"), "{ oops");
  const ProcessResult nowhere = run_shell("wrap --tuning no/such.json -- echo ran");
  EXPECT_EQ(nowhere.out, "ran\n");
  EXPECT_TRUE(contains(nowhere.err, GetParam() == "tune" ? "cannot write to" : "no tuning file"))
      << nowhere.err;
}

INSTANTIATE_TEST_SUITE_P(, Wrapper, testing::Values("tune", "run", "check"),
                         [](const auto& test) { return test.param; });
INSTANTIATE_TEST_SUITE_P(, UserOfTheFile, testing::Values("tune", "run"),
                         [](const auto& test) { return test.param; });

TEST(Runtime, LeavesOtherLookUpsAloneAndExportsOnlyItsHooks) {
  const std::string library = get_built_path("../lib/libgridfit_runtime.so");
  const ProcessResult finished =
      run_command({{get_built_path("loader"), "libm.so.6"}, {}, {{"LD_PRELOAD", library}}});
  EXPECT_TRUE(contains(finished.err, "undefined symbol: run_scenario")) << finished.err;
  const ProcessResult symbols = run_command(
      {{"sh", "-c",
        R"(nm -D --defined-only "$0" | grep -vE ' (cu[A-Z].*|gridfit_.*_v1|(nvrtcGetCUBIN@)?libnvrtc.so.1[23])$')",
        library}});
  EXPECT_TRUE(symbols.out.ends_with(" dlsym\n") && std::ranges::count(symbols.out, '\n') == 1) << symbols.out;
}

}  // namespace
}  // namespace gridfit::test
