// Divisions in the forms that nvcc emits, and the delinearizations that they imply.
#include "compiler/ir/build_division.hpp"

#include <gtest/gtest.h>

#include <cstring>
#include <random>
#include <regex>

#include "compiler/analysis/delinearization.hpp"
#include "compiler/analysis/kernel_analysis.hpp"
#include "compiler/ir/build_arithmetic.hpp"
#include "compiler/pipeline.hpp"
#include "harness/compile.hpp"
#include "harness/interpreter.hpp"

namespace gridfit::test {
namespace {

using compiler::Interval;
using compiler::Wide;

/// Runs the PTX that replaces a division by a constant.
Wide run_reciprocal_division(Wide dividend, int64_t divisor, unsigned bits, const Interval& range) {
  compiler::ValueTable values;
  const compiler::ValueId id =
      divide(values, values.create_node_result(bits, range), values.constant(bits, divisor), range.low < 0);
  std::string code = lower_division_to_reciprocal(values, values[id]).value_or("");
  code = std::regex_replace(code, std::regex(R"(\$)"), "%r");
  const std::string text = format_text(
      ".version 8.0\n.target sm_90\n.address_size 64\n.entry one(.param .u64 out) {{\n"
      ".reg .b{0} %r0, %r1, %r4; .reg .b64 %r3, %out;\n"
      "ld.param.u64 %out, [out]; mov.b{0} %r1, {1}; {2}; st.global.b{0} [%out], %r0; ret; }}",
      bits, static_cast<int64_t>(dividend), code);
  Interpreter machine;
  uint64_t out = machine.allocate(std::string(bits / 8, '\0'));
  const std::array<void*, 1> arguments{&out};
  machine.launch(compiler::parse_module(text), "one", {}, arguments.data());
  int64_t result = 0;
  std::memcpy(&result, machine.at(out).data(), bits / 8);
  return range.low < 0 ? compiler::wrap_to_width(result, bits) : result;
}

TEST(Division, AReciprocalIsExactAtTheEndsOfEveryRange) {
  std::mt19937_64 random(1);
  for (int round = 0; round < 300; ++round) {
    const int64_t power = int64_t{2} << random() % 29;
    const int64_t divisor = power + 1 + static_cast<int64_t>(round % 2 == 0 ? 0 : random() % (power - 1));
    for (const auto& [bits, range] : {std::pair{32U, Interval{0, INT32_MAX}},
                                      {32U, Interval::get_type_range(32, true)},
                                      {32U, Interval::get_type_range(32, false)},
                                      {64U, Interval{0, INT64_MAX}},
                                      {64U, Interval::get_type_range(32, true)}}) {
      for (const Wide end : {range.low, range.high}) {
        const Wide multiple = end / divisor * divisor;
        for (const Wide dividend : {end, multiple, multiple + (multiple > 0 ? -1 : 1)})
          ASSERT_TRUE(run_reciprocal_division(dividend, divisor, bits, range) == dividend / divisor)
              << static_cast<int64_t>(dividend) << " / " << divisor;
      }
    }
  }
}

TEST(Division, AFlatTransposeIsDelinearizedAndVectorizesLoadsAndStores) {
  const std::vector<std::pair<std::string, std::string>> forms{
      {"int", "n"},    {"size_t", "n"},      {"int", "224"}, {"unsigned", "224"}, {"size_t", "224"},
      {"int", "1000"}, {"unsigned", "1000"}, {"int", "256"}, {"size_t", "256"}};
  std::string source;
  for (size_t i = 0; i < forms.size(); ++i) {
    source += format_text(
        "extern \"C\" __global__ void turn{0}(const float* in, float* out, int n) {{\n"
        "{1} i = ({1})blockIdx.x * blockDim.x + threadIdx.x; out[i % {2} * {2} + i / {2}] = in[i]; }}\n",
        i, forms[i].first, forms[i].second);
  }
  const compiler::Module module = compiler::parse_module(compile_to_ptx(source));
  for (size_t i = 0; i < forms.size(); ++i) {
    const uint64_t side = forms[i].second == "n" ? 600 : std::stoul(forms[i].second);
    const Extent grid{side * side / 64, 1, 1};
    const Preconditions preconditions{
        {64, 1, 1}, grid, grid, 0, {{{2, 0, 4}, 600, 600}}, {{{0, 0, 8}, 16}, {{1, 0, 8}, 16, true}}, true};
    const compiler::StructuredKernel kernel =
        compiler::analyze_kernel(module, format_text("turn{}", i)).kernel;
    const Delinearization delinearization = compiler::infer_delinearization(kernel, preconditions);
    EXPECT_EQ(delinearization, (Delinearization{side, 0})) << i;
    const std::string variant =
        compiler::compile_variant(kernel, preconditions,
                                  {.mapping = {{4, 4, 1}, 4, {0, 1, 2}, delinearization}})
            .ptx;
    EXPECT_TRUE(contains(variant, "ld.global.nc.v4") && contains(variant, "st.global.v4")) << variant;
  }
}

TEST(Division, BlocksAreRowsOnlyIfTheKernelUsesTheThreadIndexAlone) {
  const compiler::Module module = compiler::parse_module(compile_to_ptx(
      "extern \"C\" __global__ void rows(float* a, float* b) { a[blockIdx.x * blockDim.x + threadIdx.x] = "
      "b[threadIdx.x]; }\n"
      "extern \"C\" __global__ void flat(float* a) { a[blockIdx.x * 96 + threadIdx.x] = 1; }"));
  const Preconditions preconditions{{96, 1, 1}, {50, 1, 1}, {50, 1, 1}};
  EXPECT_EQ(compiler::infer_delinearization(compiler::analyze_kernel(module, "rows").kernel, preconditions),
            (Delinearization{96, 0}));
  EXPECT_EQ(compiler::infer_delinearization(compiler::analyze_kernel(module, "flat").kernel, preconditions),
            Delinearization{});
}

}  // namespace
}  // namespace gridfit::test
