// Programs that embed no PTX for the code that runs, or that another toolkit built.
#include "driver/driver_fixture.hpp"
#include "toolkit/ptxas.hpp"

namespace gridfit::test {
namespace {

/// Returns the command of a scenario that launches a kernel that stores `expression`.
Arguments build_scenario(const TemporaryDirectory& directory, std::string_view expression, Arguments flags) {
  write_file(directory / "kernel.cu", format_text(R"(__device__ int __const_gain;
      extern "C" __global__ void advance(float* out, const float* in, int n) {{
        const int i = blockIdx.x * blockDim.x + threadIdx.x;
        if (i < n) out[i] = {};
      }})",
                                                  expression));
  flags.insert(flags.end(), {"--no-compress", "-fatbin", "kernel.cu", "-o", "kernel.fatbin"});
  toolkit::run_nvcc(flags, directory.path());
  flags.insert(flags.begin(), "nvcc");
  const Json entry{{"directory", "."}, {"file", "kernel.cu"}, {"arguments", flags}};
  write_file(directory / "compile_commands.json", Json::array({entry}).dump());
  return {get_built_path("driver_scenarios"), directory / "kernel.fatbin", "basic"};
}

/// Changes the fat binary as if ptxas 99.9 had built it, which alone reads its PTX.
std::string relabel_toolkit(const TemporaryDirectory& directory) {
  const toolkit::ToolkitVersion version = toolkit::Assembler("").get_version().value();
  std::string image = read_file(directory / "kernel.fatbin");
  for (const auto& [text, replacement] :
       {std::pair{", V" + version.release, ", V99.9"}, {".version 9.", ".version 7."}}) {
    for (size_t at = image.find(text); at != std::string::npos; at = image.find(text))
      image.replace(at, text.size(), replacement);
  }
  write_file(directory / "kernel.fatbin", image);
  return "99.9." + version.build;
}

// The fake driver interprets the PTX for sm_80, which gridfit must not use for the sm_90 cubin.
TEST_F(FakeDriver, MissingPtxIsRecompiled) {
  const Arguments command =
      build_scenario(directory_, "__fmul_rn(in[i], 3)",
                     {"-gencode=arch=compute_90,code=sm_90", "-gencode=arch=compute_80,code=compute_80"});
  tune_program(command);
  expect_skipped("advance", "fixed_kernel", "-p compile_commands.json");

  const std::string source = read_file(directory_ / "kernel.cu");
  write_file(directory_ / "kernel.cu", "#define blockIdx gridDim\n" + source);
  tune_program(command, {"-p", "."});
  expect_skipped("advance", "fixed_kernel", "rebuild the program");

  write_file(directory_ / "kernel.cu", source);
  tune_program(command, {"--budget", "60", "-p", "compile_commands.json"});
  EXPECT_TRUE(contains(find_kernel("advance").at("sizes").at(0).at("plan"), "per thread")) << log_;
  EXPECT_EQ(count_replaced_launches(command), 1) << log_;
}

TEST_F(FakeDriver, AnUnusableCompilationDatabaseIsBadInput) {
  write_file(directory_ / "compile_commands.json", "[]");
  const ProcessResult result = run_program(get_scenario({"basic"}), {"tune", "-p", "."});
  EXPECT_EQ(result.status, 2);
  EXPECT_TRUE(contains(result.err, "has no command that runs nvcc")) << result.err;
}

TEST_F(FakeDriver, ThePtxasThatBuiltTheProgramIsNamedAndThenUsed) {
  const Arguments command = build_scenario(directory_, "__fmul_rn(in[i], 3)", {"-arch=sm_90"});
  const std::string version = relabel_toolkit(directory_);
  tune_program(command);
  EXPECT_TRUE(contains(find_kernel("advance").at("reason"), "needs ptxas " + version)) << log_;
  EXPECT_TRUE(contains(find_kernel("advance").at("reason"), "pip install")) << log_;

  const fs::path bin = directory_ / "venv/lib/python3.13/site-packages/nvidia/cu99/bin";
  fs::create_directories(bin);
  write_file(bin / "ptxas", format_text(R"sh(#!/bin/sh
[ "$1" = --version ] && exec echo 'Cuda compilation tools, release 99.9, V{}'
sed -i 's/^[.]version 7/.version 9/' in.ptx
exec '{}' "$@"
)sh",
                                        version, (directory_ / "ptxas").string()));
  fs::permissions(bin / "ptxas", fs::perms::owner_all);
  environment_["VIRTUAL_ENV"] = directory_ / "venv";
  expect_rewritten(command, "advance", 1);
}

// The fake driver's variants are PTX, so they have no machine code in which the instruction could be found.
TEST_F(FakeDriver, AScaledProductNeedsItsVariantsMachineCodeChecked) {
  tune_program(build_scenario(directory_, "in[i] * in[i + 1] / 2", {"-arch=sm_90"}));
  EXPECT_TRUE(contains(log_, "folds differently in a variant")) << log_;
  EXPECT_FALSE(contains(log_, "per thread")) << log_;
}

}  // namespace
}  // namespace gridfit::test
