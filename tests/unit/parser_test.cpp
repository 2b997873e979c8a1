#include <gtest/gtest.h>

#include <regex>

#include "compiler/analysis/access_patterns.hpp"
#include "compiler/pipeline.hpp"
#include "harness/compile.hpp"
#include "harness/mutate.hpp"
#include "toolkit/cubin.hpp"
#include "toolkit/ptxas.hpp"

namespace gridfit::test {
namespace {

const std::string kHeader = ".version 9.0\n.target sm_90\n.address_size 64\n";

TEST(Parser, PrintedLibraryCodeAssemblesToTheSameMachineCode) {
  const std::string text = read_file(get_built_path("libraries.ptx"));
  const compiler::Module module = compiler::parse_module(text);
  const toolkit::Assembler assembler("");
  const std::string before = assembler.assemble(text, "sm_90");
  const std::string after = assembler.assemble(print(module), "sm_90");
  ASSERT_GT(module.get_kernels().size(), 25U);
  int rewritable_count = 0;
  for (const compiler::Function* kernel : module.get_kernels()) {
    EXPECT_TRUE(toolkit::find_machine_code(before, kernel->name) ==
                toolkit::find_machine_code(after, kernel->name))
        << kernel->name;
    const compiler::Analysis analysis = compiler::analyze_kernel(module, kernel->name);
    compiler::compute_access_profile(module, analysis, kernel->name);
    if (analysis.freedom == TransformLevel::fixed) continue;
    assembler.assemble(
        compiler::compile_variant(analysis.kernel, {.block = {256, 1, 1}, .max_grid = {999, 1, 1}},
                                  {.mapping = {{2, 1, 1}, 2}})
            .ptx,
        "sm_90");
    ++rewritable_count;
  }
  EXPECT_GE(rewritable_count, 3);
}

TEST(Parser, LineEndingsAndAByteOrderMarkDoNotMatter) {
  const std::string text = read_file(get_built_path("freedom.ptx"));
  EXPECT_EQ(
      print(compiler::parse_module("\xEF\xBB\xBF" + std::regex_replace(text, std::regex("\n"), "\r\n"))),
      print(compiler::parse_module(text)));
}

TEST(Parser, AnErrorInABodyAffectsOnlyThatFunction) {
  const compiler::Module module =
      compiler::parse_module(kHeader +
                             ".func f() {\n  add.s32 %r1, , 2; { call g; }\n}\n"
                             ".func g() { ret; } .entry caller() { call f; } .entry other() { ret; }");
  EXPECT_EQ(compiler::analyze_kernel(module, "caller").reason,
            "has PTX that cannot be parsed (PTX line 5: expected an operand, found ',')");
  EXPECT_EQ(compiler::analyze_kernel(module, "other").freedom, TransformLevel::regroup);
  EXPECT_TRUE(contains(print(module), "add.s32 %r1, , 2; { call g; }"));
  EXPECT_EQ(compiler::extract_kernel(module, "other").items.size(), 1U);
}

TEST(Parser, AFunctionThatCannotBeParsedKeepsItsCallees) {
  const compiler::Module module =
      compiler::parse_module(kHeader + ".func g() { ret; } .entry k() { mov.f64 %d, 1.0 / 3.0; call g; }");
  EXPECT_NE(module.find_function("k")->parse_error, "");
  EXPECT_NE(compiler::extract_kernel(module, "k").find_function("g"), nullptr);
}

TEST(Parser, DeepNestingDoesNotOverflowTheStack) {
  for (const char opener : {'[', '(', '~'}) {
    const compiler::Module module =
        compiler::parse_module(kHeader + ".entry k() { mov " + std::string(100000, opener) + "}");
    EXPECT_TRUE(contains(module.find_function("k")->parse_error, "less deeply nested")) << opener;
  }
}

TEST(Parser, MalformedInstructionsLeaveAKernelFixed) {
  for (const std::string body : {"bra;", "call;", "call (a);", "brx.idx;", "add.s32 %r, %d, %r;",
                                 "ld.global.u32 {}, [%d];", "selp.b32 %r, %r, %r, %r;", "@%r ret;"}) {
    const compiler::Module module = compiler::parse_module(
        format_text("{}.entry k() {{ .reg .b32 %r; .reg .b64 %d; {} }}", kHeader, body));
    EXPECT_EQ(compiler::analyze_kernel(module, "k").freedom, TransformLevel::fixed) << body;
  }
}

TEST(Parser, LinkageNeedsAFunctionOrAVariable) {
  EXPECT_EQ(get_error_message([] { compiler::parse_module(kHeader + ".visible aid.y;"); }),
            "PTX line 4: expected a function or a variable, found 'aid.y'");
}

TEST(Parser, MutatedTextIsRejectedOrRoundTripsAndIsAnalyzed) {
  const compiler::Module whole = compiler::parse_module(read_file(get_built_path("styles.ptx")));
  std::vector<std::string> samples;
  for (const char* name : {"stencil_2d", "struct_call_1d", "stride_unrolled_1d", "halves_1d", "variables_1d",
                           "wide_integers_1d"}) {
    samples.push_back(
        std::regex_replace(print(compiler::extract_kernel(whole, name)), std::regex(".*__cudart.*"), ""));
  }
  uint64_t parsed_count = 0;
  for (uint64_t seed = 0; seed < 3 * get_fuzz_round_count(); ++seed) {
    compiler::Module module;
    if (!get_error_message([&] {
           module = compiler::parse_module(mutate(samples[seed % samples.size()], seed));
         }).empty())
      continue;
    ++parsed_count;
    SCOPED_TRACE(seed);
    const std::string printed = print(module);
    EXPECT_EQ(print(compiler::parse_module(printed)), printed);
    for (const compiler::Function* kernel : module.get_kernels())
      compiler::compute_access_profile(module, compiler::analyze_kernel(module, kernel->name), kernel->name);
  }
  EXPECT_GT(parsed_count, get_fuzz_round_count() / 4);
}

TEST(Assembler, ACorruptCacheEntryIsAMiss) {
  const TemporaryDirectory cache;
  const std::string text = kHeader + ".entry k() { ret; }";
  const std::string cubin = toolkit::Assembler(cache.path()).assemble(text, "sm_90");
  ASSERT_FALSE(fs::is_empty(cache.path()));
  for (const auto& entry : fs::directory_iterator(cache.path()))
    write_file(entry, read_file(entry).substr(0, 500));
  EXPECT_EQ(toolkit::Assembler(cache.path()).assemble(text, "sm_90"), cubin);
  EXPECT_EQ(toolkit::Assembler("/proc/unwritable").assemble(text, "sm_90"), cubin);
}

TEST(Assembler, StopsAtTheDeadlineAndCachesNothing) {
  const TemporaryDirectory cache;
  const toolkit::Assembler assembler(cache.path());
  const std::string error = get_error_message(
      [&] { assembler.assemble(kHeader + ".entry k() { ret; }", "sm_90", {}, Clock::now()); });
  EXPECT_TRUE(contains(error, "did not finish")) << error;
  EXPECT_TRUE(fs::is_empty(cache.path()));
}

}  // namespace
}  // namespace gridfit::test
