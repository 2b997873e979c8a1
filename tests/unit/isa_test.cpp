// Cases of the PTX ISA, and of ptxas, that would change a result if the compiler read them naively.
#include <gtest/gtest.h>

#include <cstring>
#include <regex>

#include "compiler/analysis/access_patterns.hpp"
#include "compiler/contraction/explicit_contraction.hpp"
#include "compiler/pipeline.hpp"
#include "harness/compile.hpp"
#include "harness/interpreter.hpp"
#include "toolkit/cubin.hpp"
#include "toolkit/ptxas.hpp"
#include "variant/argument_buffer.hpp"

namespace gridfit::test {
namespace {

/// The kernel `k` loads %x from its argument, runs `body`, and stores %x.
std::string make_isa_kernel(const std::string& body, const std::string& declarations = "") {
  return format_text(
      ".version 9.0\n.target sm_90\n.address_size 64\n{}\n.entry k(.param .u64 data) {{\n"
      ".reg .b64 %data, %x, %y; .reg .pred %p;\nld.param.u64 %data, [data]; ld.global.u64 %x, [%data];\n"
      "{}\nst.global.u64 [%data], %x; ret; }}",
      declarations, body);
}

std::string compile_isa_variant(const std::string& body) {
  return compiler::compile_variant(compiler::lower_kernel(compiler::parse_module(make_isa_kernel(body)), "k"),
                                   {}, {})
      .ptx;
}

uint64_t run_isa_kernel(const std::string& text, const std::string& name, uint64_t value) {
  Interpreter machine;
  uint64_t data = machine.allocate({reinterpret_cast<const char*>(&value), sizeof value});
  const std::array<void*, 1> pointers{&data};
  VariantArguments arguments;
  machine.launch(compiler::parse_module(text), name, {}, arguments.assemble(pointers, kUnitExtent, {}));
  std::memcpy(&value, machine.at(data).data(), sizeof value);
  return value;
}

TEST(Isa, MultiplicationsByPowersOfTwoBecomeShifts) {
  constexpr uint64_t kInput = 0x123456789ABCDEF1;
  const std::regex even_multiplication(R"((mul|mad)\.lo\.[su]64 [^;]*, -?\d*[02468][,;])");
  for (const uint64_t factor : {1ULL << 32, 8ULL, 1ULL << 63, 3ULL << 32, 0 - (1ULL << 32)}) {
    for (const auto& [body, addend] : {std::pair{format_text("mul.lo.s64 %x, %x, {};", factor), 0},
                                       {format_text("mul.lo.u64 %x, {}, %x;", factor), 0},
                                       {format_text("mad.lo.s64 %x, %x, {}, 5;", factor), 5}}) {
      const std::string variant = compile_isa_variant(body);
      EXPECT_TRUE(contains(variant, "shl.b64") && !std::regex_search(variant, even_multiplication))
          << variant;
      EXPECT_EQ(run_isa_kernel(variant, variant_abi::kEntryName, kInput), kInput * factor + addend) << body;
    }
  }
}

TEST(Isa, OnlyCompilerGeneratedVariablesAreTables) {
  for (const auto& [name, is_table] : {std::pair{"__const_gain", false},
                                       {"__cudart_gain", false},
                                       {"__cudart_i2opi_f2", false},
                                       {"__const_$k$weights", true},
                                       {"$str$1", true},
                                       {"__cudart_i2opi_f", true},
                                       {"__cudart_i2opi_d", true},
                                       {"__cudart_sin_cos_coeffs", true}}) {
    const std::string text = make_isa_kernel(format_text("ld.const.u64 %x, [{}];", name),
                                             format_text(".const .u64 {} = 1;", name));
    const compiler::StructuredKernel kernel = compiler::lower_kernel(compiler::parse_module(text), "k");
    EXPECT_EQ(kernel.tables.size(), is_table ? 1U : 0U) << name;
    EXPECT_EQ(kernel.variables.size(), is_table ? 0U : 1U) << name;
  }
}

TEST(Isa, PackedFloatProductsAreNotRewritten) {
  const auto get_error = [](const std::string& opcode) {
    const compiler::Module module = compiler::parse_module(make_isa_kernel(opcode + " %x, %x, %x;"));
    return get_error_message(
        [&] { compiler::solve_contraction(module, {[](const compiler::Module&) { return true; }}); });
  };
  for (const char* opcode : {"mul.rn.f32x2", "mul.f32x2", "mul.rz.ftz.f32x2"})
    EXPECT_TRUE(contains(get_error(opcode), "packed floats")) << opcode;
  EXPECT_EQ(get_error("add.rn.f32x2"), "");
}

/// The parser replaces each expression by its value, so ptxas is the reference.
TEST(Isa, ConstantExpressionsHaveTheValuesThatPtxasGives) {
  const toolkit::Assembler assembler("");
  std::vector<std::string> statements{"ld.global.u64 %x, [%data+2*8-8];", "ld.global.u64 %x, [%data+(1<<4)];",
                                      "ld.global.u64 %x, [%data+8<<1];", "ld.global.u64 %x, [%data+-8+24];"};
  for (const char* expression : {"~3",
                                 "(1<<4)-1",
                                 "1+2*3-4",
                                 "10-3-2",
                                 "-7/2",
                                 "-7/2U",
                                 "-7 % 4",
                                 "(7 % 4 - 5)>>1",
                                 "-8>>1",
                                 "~7>>1",
                                 "(.s64)~7>>1",
                                 "(.u64)-8>>1",
                                 "-8>>1U",
                                 "(-8&-4)>>1",
                                 "(-8|1)>>1",
                                 "(-8^1)>>1",
                                 "1|2^3&4",
                                 "-1<0",
                                 "-1<0U",
                                 "2>=2==1",
                                 "3!=3||2&&1",
                                 "!0+!5",
                                 "(!0-2)>>1",
                                 "0?1:2?3:4",
                                 "(1?-2:0U)>>1",
                                 "(1?-2U:0)>>1",
                                 "(0?0U:-2)>>1",
                                 "(0?0:-2U)>>1",
                                 "0x8000000000000000>>4",
                                 "017+0b11",
                                 "WARP_SZ-1"})
    statements.push_back(format_text("mov.u64 %x, {};", expression));
  for (const std::string& statement : statements) {
    const std::string text = make_isa_kernel(statement);
    const compiler::Module module = compiler::parse_module(text);
    EXPECT_EQ(compiler::analyze_kernel(module, "k").reason, "") << statement;
    const std::string expected = assembler.assemble(text, "sm_90");
    const std::string actual = assembler.assemble(print(module), "sm_90");
    EXPECT_TRUE(toolkit::find_machine_code(actual, "k") == toolkit::find_machine_code(expected, "k"))
        << statement;
  }
  EXPECT_EQ(run_isa_kernel(compile_isa_variant("and.b64 %x, %x, ~3;"), variant_abi::kEntryName, 15), 12U);
}

TEST(Isa, UndefinedConstantExpressionsLeaveAKernelFixed) {
  for (const char* expression : {"1/0", "1 % 0", "1<<64", "1.5+1"}) {
    const compiler::Module module =
        compiler::parse_module(make_isa_kernel(format_text("mov.u64 %x, {};", expression)));
    EXPECT_TRUE(contains(compiler::analyze_kernel(module, "k").reason, "cannot be parsed")) << expression;
  }
}

TEST(Isa, AnyNonzeroPredicateConstantIsTrue) {
  for (const auto& [statement, expected] : {std::pair{"mov.pred %p, 2;", 111U},
                                            {"mov.pred %p, 0;", 222U},
                                            {"mov.pred %p, 1; and.pred %p, %p, 4;", 111U},
                                            {"not.pred %p, 2;", 222U}}) {
    const std::string body = format_text("{} selp.b64 %x, 111, 222, %p;", statement);
    EXPECT_EQ(run_isa_kernel(make_isa_kernel(body), "k", 0), expected) << statement;
    EXPECT_EQ(run_isa_kernel(compile_isa_variant(body), variant_abi::kEntryName, 0), expected) << statement;
  }
}

TEST(Isa, EscapesInSourcePathsAreDecoded) {
  const compiler::Module module =
      compiler::parse_module(make_isa_kernel(".loc 1 7 0", R"(.file 1 "Jos\303\2511/a\\b\t\".cu")"));
  EXPECT_EQ(compiler::compute_access_profile(module, compiler::analyze_kernel(module, "k"), "k").source_line,
            "José1/a\\b\t\".cu:7");
}

}  // namespace
}  // namespace gridfit::test
