// Recovering the PTX of a program that embeds none.
#include <gtest/gtest.h>

#include "harness/compile.hpp"
#include "kernel_source/image_source.hpp"
#include "support/json.hpp"
#include "toolkit/cubin.hpp"
#include "toolkit/elf.hpp"
#include "toolkit/fatbin_reader.hpp"

namespace gridfit::test {
namespace {

constexpr const char* kRecompiledSource = R"(
__device__ float first, second;
namespace {
__global__ void kernel(float* y) { y[blockIdx.x * blockDim.x + threadIdx.x] *= VARIABLE + 2; }
}
__global__ void other(float* y) { y[0] = first + second; }
void launch(float* y) { kernel<<<1, 1>>>(y); }
)";

class Recompilation : public testing::Test {
 protected:
  void build(std::vector<std::string> flags) {
    write_file(directory_ / "kernels.cu", kRecompiledSource);
    flags.insert(flags.end(), {"-DVARIABLE=first", "-x", "cu", "-c", "kernels.cu", "-o", "kernels.o"});
    toolkit::run_nvcc(flags, directory_.path());
    arguments_ = flags;
    arguments_.insert(arguments_.begin(), "nvcc");
    object_ = read_file(directory_ / "kernels.o");
    const toolkit::FatbinContents contents = toolkit::extract_file(directory_ / "kernels.o");
    ASSERT_TRUE(contents.ptx.empty());
    for (const auto& [symbol, resources] : toolkit::read_kernel_resources(contents.cubins.at(0).bytes)) {
      if (!symbol.contains("other")) symbol_ = symbol;
    }
  }

  const kernel_source::Source& find_source() {
    const Json host_entry{{"directory", "."}, {"file", "main.cpp"}, {"command", "c++ -c main.cpp"}};
    const Json entry{{"directory", "."}, {"file", "kernels.cu"}, {"arguments", arguments_}};
    write_file(directory_ / "compile_commands.json", Json::array({host_entry, entry}).dump());
    recompiler_.emplace(directory_.path());
    std::vector<std::string_view> files = toolkit::list_images(object_);
    const toolkit::Elf elf(object_);
    // With -rdc, the linked image, which has no PTX either, comes before the object's.
    if (files.empty()) files.assign(2, elf.get_contents(elf.get_section("__nv_relfatbin")));
    image_.emplace(files, &*recompiler_);
    return source_ = image_->find(symbol_, {90, 90});
  }

  void expect_refused(std::string_view reason) {
    const kernel_source::Source& source = find_source();
    EXPECT_EQ(source.ptx, nullptr);
    EXPECT_EQ(source.analysis.freedom, TransformLevel::fixed);
    EXPECT_TRUE(contains(source.analysis.reason, reason)) << source.analysis.reason;
  }

  void replace_argument(const std::string& argument, const std::string& replacement) {
    std::ranges::replace(arguments_, argument, replacement);
  }

  static constexpr const char* kRealTarget = "-gencode=arch=compute_90,code=sm_90";

  TemporaryDirectory directory_;
  std::vector<std::string> arguments_;
  std::string object_;
  std::string symbol_;
  std::optional<kernel_source::Recompiler> recompiler_;
  std::optional<kernel_source::ImageSource> image_;
  kernel_source::Source source_;
};

class RecompiledBuilds : public Recompilation, public testing::WithParamInterface<const char*> {};

TEST_P(RecompiledBuilds, PassTheRoundingGuard) {
  build({kRealTarget, GetParam()});
  const kernel_source::Source& source = find_source();
  ASSERT_EQ(source.analysis.reason, "");
  EXPECT_EQ(source.analysis.freedom, TransformLevel::regroup);
  EXPECT_NO_THROW(kernel_source::make_contraction_explicit(source, toolkit::Assembler("")));
}

INSTANTIATE_TEST_SUITE_P(, RecompiledBuilds,
                         testing::Values("-O3", "-lineinfo", "-rdc=true",
                                         "-gencode=arch=compute_80,code=sm_80"),
                         [](const auto& test) { return std::to_string(test.index); });

TEST_F(Recompilation, NativeMeansTheGpuThatRunsTheKernel) {
  build({kRealTarget});
  replace_argument(kRealTarget, "-arch=native");
  fs::remove(directory_ / "kernels.o");
  EXPECT_EQ(find_source().analysis.reason, "");
  EXPECT_FALSE(fs::exists(directory_ / "kernels.o"));
}

TEST_F(Recompilation, OtherMachineCodeIsRefused) {
  build({kRealTarget});
  replace_argument("-DVARIABLE=first", "-DVARIABLE=second");
  expect_refused("kernels.cu now compiles to other machine code");
}

TEST_F(Recompilation, ACompilerErrorIsReported) {
  build({kRealTarget});
  replace_argument("-DVARIABLE=first", "-DVARIABLE=third");
  expect_refused("\"third\" is undefined");
}

TEST_F(Recompilation, AKernelOfAnotherBuildCompilesNothing) {
  build({kRealTarget});
  write_file(directory_ / "kernels.o", "");
  expect_refused("is in no object file");
}

}  // namespace
}  // namespace gridfit::test
