#include "gpu/programs.hpp"

namespace gridfit::test {
namespace {

// Modes 1 to 4 are faster than mode 0, but fail to compile, trap, hang and miscompute, respectively.
constexpr std::string_view kKernel = R"(
  __global__ void twice(int* x, int n) {
    static_assert(mode != 1);
    const int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (mode == 2) __trap();
    while (mode == 3 && *(volatile int*)x >= 0) {}
    if (i < n && (mode != 4 || i % 2 == 0)) x[i] *= 2;
    if (mode == 0) __nanosleep(20000);
  })";

TEST_F(Programs, SweepRecoversFromFailingConfigurationsAndResumes) {
  const auto run_sweep_command = [&](const std::string& blocks, const std::string& modes) {
    const ProcessResult process = run_program(
        {get_gridfit_path(), "sweep", "twice.cu", "-p", "block_size_x=" + blocks, "-p", "mode=" + modes,
         "--size", "n", "-a", "int x[n] = random", "-a", "int n = 1001", "--json", "-"});
    EXPECT_EQ(process.status, 0) << process.err << process.out;
    return Json::parse(process.out);
  };
  write_file(directory_ / "twice.cu", kKernel);
  const Json first = run_sweep_command("128,2048", "range(5)");
  EXPECT_EQ(first.at("best").at("configuration"), Json({{"block_size_x", 128}, {"mode", 0}}));
  std::string failures;
  for (size_t i = 0; i < 5; ++i) failures += first.at("failures").at(i).at("status").get<std::string>() + " ";
  EXPECT_EQ(failures, "compile runtime timeout correctness constraints ");
  EXPECT_TRUE(contains(run_sweep_command("128,64", "0").at("notes").dump(), "identical binary: 1."));

  write_file(directory_ / "twice.cu", format_text("#include <vector>\n{}\nint main() {{}}", kKernel));
  EXPECT_EQ(run_sweep_command("128", "0,4").at("failures").at(0).at("status"), "correctness");
}

TEST_F(Programs, SweepPrefersExpectedResultsToTheBaseline) {
  write_file(directory_ / "scale.cu", R"(
    __constant__ float factor[2];
    __global__ void scale(float* out, const float* in) {
      out[threadIdx.x] = in[threadIdx.x] * factor[which];
      if (which == 1) __nanosleep(20000);
    })");
  const std::array<float, 4> input{1, 2, 3, 4};
  write_file(directory_ / "in.bin", {reinterpret_cast<const char*>(input.data()), sizeof input});
  const ProcessResult process = run_program({get_gridfit_path(),
                                             "sweep",
                                             "scale.cu",
                                             "-p",
                                             "which=0,1",
                                             "--size",
                                             "4",
                                             "--block",
                                             "4",
                                             "-a",
                                             "float out[4]",
                                             "-a",
                                             "float in[] = in.bin",
                                             "-a",
                                             "symbol float factor[2] = i + 2",
                                             "--expect",
                                             "out=3 * (i + 1)",
                                             "--json",
                                             "-",
                                             "--header",
                                             "best.h"});
  ASSERT_EQ(process.status, 0) << process.err << process.out;
  EXPECT_EQ(Json::parse(process.out).at("failures").at(0).at("reason"), "out[0] is 2 and not 3");
  EXPECT_EQ(read_file(directory_ / "best.h"), "#pragma once\n#define which 1\n");
}

TEST_F(Programs, SweepRejectsAFinalistThatFaultsDuringInterleavedTiming) {
  // A single measurement launches a module 4 times, and the interleaved measurement 9 times.
  write_file(directory_ / "late.cu", R"(
    __device__ int launches;
    __global__ void late(int* x) {
      if (fragile && ++launches > 6) __trap();
      if (!fragile) __nanosleep(20000);
      *x = 1;
    })");
  const ProcessResult process = run_program({get_gridfit_path(), "sweep", "late.cu", "-p", "fragile=0,1",
                                             "--size", "1", "--block", "1", "-a", "int x[1]", "--json", "-"});
  ASSERT_EQ(process.status, 0) << process.err << process.out;
  EXPECT_EQ(Json::parse(process.out).at("best").at("configuration").at("fragile"), 0);
}

}  // namespace
}  // namespace gridfit::test
