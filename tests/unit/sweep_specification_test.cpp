// T1 files and the flags that define a sweep.
#include <gtest/gtest.h>

#include <cstring>

#include "harness/compile.hpp"
#include "harness/mutate_json.hpp"
#include "support/subprocess.hpp"
#include "sweep/worker/kernel_compiler.hpp"
#include "sweep/worker/target_options.hpp"
#include "toolkit/cubin.hpp"

namespace gridfit::test {
namespace {

using namespace sweep;

class SweepSpecification : public testing::Test {
 protected:
  Specification read_specification(const char* kernel_patch, const Flags& flags = {}) const {
    Json document = document_;
    document["KernelSpecification"].merge_patch(Json::parse(kernel_patch));
    write_file(directory_ / "t1.json", document.dump());
    return specify(directory_ / "t1.json", flags);
  }

  static std::string format_first_launch(const Specification& specification) {
    const Space space(specification.parameters, specification.constraints, specification.constants);
    return format_launch_config(LaunchCalculator(specification, space)[0].shape);
  }

  static std::vector<float> make_floats(const Specification& specification, size_t index = 0) {
    const Argument& argument = specification.arguments.at(index);
    const std::string bytes = argument.make(argument.fill, specification.make_argument_scope());
    std::vector<float> floats(bytes.size() / sizeof(float));
    std::memcpy(floats.data(), bytes.data(), bytes.size());
    return floats;
  }

  TemporaryDirectory directory_;
  Json document_ = Json::parse(R"({"ConfigurationSpace": {"Conditions": [{"Expression": "width > 1"}],
    "TuningParameters": [{"Name": "width", "Values": "[15]", "Default": 15}]},
    "KernelSpecification": {"Language": "CUDA", "KernelName": "k", "KernelFile": "k.cu", "ProblemSize": [1024],
    "LocalSize": {"X": "block_size_x"}, "GlobalSize": {"X": "3"}, "Arguments": [{"Name": "x", "Type": "float",
    "MemoryType": "Vector", "Size": "width[0] * 100", "FillType": "Random", "FillValue": 20}]}})");
};

TEST_F(SweepSpecification, MatchesKernelTunerOnRandomT1Files) {
  if (!fs::exists(GRIDFIT_KERNEL_TUNER)) GTEST_SKIP() << "scripts/bootstrap --test installs Kernel Tuner";
  const ProcessResult reference =
      run_command({{"python3", GRIDFIT_SOURCE "/tests/unit/kernel_tuner_reference.py", directory_.path()},
                   {},
                   {{"PYTHONPATH", GRIDFIT_KERNEL_TUNER}}});
  ASSERT_EQ(reference.status, 0) << reference.err;
  size_t launch_count = 0;
  for (const Json& expected : Json::parse(reference.out)) {
    const std::string file = expected.at("file");
    SCOPED_TRACE(read_file(file));
    const Specification specification = specify(file, {});
    const Space space(specification.parameters, specification.constraints, specification.constants);
    const LaunchCalculator launches(specification, space);
    ASSERT_EQ(space.size(), expected.at("launches").size());
    for (size_t index = 0; index < space.size(); ++index, ++launch_count) {
      const Shape shape = launches[index].shape;
      const Json launch{
          {"configuration", space.to_json(index)}, {"block", shape.block}, {"grid", shape.grid}};
      ASSERT_EQ(std::ranges::count(expected.at("launches"), launch), 1) << launch << expected.at("launches");
    }
    for (size_t i = 0; i < specification.arguments.size(); ++i)
      ASSERT_EQ(make_floats(specification, i), expected.at("arguments").at(i).get<std::vector<float>>());
  }
  EXPECT_GT(launch_count, 500);
}

TEST_F(SweepSpecification, GridsFollowKernelTuner) {
  const auto format_launch = [&](const char* patch, const Flags& flags = {}) {
    return format_first_launch(read_specification(patch, flags));
  };
  EXPECT_EQ(format_launch("{}"), "<<<1024, 256>>>");
  EXPECT_EQ(format_launch(R"({"ProblemSize": 1000})"), "<<<1000, 256>>>");
  EXPECT_EQ(format_launch(R"({"GridDivX": []})", {.parameters = {"block_size_x=128"}}), "<<<8, 128>>>");
  EXPECT_EQ(format_launch(R"({"GridDivX": ["block_size_x/32"]})", {.parameters = {"block_size_x=48"}}),
            "<<<1024, 48>>>");
  EXPECT_EQ(format_launch("{}", {.size = "2048"}), "<<<8, 256>>>");
  EXPECT_EQ(format_launch("{}", {.block = "64"}), "<<<16, 64>>>");
  EXPECT_EQ(format_launch(R"({"ProblemSize": null})"), "<<<3, 256>>>");
  EXPECT_TRUE(read_specification("{}").warnings.empty());
  EXPECT_TRUE(contains(read_specification(R"({"LocalSize": {"X": 64}})").warnings.at(0), "would use 256"));
}

TEST_F(SweepSpecification, CacheKeyInputsChangeOnlyWithTheLaunch) {
  const Specification specification = read_specification(
      R"({"GridDivX": ["block_size_x / 32"]})", {.parameters = {"block_size_x=48,64", "block_size_z=1"}});
  EXPECT_EQ(format_string_list(specification.block), R"(["block_size_x", "1", "1"])");
  EXPECT_EQ(specification.divisors[0], std::vector<std::string>{"block_size_x / 32"});
  EXPECT_FALSE(specification.divisors[1] || specification.divisors[2]);
  const Space space(specification.parameters, {}, {});
  EXPECT_TRUE(LaunchCalculator(specification, space).has_truncated_term(0));
  EXPECT_FALSE(LaunchCalculator(specification, space).has_truncated_term(1));
}

