#include <gtest/gtest.h>
#include <rapidcheck/gtest.h>

#include <cmath>

#include "harness/compile.hpp"
#include "kernel_source/input_file.hpp"
#include "support/text.hpp"

namespace gridfit::test {
namespace {

Extent generate_extent(uint64_t max_size) {
  const auto generate_size = [&] {
    return *rc::gen::resize(100, rc::gen::inRange<uint64_t>(1, 2 + (max_size >> *rc::gen::inRange(0, 20))));
  };
  return {generate_size(), generate_size(), *rc::gen::arbitrary<bool>() ? generate_size() : 1};
}

Resources generate_resources() {
  return {*rc::gen::inRange<uint64_t>(1, 256), *rc::gen::inRange<uint64_t>(0, 49153), 0, 1,
          *rc::gen::element<uint64_t>(1024, 256, 96, 7)};
}

RC_GTEST_PROP(Planner, PlansAreLegalAndCoverTheSize, ()) {
  const Gpu gpu = find_gpu(*rc::gen::element<std::string>("t4", "a100", "rtx 4090", "h200", "b200"));
  const PlanRequest request{generate_extent(60000), generate_resources()};
  const LaunchConfig launch = plan_launch(gpu, request).launch;
  RC_ASSERT(find_launch_errors(gpu, request.resources, launch).empty());
  RC_ASSERT(launch.shape == cover(request.size, launch.shape.block));
}

RC_GTEST_PROP(Planner, NearestLegalLaunchAlwaysExists, ()) {
  const Gpu gpu = find_gpu("h100");
  const Resources resources = generate_resources();
  const LaunchConfig launch{{generate_extent(200000), generate_extent(3000)},
                            *rc::gen::inRange<uint64_t>(0, 300000),
                            {},
                            *rc::gen::arbitrary<bool>()};
  const std::optional<LaunchConfig> nearest = find_nearest_legal_launch(gpu, resources, launch);
  RC_ASSERT(nearest.has_value());
  RC_ASSERT(!find_launch_errors(gpu, resources, launch).empty() || nearest == launch);
}

TEST(Planner, SharedMemoryAboveTheDefaultLimitNeedsTheOptIn) {
  const auto problems = find_launch_errors(find_gpu("h100"), {32, 16}, {{}, 49152, kDefaultSharedLimit - 16});
  ASSERT_EQ(problems.size(), 1U);
  EXPECT_TRUE(contains(
      problems[0], "16 static + 49152 dynamic bytes of shared memory are over the kernel's limit of 49152"));
}

/// Each line of the file holds a kernel, extent, grid, block and microseconds, measured on an H200.
TEST(Planner, AdviceIsNearTheBestMeasuredLaunch) {
  const std::string file = get_environment_variable("GRIDFIT_MEASURED_LAUNCHES");
  if (file.empty()) GTEST_SKIP() << "GRIDFIT_MEASURED_LAUNCHES names no file of timings";
  std::map<std::pair<std::string, Extent>, std::map<Shape, double>> sweeps;
  const std::string text = read_file(file);
  for (const std::string_view line : split(std::string_view(text).substr(text.find('\n')), '\n')) {
    const std::vector<std::string_view> cells = split(line, ',');
    const auto read_extent = [&](size_t column) {
      return parse_extent(
          format_text("{}x{}x{}", cells.at(column), cells.at(column + 1), cells.at(column + 2)), file);
    };
    sweeps[{std::string(cells[0]), read_extent(1)}].emplace(Shape{read_extent(4), read_extent(7)},
                                                            std::stod(std::string(cells.at(10))));
  }
  const Gpu gpu = find_gpu("h200");
  std::map<std::string, advice::KernelInfo> subjects;
  for (const char* name : {"core.ptx", "more.ptx"}) {
    for (const advice::KernelInfo& kernel_info :
         kernel_source::InputFile(get_built_path(name), {}).list_kernels(gpu, ""))
      subjects[demangle_name(kernel_info.symbol)] = kernel_info;
  }
  double log_sum = 0;
  for (const auto& [problem, times] : sweeps) {
    const Shape advised =
        advice::recommend_launch(subjects.at(problem.first), gpu, problem.second, {}).launch.shape;
    ASSERT_TRUE(times.contains(advised)) << problem.first << " " << format_launch_config(advised);
    double best = times.at(advised);
    for (const auto& [shape, time] : times) best = std::min(best, time);
    const double regret = times.at(advised) / best;
    print_text("{} {} {} {:.2f}\n", problem.first, to_string(problem.second), format_launch_config(advised),
               regret);
    log_sum += std::log(regret);
  }
  const double mean = std::exp(log_sum / static_cast<double>(sweeps.size()));
  print_text("geometric mean {:.3f}\n", mean);
  EXPECT_LE(mean, 1.12);
}

TEST(Planner, TheApiPlansWithNoGpu) {
  const ProcessResult process = run_command({{get_built_path("launch_api"), "offline"}});
  EXPECT_EQ(process.status, 0) << process.out << process.err;
}

TEST(Planner, WrongArgumentsGiveOneDiagnostic) {
  for (const auto& [arguments, expected_text] :
       {std::pair{"1.0", "number of arguments"}, {"\"text\", 2", "cannot be converted"}}) {
    const std::string source = format_text(
        "#include <gridfit/gridfit.hpp>\n__global__ void k(float*, int) {{}}\nvoid f() {{ gridfit::launch(k, "
        "9, nullptr, {}); }}",
        arguments);
    const std::string message =
        get_error_message([&] { compile(source, {"-c", "-I" GRIDFIT_SOURCE "/include"}); });
    EXPECT_TRUE(contains(message, expected_text) && contains(message, "1 error detected")) << message;
  }
}

}  // namespace
}  // namespace gridfit::test
