// Variants against their originals, in the interpreter.
#include <gtest/gtest.h>

#include <algorithm>
#include <ranges>
#include <regex>

#include "compiler/analysis/grid_stride.hpp"
#include "compiler/analysis/symbolic_thread.hpp"
#include "compiler/coarsen/coarsener.hpp"
#include "compiler/pipeline.hpp"
#include "harness/compile.hpp"
#include "harness/generator.hpp"
#include "harness/interpreter.hpp"
#include "harness/pairs.hpp"
#include "toolkit/ptxas.hpp"
#include "variant/argument_buffer.hpp"

namespace gridfit::test {
namespace {

std::array<std::string, 4> run_kernel(const compiler::Module& module,
                                      const compiler::StructuredKernel& kernel, Problem problem,
                                      const Pair* pair) {
  Interpreter machine;
  std::array<uint64_t, 4> allocations{};
  std::ranges::transform(problem.buffers, allocations.begin(),
                         [&](const std::string& bytes) { return machine.allocate(bytes); });
  std::array<uint64_t, 4> addresses = allocations;
  const std::vector<void*> arguments = problem.make_arguments(addresses);
  if (pair == nullptr) {
    machine.launch(module, kernel.name, problem.shape, arguments.data(), problem.shared_bytes);
  } else {
    std::vector<uint64_t> variables;
    for (const compiler::Variable& variable : kernel.variables)
      variables.push_back(machine.variable(variable));
    const LaunchGeometry& geometry = pair->geometry;
    VariantArguments extended;
    machine.launch(module, variant_abi::kEntryName, geometry.get_shape(problem.shape, true).value_or(Shape{}),
                   extended.assemble(arguments, geometry.get_logical_grid(problem.shape), variables),
                   geometry.shared_bytes);
  }
  std::ranges::transform(allocations, problem.buffers.begin(),
                         [&](uint64_t allocation) { return machine.at(allocation); });
  return problem.buffers;
}

/// Returns whether the outputs were compared. An InternalError fails the test like any other Error.
bool compare_outputs(const compiler::Module& original, const compiler::Module& variant,
                     const compiler::StructuredKernel& kernel, const Pair& pair, const Problem& problem) {
  SCOPED_TRACE(describe(pair, problem));
  std::array<std::string, 4> expected;
  const std::string original_error =
      get_error_message([&] { expected = run_kernel(original, kernel, problem, nullptr); });
  if (contains(original_error, "does not end"))
    return false;  // one thread exceeds the interpreter's step limit
  EXPECT_EQ(original_error, "");
  try {
    EXPECT_TRUE(run_kernel(variant, kernel, problem, &pair) == expected);
    return true;
  } catch (const Unsupported&) {
    return false;  // the variant exceeds the interpreter's limit on basic blocks
  } catch (const Error& error) {
    ADD_FAILURE() << error.what();
    return false;
  }
}

/// Draws `variant_count` variants of each kernel, and assembles the first. Returns the number of variants
/// whose output was compared on at least one problem.
int compare_all(const std::string& text, uint64_t seed, int variant_count) {
  const compiler::Module module = compiler::parse_module(text);
  const toolkit::Assembler assembler("");
  int compared_count = 0;
  for (const compiler::Function* function : module.get_kernels()) {
    SCOPED_TRACE(format_text("{}, seed {}", function->name, seed));
    const compiler::Module original = compiler::extract_kernel(module, function->name);
    const compiler::Analysis analysis = compiler::analyze_kernel(original, function->name);
    // A loop may test what a volatile load gave, which looks like polling.
    if (!contains(text, "ld.volatile") || !contains(analysis.reason, "polls")) {
      EXPECT_EQ(analysis.reason, "");
    }
    for (int i = 0; i < variant_count && analysis.freedom != TransformLevel::fixed; ++i) {
      std::mt19937_64 random(seed * 1000 + static_cast<uint64_t>(i) +
                             std::hash<std::string>{}(function->name));
      const std::optional<Pair> pair = generate_pair(analysis, random);
      if (!pair) continue;
      for (const char* miscompiled : {"mul.hi.s32", "mul.hi.u32", "mad.hi.s32", "mad.hi.u32"})
        EXPECT_FALSE(contains(pair->ptx, miscompiled));
      if (i == 0) assembler.assemble(pair->ptx, "sm_90");
      const compiler::Module variant = compiler::parse_module(pair->ptx);
      bool is_compared = false;
      for (const Problem& problem : pair->problems)
        is_compared |= compare_outputs(original, variant, analysis.kernel, *pair, problem);
      compared_count += is_compared ? 1 : 0;
    }
  }
  return compared_count;
}

TEST(Rewrite, CommonStylesKeepTheirOutput) {
  EXPECT_GT(compare_all(read_file(get_built_path("styles.ptx")), 1, 30), 700);
}

TEST(Rewrite, LogicalThreadsShareLocalMemoryOnlyIfItsContentsAreEqual) {
  const compiler::StructuredKernel kernel =
      compiler::analyze_kernel(compiler::parse_module(read_file(get_built_path("styles.ptx"))),
                               "shared_angle_2d")
          .kernel;
  const std::string variant =
      compiler::compile_variant(kernel, {.block = {16, 16, 1}}, {.mapping = {{2, 2, 1}, 2}}).ptx;
  for (const size_t thread : {0, 1, 2, 3}) {
    EXPECT_EQ(contains(variant, ", " + compiler::format_local_name(kernel.locals.at(0), thread) + ";"),
              thread % 2 == 0)
        << thread;
  }
}

TEST(Rewrite, StopsAtTheDeadline) {
  const compiler::StructuredKernel kernel =
      compiler::analyze_kernel(compiler::parse_module(read_file(get_built_path("styles.ptx"))),
                               "shared_angle_2d")
          .kernel;
  EXPECT_EQ(get_error_message([&] {
              compiler::compile_variant(kernel, {.block = {16, 16, 1}}, {}, CompileMode::optimized,
                                        Deadline{});
            }),
            "compilation passed its deadline");
}

TEST(Rewrite, UnoptimisedCodeKeepsItsOutput) {
  EXPECT_GT(compare_all(compile_to_ptx(generate_kernels(7, 6), {"-G"}), 1, 2), 8);
}

/// A kernel of `depth` nested branches. Each level carries a value of its own into the next.
std::string generate_nested_branches(int depth) {
  std::string source = R"(extern "C" __global__ void nested_1d(const float* a, const unsigned* b, float* out,
      unsigned* sums, int w, int h, int d, int k) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i >= w) return;
    unsigned state = b[i];)";
  for (int level = 0; level < depth; ++level)
    source +=
        format_text("state = state * 69069 + b[i + {} % 4]; if (state >> 25 == {}) return; out[i] += a[i];\n",
                    level, level % 128);
  return compile_to_ptx(source + "}");
}

