// The rounding guard: finding the PTX of the code that runs, and making its rounding explicit.
#include "kernel_source/image_source.hpp"

#include <gtest/gtest.h>

#include <atomic>

#include "compiler/pipeline.hpp"
#include "harness/compile.hpp"
#include "toolkit/cubin.hpp"

namespace gridfit::test {
namespace {

constexpr const char* kSource = R"(
__constant__ float scale[4];
__device__ __noinline__ float helper(float v) { return v * scale[1] - v * v; }
extern "C" __global__ void other(float* y) { y[threadIdx.x] = scale[0]; }
extern "C" __global__ void kernel(const float* a, float* y, double* z) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  y[i] = a[i] * a[i + 1] - a[i + 2] * a[i + 3];
#if __CUDA_ARCH__ >= 900
  y[i + 1] = helper(a[i]) / a[i + 5] + 1;
#endif
  z[i] = pow(z[i], z[i + 1]);
})";

const kernel_source::LoadTarget kHopper{90, 90};

int count_operations(const std::vector<compiler::Step>& steps, std::string_view start) {
  int count = 0;
  for (const compiler::Step& step : steps) {
    count += (step.operation.text.starts_with(start) ? 1 : 0) + count_operations(step.body, start) +
             count_operations(step.otherwise, start);
  }
  return count;
}

class Builds : public testing::TestWithParam<std::tuple<std::string, int>> {};

TEST_P(Builds, GetTheContractionsOfTheirMachineCode) {
  const auto& [flag, fused] = GetParam();
  const std::string image = compile(kSource, {"-fatbin", "-arch=sm_90", flag});
  kernel_source::ImageSource sources({image});
  const kernel_source::Source source = sources.find("kernel", kHopper);
  ASSERT_EQ(source.analysis.reason, "");
  const toolkit::Assembler assembler("");
  const compiler::StructuredKernel kernel = kernel_source::make_contraction_explicit(source, assembler);
  EXPECT_EQ(count_operations(kernel.steps, "fma.rn.f32") + count_operations(kernel.steps, "fma.rn.ftz.f32"),
            fused);
  for (const char* unrounded : {"mul.f", "add.f", "sub.f"})
    EXPECT_EQ(count_operations(kernel.steps, unrounded), 0);
  EXPECT_NO_THROW(assembler.assemble(
      compiler::compile_variant(kernel, {.block = {64, 1, 1}}, {.mapping = {{2, 1, 1}, 2}}).ptx, "sm_90"));
}

INSTANTIATE_TEST_SUITE_P(, Builds,
                         testing::Values(std::tuple{"-O3", 2}, std::tuple{"-lineinfo", 2},
                                         std::tuple{"-rdc=true", 2}, std::tuple{"-maxrregcount=32", 2},
                                         std::tuple{"-fmad=false", 0}, std::tuple{"-G", 0},
                                         std::tuple{"--use_fast_math", 3}),
                         [](const auto& test) { return std::to_string(test.index); });

/// Of a kernel that stores `expression`, over the loads a, b, c and d and the parameter p.
compiler::StructuredKernel lower_expression(const std::string& type, const std::string& expression,
                                            const std::string& flag, unsigned architecture = 90) {
  const std::string code = format_text(R"(extern "C" __global__ void kernel(const {0}* x, {0}* y, {0} p) {{
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    {0} a = x[i], b = x[i + 1], c = x[i + 2], d = x[i + 3];
    y[i] = {1};
  }})",
                                       type, expression);
  kernel_source::ImageSource sources(
      {compile(code, {"-fatbin", format_text("-arch=sm_{}", architecture), flag})});
  return kernel_source::make_contraction_explicit(sources.find("kernel", {architecture, architecture}),
                                                  toolkit::Assembler(""));
}

TEST(Source, SubtractedMultiplesAreFused) {
  for (const char* type : {"float", "double"})
    EXPECT_EQ(count_operations(lower_expression(type, "(a - 5 * b) * (c - 3 * d)", "-O3").steps, "fma.rn"), 2)
        << type;
}

TEST(Source, SubtractedMultiplesOfAParameterAreFused) {
  for (const unsigned architecture : {86, 90, 100, 120})
    EXPECT_EQ(count_operations(lower_expression("float", "(a - p * (b - c)) * d", "-O3", architecture).steps,
                               "fma.rn"),
              1)
        << architecture;
}

TEST(Source, FastDivisionsAreFused) {
  EXPECT_EQ(
      count_operations(lower_expression("float", "(y[i + 1] = a * b, y[i + 2] - c * d / (sqrtf(a) + 1e-8f))",
                                        "--use_fast_math")
                           .steps,
                       "fma.rn"),
      1);
}

