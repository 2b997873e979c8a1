#include <gtest/gtest.h>

#include <regex>

#include "compiler/analysis/grid_stride.hpp"
#include "compiler/analysis/kernel_analysis.hpp"
#include "harness/compile.hpp"
#include "support/text.hpp"

namespace gridfit::test {
namespace {

/// Comments such as "// saxpy: regroup."
std::map<std::string, TransformLevel> parse_labels(const std::string& source) {
  std::map<std::string, TransformLevel> labels;
  const std::regex label(R"(// (\w+): (fixed|merge|rewrite|regroup|stride)\.)");
  for (std::sregex_iterator match(source.begin(), source.end(), label); match != std::sregex_iterator();
       ++match) {
    for (const TransformLevel freedom :
         {TransformLevel::fixed, TransformLevel::merge, TransformLevel::rewrite, TransformLevel::regroup,
          TransformLevel::stride}) {
      if (to_string(freedom) == match->str(2)) labels[match->str(1)] = freedom;
    }
  }
  return labels;
}

const compiler::Module& get_example_module() {
  static const compiler::Module module = compiler::parse_module(read_file(get_built_path("freedom.ptx")));
  return module;
}

TEST(TransformLevel, MatchesEveryLabel) {
  const auto labels = parse_labels(read_file(get_built_path("freedom.cu")));
  ASSERT_EQ(labels.size(), get_example_module().get_kernels().size());
  for (const auto& [name, label] : labels) {
    const compiler::Analysis analysis = compiler::analyze_kernel(get_example_module(), name);
    EXPECT_EQ(to_string(analysis.freedom), to_string(label)) << name;
    EXPECT_EQ(analysis.reason.empty(), label != TransformLevel::fixed) << name;
  }
}

TEST(TransformLevel, NeverExceedsOutsideLabels) {
  const std::string file = get_environment_variable("GRIDFIT_LABELLED_KERNELS");
  if (file.empty()) GTEST_SKIP() << "GRIDFIT_LABELLED_KERNELS names no file of labelled kernels";
  const auto labels = parse_labels(read_file(file));
  const compiler::Module module = compiler::parse_module(compile_to_ptx(read_file(file)));
  ASSERT_EQ(labels.size(), module.get_kernels().size());
  for (const compiler::Function* kernel : module.get_kernels()) {
    const std::string name = demangle_name(kernel->name);
    const TransformLevel label = labels.at(name.substr(0, name.find('<')));
    const TransformLevel found = compiler::analyze_kernel(module, kernel->name).freedom;
    // Those labels have no `merge`, and count it as `fixed`.
    EXPECT_LE(found, std::max(label, TransformLevel::merge)) << name;
    EXPECT_GE(found, label == TransformLevel::stride ? label : std::min(label, TransformLevel::rewrite))
        << name;
  }
}

TEST(TransformLevel, AnUnreadAxisIsARaceOnlyWithSeveralThreads) {
  const compiler::Analysis analysis = compiler::analyze_kernel(get_example_module(), "plain_loop");
  EXPECT_EQ(analysis.find_unread_axis({{9, 1, 1}, {256, 1, 1}}), std::nullopt);
  EXPECT_EQ(analysis.find_unread_axis({{9, 1, 1}, {16, 16, 1}}), 1U);
  EXPECT_EQ(analysis.find_unread_axis({{9, 1, 2}, {256, 1, 1}}), 2U);
  EXPECT_EQ(compiler::analyze_kernel(get_example_module(), "dot").find_unread_axis({{9, 1, 1}, {16, 16, 1}}),
            std::nullopt);
}

TEST(TransformLevel, FloatingPointSumsAreDetected) {
  EXPECT_TRUE(compiler::analyze_kernel(get_example_module(), "dot").has_float_sums);
  EXPECT_FALSE(compiler::analyze_kernel(get_example_module(), "sum_from_one").has_float_sums);
}

TEST(TransformLevel, AStrideMayNotWrapItsIndex) {
  const compiler::StructuredKernel kernel = compiler::lower_kernel(get_example_module(), "plain_loop");
  const GridStrideLimits limits =
      compiler::compute_stride_limits(kernel, {{{2, 0, 4}, 2146000000, 2146000000}});
  EXPECT_EQ(limits.max_iterations, 2146000000U);
  EXPECT_EQ(limits.max_threads, 2147483647U - 2146000000U);
  EXPECT_EQ(compiler::compute_stride_limits(kernel, {}).max_threads, 0U);
}

TEST(TransformLevel, ACountedLoopIsProvenOnlyForIndicesOf31Bits) {
  const compiler::StructuredKernel kernel = compiler::lower_kernel(get_example_module(), "counted_long");
  const auto get_limits = [&](int64_t min, int64_t max) {
    return compiler::compute_stride_limits(kernel, {{{2, 0, 8}, min, max}});
  };
  for (const int64_t min : {0, 1000, 1000000}) {
    EXPECT_EQ(get_limits(min, 1000000).max_iterations, 1000000U) << min;
    EXPECT_EQ(get_limits(min, 1000000).max_threads, (2147483647U - 16 - 1000000) / 2) << min;
  }
  EXPECT_EQ(get_limits(0, int64_t{1} << 31).max_threads, 0U);
  EXPECT_EQ(get_limits(-1, 1000).max_threads, 0U);
}

/// The Rewrite tests change the grid only of kernels that have such limits.
TEST(TransformLevel, EveryStrideStyleMayChangeItsGrid) {
  const compiler::Module module = compiler::parse_module(read_file(get_built_path("styles.ptx")));
  for (const char* name : {"stride_1d", "stride_signed_1d", "stride_from_offset_1d", "stride_signed_sum_1d",
                           "stride_range_1d"}) {
    const compiler::Analysis analysis = compiler::analyze_kernel(module, name);
    EXPECT_EQ(to_string(analysis.freedom), "stride") << name;
    for (const int64_t min : {0, 509}) {
      const std::vector<ScalarRule> scalars{{{4, 0, 4}, min, 509}, {{7, 0, 4}, 3, 3}};
      EXPECT_GT(compiler::compute_stride_limits(analysis.kernel, scalars).max_threads, 0U) << name << min;
    }
  }
}

}  // namespace
}  // namespace gridfit::test
