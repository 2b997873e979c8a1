// The check of a variant's machine code for products that ptxas folds with a power of two.
#include <gtest/gtest.h>

#include "harness/compile.hpp"
#include "kernel_source/machine_code_checks.hpp"
#include "toolkit/ptxas.hpp"

namespace gridfit::test {
namespace {

class ScaledProducts : public testing::TestWithParam<const char*> {
 protected:
  /// `instructions` compute %r from %a, %b and %c, which are loaded in that order.
  static std::string make_kernel(std::string_view instructions) {
    return format_text(R"(.version 8.0
      .target sm_75
      .address_size 64
      .entry kernel(.param .u64 p) {{
        .reg .u32 %i;
        .reg .u64 %p;
        .reg .f32 %a, %b, %c, %r, %t;
        ld.param.u64 %p, [p];
        mov.u32 %i, %tid.x;
        mad.wide.u32 %p, %i, 16, %p;
        ld.global.f32 %a, [%p];
        ld.global.f32 %b, [%p + 4];
        ld.global.f32 %c, [%p + 8];
        {};
        st.global.f32 [%p + 12], %r;
      }})",
                       instructions);
  }

  static std::string assemble(const std::string& ptx) {
    return toolkit::Assembler("").assemble(ptx, GetParam());
  }

  static bool is_accepted(std::string_view instructions) {
    try {
      return !kernel_source::assemble_variant(make_kernel(instructions), assemble).empty();
    } catch (const Unsupported&) {
      return false;
    }
  }
};

TEST_P(ScaledProducts, AreAcceptedAsOneInstruction) {
  for (const char* scale :
       {"0f3E000000", "0f3E800000", "0f3F000000", "0f40000000", "0f40800000", "0f41000000"})
    EXPECT_TRUE(is_accepted(format_text("mul.rn.scaled.f32 %r, %a, %b, {}", scale))) << scale;
  EXPECT_TRUE(is_accepted("mul.rn.scaled.ftz.f32 %r, %a, %a, 0f3F000000"));
  EXPECT_TRUE(is_accepted("mul.rn.scaled.f32 %r, %a, 0f40400000, 0f3F000000"));
  EXPECT_TRUE(is_accepted("mul.rn.scaled.f32 %t, %a, %b, 0f3F000000; add.rn.f32 %r, %t, %c"));
}

TEST_P(ScaledProducts, AreRefusedIfNotFolded) {
  EXPECT_FALSE(is_accepted("mul.rn.scaled.f32 %r, %a, 0f3F800000, 0f3F000000"));
  // The first product of these constants overflows, so every scale would give the same result.
  EXPECT_FALSE(is_accepted("mov.f32 %t, 0f7F000000; mul.rn.scaled.f32 %r, %t, 0f40400000, 0f3E000000"));
  EXPECT_FALSE(is_accepted(R"(.reg .pred %q;
    mov.f32 %r, 0f7F000000;
  next:
    mul.rn.scaled.f32 %r, %r, 0f40400000, 0f3E000000;
    setp.gt.f32 %q, %r, %a;
    @%q bra next)"));
}

TEST_P(ScaledProducts, AreRefusedIfTheFactorsAreSwapped) {
  EXPECT_FALSE(is_accepted("mul.rn.scaled.f32 %r, %b, %a, 0f3F000000"));
  EXPECT_FALSE(is_accepted("abs.f32 %t, %a; mul.rn.scaled.f32 %r, %b, %t, 0f3F000000"));
}

TEST_P(ScaledProducts, AreRefusedIfThePtxHasNone) {
  for (const char* division :
       {"div.approx.f32 %t, %a, %b", "div.full.f32 %t, %a, %b", "rcp.approx.f32 %t, %a"}) {
    EXPECT_FALSE(is_accepted(format_text("{}; mul.rn.f32 %r, %t, 0f3F000000", division))) << division;
    EXPECT_TRUE(is_accepted(format_text("{}; mul.rn.f32 %r, %t, %c", division))) << division;
  }
}

TEST_P(ScaledProducts, DoNotAssembleUnchecked) {
  EXPECT_THROW(assemble(make_kernel("mul.rn.scaled.f32 %r, %a, %b, 0f3F000000")), Error);
}

INSTANTIATE_TEST_SUITE_P(, ScaledProducts, testing::Values("sm_75", "sm_86", "sm_90", "sm_100", "sm_120"),
                         [](const auto& test) { return test.param; });

}  // namespace
}  // namespace gridfit::test