// One instruction does both products, and so overflows later than two would.
TEST(Source, AScaledProductStaysOneOperation) {
  const std::vector<std::pair<std::string, std::string>> cases{{"a * b * 0.25f", "-O3"},
                                                               {"a * a * 4", "-O3"},
                                                               {"p * a / 8", "-O3"},
                                                               {"a * -0.2f * 0.5f", "-O3"},
                                                               {"__fmul_rn(a * b, 8)", "-O3"},
                                                               {"__fdividef(a, b) * 0.5f", "-O3"},
                                                               {"a / b * 0.5f", "-prec-div=false"},
                                                               {"a / b * 0.5f", "--use_fast_math"},
                                                               {"a * b / 4", "--use_fast_math"}};
  for (const auto& [expression, flag] : cases) {
    const compiler::StructuredKernel kernel = lower_expression("float", expression, flag);
    EXPECT_EQ(count_operations(kernel.steps, "mul.rn.scaled"), 1) << expression;
    EXPECT_NO_THROW(kernel_source::assemble_variant(
        compiler::compile_variant(kernel, {.block = {64, 1, 1}}, {.mapping = {{2, 1, 1}, 2}}).ptx,
        [](const std::string& ptx) { return toolkit::Assembler("").assemble(ptx, "sm_90"); }))
        << expression;
  }
}

TEST(Source, ScaledProductsSurviveBoundsChecksAndLoops) {
  kernel_source::ImageSource sources(
      {compile(R"(extern "C" __global__ void kernel(const float* x, float* y, int n) {
    const int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i >= n) return;
    float largest = (x[i] + 1) * x[i + n] / 2;
    for (int j = 0; j < n; ++j) largest = fmaxf(largest, x[i + j * n] * 0.3f / 4);
    y[i] = largest;
  })",
               {"-fatbin", "-arch=sm_90"})});
  const toolkit::Assembler assembler("");
  const compiler::StructuredKernel kernel =
      kernel_source::make_contraction_explicit(sources.find("kernel", kHopper), assembler);
  for (const bool masked : {false, true}) {
    const std::string variant =
        compiler::compile_variant(kernel, {.block = {64, 1, 1}},
                                  {.mapping = {{4, 1, 1}, 1}, .masked = masked, .unroll = 2})
            .ptx;
    EXPECT_TRUE(contains(variant, "mul.rn.scaled"));
    EXPECT_NO_THROW(kernel_source::assemble_variant(variant, [&](const std::string& ptx) {
      return assembler.assemble(ptx, "sm_90");
    })) << masked;
  }
}

TEST(Source, OtherProductsWithAPowerOfTwoStaySeparate) {
  for (const char* flag : {"-O3", "--use_fast_math"})
    EXPECT_EQ(count_operations(lower_expression("float", "0.25f * a * b", flag).steps, "mul.rn"), 2) << flag;
  EXPECT_EQ(count_operations(lower_expression("double", "a * b * 0.25", "-O3").steps, "mul.rn"), 2);
}

TEST(Source, ApproximateDivisionsAreFused) {
  for (const auto& [expression, flag] : {std::pair{"__fdividef(a, b) + p", "-O3"},
                                         {"1 - __fdividef(1.0f, 1 + a)", "-O3"},
                                         {"__fdividef(a, b) - p * b", "-O3"},
                                         {"c - __fdividef(a, 3.0f)", "-O3"},
                                         {"a / b + c", "-prec-div=false"}})
    EXPECT_EQ(count_operations(lower_expression("float", expression, flag).steps, "fma.rn"), 1) << expression;
}

TEST(Source, AFastReciprocalNeedsNoProduct) {
  const compiler::StructuredKernel kernel =
      lower_expression("float", "__fdividef(1.0f, rsqrtf(a)) * p", "--use_fast_math");
  EXPECT_EQ(count_operations(kernel.steps, "mul.rn"), 1);
}

// The difference can neither keep its comparison with .rn, nor stay unrounded after the division.
TEST(Source, ADifferenceThatIsComparedWithZeroIsMadeExplicit) {
  const compiler::StructuredKernel kernel = lower_expression(
      "float",
      "(y[i + 1] = __fdividef(a, b), y[i + 2] = __fdividef(a, b) - c, __fdividef(a, b) - c > 0 ? p : d)",
      "-O3");
  EXPECT_EQ(count_operations(kernel.steps, "sub.rn"), 1);
  EXPECT_EQ(count_operations(kernel.steps, "fma"), 0);
}

TEST(Source, ARefusalNamesTheSourceLine) {
  const auto get_refusal = [](const std::string& expression, const char* flag) {
    return get_error_message([&] {
      const std::string code = format_text(R"(extern "C" __global__ void kernel(float* y) {{
        const float a = y[threadIdx.x], b = y[threadIdx.x + 32];
        y[threadIdx.x] = {};
      }})",
                                           expression);
      kernel_source::ImageSource sources(
          {compile(code, {"-fatbin", "-arch=sm_90", "-prec-div=false", flag})});
      kernel_source::make_contraction_explicit(sources.find("kernel", kHopper), toolkit::Assembler(""));
    });
  };
  // ptxas fuses the product that ends its expansion of `rcp.approx`.
  const std::string refusal = get_refusal("1 / a + b", "-lineinfo");
  EXPECT_TRUE(contains(refusal, "kernels.cu:3; fmaf or __fadd_rn")) << refusal;
  EXPECT_TRUE(contains(get_refusal("1 / a + b", "-O3"), "-lineinfo"));
  EXPECT_EQ(get_refusal("__fadd_rn(1 / a, b)", "-lineinfo"), "");
}