TEST(Rewrite, DeeplyNestedBranchesKeepTheirOutput) {
  EXPECT_GT(compare_all(generate_nested_branches(100), 1, 4), 2);
}

TEST(Rewrite, TheIrGrowsLinearlyWithTheDepthOfBranches) {
  const auto count_values = [](int depth) {
    const compiler::StructuredKernel kernel =
        compiler::lower_kernel(compiler::parse_module(generate_nested_branches(depth)), "nested_1d");
    return compiler::trace_symbolic_thread(kernel, {}, true).program.values.get_next_id();
  };
  EXPECT_LT(count_values(800), 5 * count_values(200));
}

/// Every text that differs from `ptx` in one integer constant, comparison or register.
std::vector<std::string> list_ptx_mutants(const std::string& ptx) {
  static const std::regex site(R"((, -?|%rd?|%f|%p)(\d+)(?=[;,\]])|\.(lt|le|gt|ge|eq|ne)\.)");
  std::vector<std::string> mutants;
  for (std::sregex_iterator match(ptx.begin(), ptx.end(), site), end; match != end; ++match) {
    const auto add_mutant = [&](const std::string& text) {
      mutants.push_back(std::string(ptx).replace(match->position(), match->length(), text));
    };
    if (match->length(3) != 0) {
      for (const char* comparison : {".lt.", ".le.", ".gt.", ".ge.", ".eq.", ".ne."}) add_mutant(comparison);
    } else {
      for (const int step : {-1, 1})
        add_mutant(match->str(1) + std::to_string(std::abs(std::stoll(match->str(2)) + step)));
    }
  }
  return mutants;
}