TEST_F(SweepSpecification, RandomDataIsNormalForKernelTunerAndUniformForKtt) {
  const std::vector<float> normal = make_floats(read_specification("{}"));
  ASSERT_EQ(normal.size(), 1500);
  EXPECT_NEAR(std::ranges::min(normal), -3.5, 1.5);
  EXPECT_NEAR(std::ranges::max(normal), 3.5, 1.5);
  const std::vector<float> uniform = make_floats(read_specification(R"({"ProblemSize": null})"));
  EXPECT_NEAR(std::ranges::min(uniform), 0.1, 0.1);
  EXPECT_NEAR(std::ranges::max(uniform), 19.9, 0.1);
  document_["KernelSpecification"]["Arguments"][0]["RandomSeed"] = 3;
  EXPECT_NE(make_floats(read_specification("{}")), normal);
  EXPECT_NE(make_floats(read_specification(R"({"ProblemSize": null})")), uniform);
}

TEST_F(SweepSpecification, KernelFileMayBeInTheParentDirectory) {
  fs::create_directory(directory_ / "inputs");
  write_file(directory_ / "inputs/t1.json", document_.dump());
  write_file(directory_ / "k.cu", "parent");
  EXPECT_EQ(read_file(specify(directory_ / "inputs/t1.json", {}).file), "parent");
  write_file(directory_ / "inputs/k.cu", "sibling");
  EXPECT_EQ(read_file(specify(directory_ / "inputs/t1.json", {}).file), "sibling");
}

TEST_F(SweepSpecification, MalformedT1FilesThrowNoLibraryException) {
  size_t error_count = 0;
  for (const std::string& text : mutate_json(document_)) {
    write_file(directory_ / "t1.json", text);
    const std::string message =
        get_error_message([&] { format_first_launch(specify(directory_ / "t1.json", {})); });
    EXPECT_FALSE(contains(message, "json.exception")) << message;
    error_count += message.empty() ? 0 : 1;
  }
  EXPECT_GT(error_count, 50);
}

TEST_F(SweepSpecification, MistypedFlagsNameTheCause) {
  write_file(directory_ / "k.cu", "");
  write_file(directory_ / "raw.npy", "12345678");
  const std::map<std::vector<std::string>, std::string> cases{
      {{"--size", "1,000,000"}, "thousands separators"},
      {{"--size", "16,777,216", "-a", "int x[0]"}, "is read as 16x777x216"},
      {{"--size", "8", "-p", "b=1,024"}, "thousands separators"},
      {{"--size", "n", "-a", "int n = 2^20"}, "power with **"},
      {{"--size", "n^2", "-a", "int n = 8"}, "power with **"},
      {{"--size", "8", "--where", "a < 2^4"}, "power with **"},
      {{"--size", "8", "--budget", "nan"}, "--budget: expected a positive number, but got nan"},
      {{"--size", "8", "--tolerance", "nan"}, "--tolerance: expected a non-negative number"},
      {{"--size", "8", "-a", "float x[] = raw.npy"}, "raw.npy has no NumPy header"}};
  for (const auto& [flags, expected] : cases) {
    Command command{{get_gridfit_path(), "sweep", "k.cu", "-p", "a=1"}, directory_.path()};
    command.arguments.insert(command.arguments.end(), flags.begin(), flags.end());
    const ProcessResult result = run_command(command);
    EXPECT_EQ(result.status, 2) << expected;
    EXPECT_TRUE(contains(result.err, expected)) << result.err;
  }
  EXPECT_EQ(make_floats(specify("k.cu", {.size = "8", .arguments = {"float x[2] = i ^ 3"}})),
            (std::vector<float>{3, 2}));
}

TEST_F(SweepSpecification, TargetSuffixIsKeptWhereTheGpuRunsIt) {
  const auto format_options = [](const std::vector<std::string>& options, unsigned architecture) {
    return join(replace_target_options(options, architecture), " ");
  };
  EXPECT_EQ(format_options({"-O3"}, 90), "-O3 -arch=sm_90");
  EXPECT_EQ(format_options({"-arch", "sm_90a", "-O3"}, 90), "-O3 -arch=sm_90a");
  EXPECT_EQ(format_options({"-gencode arch=compute_90a,code=sm_90a", "-I a b"}, 90), "-I a b -arch=sm_90a");
  EXPECT_EQ(format_options({"-gencode=arch=compute_90a,code=sm_90a"}, 90), "-arch=sm_90a");
  EXPECT_EQ(format_options({"--gpu-architecture=sm_100f"}, 103), "-arch=sm_100f");
  EXPECT_EQ(format_options({"-arch=sm_100a", "-arch=sm_70"}, 103), "-arch=sm_103");
  const Source source{R"cu(__global__ void k() { asm volatile("wgmma.fence.sync.aligned;"); })cu",
                      "k",
                      "k.cu",
                      {"-arch=sm_90a"}};
  for (const auto compiler : {compile_with_nvrtc, compile_with_nvcc}) {
    const Binary binary = compiler(source, 90);
    EXPECT_TRUE(toolkit::read_kernel_resources(binary.cubin).contains(binary.symbol));
  }
}

}  // namespace
}  // namespace gridfit::test