// Each product has one use, in another basic block, and only some are fused.
TEST(Source, TheLineTableReplacesASearch) {
  std::string body;
  for (int k = 0; k < 120; ++k) {
    body += format_text("{{ double t = x[{0}] * x[{0} + 1]; {1} y[{0}] = t - x[{0} + 2]; }}\n", 4 * k,
                        k % 3 == 0 ? format_text("y[{}] = 1 / x[{}];", 4 * k + 1, 4 * k + 3) : "");
  }
  kernel_source::ImageSource sources(
      {compile(format_text("extern \"C\" __global__ void kernel(const double* x, double* y) {{ {} }}", body),
               {"-fatbin", "-arch=sm_90"})});
  kernel_source::Source source = sources.find("kernel", kHopper);
  source.cubin = nullptr;
  const toolkit::Assembler assembler("");
  std::atomic<int> run_count = 0;
  const compiler::StructuredKernel kernel =
      kernel_source::make_contraction_explicit(source, assembler, [&](const std::string& ptx) {
        ++run_count;
        return assembler.assemble(ptx, "sm_90");
      });
  EXPECT_EQ(count_operations(kernel.steps, "fma.rn"), 80);
  EXPECT_EQ(run_count, 3);
}

TEST(Source, AFamilyTargetGetsItsOwnPtx) {
  const std::string image = compile(R"(extern "C" __global__ void kernel(int* y) {
#ifdef __CUDA_ARCH_FAMILY_SPECIFIC__
    __syncthreads();
#endif
    y[blockIdx.x * blockDim.x + threadIdx.x] = 1;
  })",
                                    {"-fatbin", "-gencode=arch=compute_100f,code=[sm_100f,compute_100f]",
                                     "-gencode=arch=compute_100,code=compute_100"});
  kernel_source::ImageSource sources({image});
  const kernel_source::Source source = sources.find("kernel", {100, 103});
  ASSERT_NE(source.cubin, nullptr);
  EXPECT_EQ(source.cubin->architecture.name(), "sm_100f");
  EXPECT_EQ(source.analysis.freedom, TransformLevel::merge);
}

// This is why docs/safety.md cannot promise a double NaN's sign and payload: the GPU takes them from one of
// the operands, and PTX has no way to say which. If this test fails, ptxas may have gained one.
TEST(Source, PtxasIgnoresTheOrderOfDoubleOperands) {
  const auto assemble = [](std::string_view instruction) {
    const std::string cubin = toolkit::Assembler("").assemble(format_text(R"(.version 8.0
      .target sm_90
      .address_size 64
      .entry kernel(.param .u64 p) {{
        .reg .u64 %p;
        .reg .f64 %a, %b, %c;
        ld.param.u64 %p, [p];
        ld.global.f64 %a, [%p];
        ld.global.f64 %b, [%p + 8];
        ld.global.f64 %c, [%p + 16];
        {};
        st.global.f64 [%p + 24], %c;
      }})",
                                                                          instruction),
                                                              "sm_90");
    return std::string(toolkit::find_machine_code(cubin, "kernel").value());
  };
  EXPECT_EQ(assemble("add.rn.f64 %c, %a, %b"), assemble("add.rn.f64 %c, %b, %a"));
  EXPECT_EQ(assemble("fma.rn.f64 %c, %a, %b, %c"), assemble("fma.rn.f64 %c, %b, %a, %c"));
  EXPECT_NE(assemble("sub.rn.f64 %c, %a, %b"), assemble("sub.rn.f64 %c, %b, %a"));
}

TEST(Source, PtxOfAnotherCompilationIsNotUsed) {
  const std::string image = compile(kSource, {"-fatbin", "-gencode=arch=compute_90,code=sm_90",
                                              "-gencode=arch=compute_80,code=compute_80"});
  const kernel_source::Source source = kernel_source::ImageSource({image}).find("kernel", kHopper);
  EXPECT_EQ(source.analysis.freedom, TransformLevel::fixed);
  EXPECT_TRUE(contains(source.analysis.reason, "-arch=sm_90"));
  EXPECT_TRUE(contains(source.analysis.reason, "-p compile_commands.json"));
}

TEST(Source, MachineCodeThatThePtxDoesNotGiveIsRefused) {
  const std::string image = compile(kSource, {"-fatbin", "-arch=sm_90"});
  kernel_source::ImageSource sources({image});
  kernel_source::Source source = sources.find("kernel", kHopper);
  const toolkit::CodeObject unfused{{90}, compile(kSource, {"-cubin", "-arch=sm_90", "-Xptxas=-fmad=false"})};
  source.cubin = &unfused;
  EXPECT_TRUE(contains(
      get_error_message([&] { kernel_source::make_contraction_explicit(source, toolkit::Assembler("")); }),
      "options that are not recorded"));
}

}  // namespace
}  // namespace gridfit::test
