#include "gpu/programs.hpp"
#include "report/report.hpp"

namespace gridfit::test {
namespace {

std::string get_messages(const report::Report& report, const std::string& name) {
  std::string text;
  for (const report::Kernel& kernel : report.kernels) {
    for (const report::Size& size : kernel.sizes) {
      if (kernel.name != name || !size.assessment) continue;
      text += join(size.assessment->problems, "\n");
      for (const report::Finding& finding : size.assessment->findings)
        text += finding.kind + ": " + finding.message + "\n";
    }
  }
  return text;
}

TEST_F(Programs, CheckExplainsEachMistake) {
  const std::string log =
      expect_same_output({get_built_path("mistakes")}, {"check", "--json", "report.json"}).err;
  const report::Report report = report::from_json(read_file(directory_ / "report.json"));
  for (const auto& [kernel, expected_text] : {std::pair{"zero_axis", "grid.z is 0"},
                                              {"tall_grid", "grid.y is 65536, over the limit of 65535"},
                                              {"greedy", "The largest block is 384"},
                                              {"no_opt_in", "Opt in first"},
                                              {"one_thread", "one thread"},
                                              {"neighbour", "race"}}) {
    EXPECT_TRUE(contains(get_messages(report, kernel), expected_text)) << kernel << "\n" << log;
  }
  EXPECT_EQ(get_messages(report, "fine"), "");
  for (const char* expected_text : {"tiny kernels", "copies", "mistakes.cu:"})
    EXPECT_TRUE(contains(log, expected_text)) << log;
  EXPECT_FALSE(fs::exists(directory_ / "gridfit.json"));
}

TEST_F(Programs, CheckFailFlagSetsTheExitStatus) {
  EXPECT_EQ(run_program({get_built_path("mistakes")}, {"check", "--fail"}).status, 1);
  EXPECT_EQ(run_program({get_built_path("mistakes"), "clean"}, {"check", "--fail"}).status, 0);
}

}  // namespace
}  // namespace gridfit::test