/// The buffers after a launch, or nothing if it faults or does not end.
std::optional<std::array<std::string, 4>> run_with_grid(const compiler::Module& module,
                                                        const compiler::StructuredKernel& kernel, int size,
                                                        const Shape& shape) {
  Problem problem{.shape = shape, .scalars = {size, 1, 1, 2}};
  for (std::string& buffer : problem.buffers) {
    for (int i = 0; i < 512; ++i) buffer += static_cast<char>(i * 37 % 61);
  }
  try {
    return run_kernel(module, kernel, problem, nullptr);
  } catch (const Error&) {
    return std::nullopt;
  }
}

TEST(Rewrite, AMutantThatIsStillAStrideLoopIgnoresTheGrid) {
  const compiler::Module styles = compiler::parse_module(read_file(get_built_path("styles.ptx")));
  int stride_count = 0;
  int other_count = 0;
  for (const char* name :
       {"stride_signed_1d", "stride_from_offset_1d", "stride_signed_sum_1d", "stride_range_1d"}) {
    for (const std::string& text :
         list_ptx_mutants(print(compiler::extract_kernel(styles, name))) | std::views::stride(7)) {
      const compiler::Module module = compiler::parse_module(text);
      compiler::Analysis analysis;
      // Some mutants are not valid PTX.
      get_error_message([&] { analysis = compiler::analyze_kernel(module, name); });
      const bool may_regrid =
          analysis.freedom == TransformLevel::stride &&
          compiler::compute_stride_limits(analysis.kernel, {{{4, 0, 4}, 0, 23}, {{7, 0, 4}, 2, 2}})
                  .max_threads > 0;
      ++(may_regrid ? stride_count : other_count);
      if (!may_regrid) continue;
      for (const int size : {0, 12, 23}) {
        const auto expected = run_with_grid(module, analysis.kernel, size, {{4, 1, 1}, {8, 1, 1}});
        for (const Shape& shape :
             {Shape{{1, 1, 1}, {1, 1, 1}}, {{1, 1, 1}, {2, 1, 1}}, {{3, 1, 1}, {2, 1, 1}}})
          ASSERT_TRUE(run_with_grid(module, analysis.kernel, size, shape) == expected)
              << "w = " << size << " on " << format_launch_config(shape) << "\n"
              << text;
      }
    }
  }
  EXPECT_GT(stride_count, 10);
  EXPECT_GT(other_count, 100);
}

uint64_t get_seed_count() {
  const std::string seeds = get_environment_variable("GRIDFIT_SEEDS");
  return seeds.empty() ? 2 : std::stoul(seeds);
}

TEST(Rewrite, RandomKernelsKeepTheirOutput) {
  for (uint64_t seed = 1; seed <= get_seed_count(); ++seed)
    EXPECT_GT(compare_all(generate_ptx(seed, 25), seed, 6), 100);
}

TEST(Rewrite, CommonCooperativeStylesKeepTheirOutput) {
  EXPECT_GT(compare_all(read_file(get_built_path("cooperative.ptx")), 1, 20), 250);
}

TEST(Rewrite, RandomCooperativeKernelsKeepTheirOutput) {
  uint64_t compared_count = 0;
  for (uint64_t seed = 1; seed <= get_seed_count(); ++seed)
    compared_count += compare_all(generate_ptx(seed, 25, true), seed, 6);
  EXPECT_GT(compared_count, 100 * get_seed_count());
}

}  // namespace
}  // namespace gridfit::test
