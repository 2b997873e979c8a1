#include <gtest/gtest.h>

#include <cmath>
#include <regex>

#include "harness/compile.hpp"

namespace gridfit::test {
namespace {

TEST(Loops, MatchSerialLoopsOnTheCpu) {
  const ProcessResult process = run_command({{get_built_path("loops_api"), "cpu"}});
  EXPECT_EQ(process.status, 0) << process.out << process.err;
}

TEST(Loops, ExampleRunsForEachMapAndDispatch) {
  EXPECT_EQ(run_command({{get_built_path("../examples/loops")}}).out, "3 64\n");
}

TEST(Loops, CrossoverExampleMeasuresGrowingSizesAndReportsTheirCrossover) {
  const ProcessResult process = run_command({{get_built_path("../examples/crossover")}});
  ASSERT_EQ(process.status, 0) << process.err;
  SCOPED_TRACE(process.out);
  struct Row {
    uint64_t element_count;
    double cpu_us;
    std::array<double, 2> gpu_us;
  };
  std::vector<Row> rows;
  const std::regex row_pattern(R"(\n +(\d+) +(\S+) +(\S+) +(\S+))");
  for (std::sregex_iterator match(process.out.begin(), process.out.end(), row_pattern), end; match != end;
       ++match) {
    rows.push_back({std::stoull(match->str(1)),
                    std::stod(match->str(2)),
                    {std::stod(match->str(3)), std::stod(match->str(4))}});
  }
  ASSERT_GE(rows.size(), 2U);
  for (size_t i = 0; i < rows.size(); ++i) {
    EXPECT_EQ(rows[i].element_count, uint64_t{300} << 2 * i);
    EXPECT_TRUE(std::isfinite(rows[i].cpu_us) && rows[i].cpu_us > 0) << "row " << i;
  }
  // The table ends at 20 million elements or at 0.2 s, and the time must grow with the work.
  EXPECT_TRUE(4 * rows.back().element_count >= 20'000'000 || rows.back().cpu_us >= 2e5);
  EXPECT_GT(rows.back().cpu_us, 20 * rows.front().cpu_us);

  for (const auto& [column, location] : {std::pair{0, "GPU"}, {1, "host"}}) {
    std::smatch conclusion;
    const std::regex pattern(
        format_text(R"(on the {}, the GPU (?:wins from (\d+) elements|does not win))", location));
    ASSERT_TRUE(std::regex_search(process.out, conclusion, pattern)) << location;
    const uint64_t crossover =
        conclusion[1].matched ? std::stoull(conclusion[1]) : 4 * rows.back().element_count;
    // Printed times are rounded, so equal times are consistent with either conclusion.
    for (const Row& row : rows) {
      if (row.element_count >= crossover) {
        EXPECT_LE(row.gpu_us[column], row.cpu_us) << location;
      }
      if (4 * row.element_count == crossover) {
        EXPECT_GE(row.gpu_us[column], row.cpu_us) << location;
      }
    }
  }
}

TEST(Loops, WrongFunctionSignatureGivesOneDiagnostic) {
  const std::string source = R"(
    #include <gridfit/loops.cuh>
    #include <vector>
    struct Negate { __host__ __device__ float operator()(float x) const { return -x; } };
    void add(std::vector<float>& a) { gridfit::map(gridfit::automatic, a, Negate{}, a, a); })";
  const std::string message =
      get_error_message([&] { compile(source, {"-c", "-I" GRIDFIT_SOURCE "/include"}); });
  EXPECT_TRUE(contains(message, "one element of each input") && contains(message, "1 error detected"))
      << message;
}

}  // namespace
}  // namespace gridfit::test
