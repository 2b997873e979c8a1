// What merging blocks gains, and what it refuses. The Rewrite tests compare its outputs.
#include <gtest/gtest.h>

#include "compiler/analysis/kernel_analysis.hpp"
#include "compiler/pipeline.hpp"
#include "harness/compile.hpp"
#include "toolkit/ptxas.hpp"

namespace gridfit::test {
namespace {

compiler::Analysis analyze_body(const std::string& body) {
  const std::string source =
      "#include <cassert>\nextern \"C\" __global__ void k(const float* in, float* out, int n) {\n"
      "const int tx = threadIdx.x, ty = threadIdx.y, x = blockIdx.x * blockDim.x + tx, y = blockIdx.y * "
      "blockDim.y + ty;\n" +
      body + "}";
  return compiler::analyze_kernel(compiler::parse_module(compile_to_ptx(source)), "k");
}

/// For a grid of 8x8 blocks, and an `n` of 128.
compiler::CompiledVariant merge_blocks(const std::string& body, const Extent& block, const Extent& factors,
                                       const MergeConfig& merge = {}) {
  const Preconditions preconditions{.block = block,
                                    .min_grid = {8, 8, 1},
                                    .max_grid = {8, 8, 1},
                                    .scalars = {{{2, 0, 4}, 128, 128}},
                                    .buffers = {{{0, 0, 8}, 16}, {{1, 0, 8}, 16, true}},
                                    .distinct = true};
  const compiler::CompiledVariant variant = compiler::compile_variant(
      analyze_body(body).kernel, preconditions, {.mapping = {factors, factors[0]}, .merge = merge},
      CompileMode::optimized, kNoDeadline, {.verify = true});
  toolkit::Assembler("").assemble(variant.ptx, "sm_90");
  return variant;
}

size_t count_occurrences(std::string_view text, std::string_view part) {
  size_t count = 0;
  for (size_t index = text.find(part); index != std::string_view::npos; index = text.find(part, index + 1))
    ++count;
  return count;
}

constexpr const char* kTiledProduct = R"(
  __shared__ float left[16][16], right[16][16];
  float sum = 0;
  #pragma unroll 1
  for (int first = 0; first < n; first += 16) {
    left[ty][tx] = in[y * n + first + tx];
    right[ty][tx] = in[(first + ty) * n + x];
    __syncthreads();
    for (int j = 0; j < 16; ++j) sum += left[ty][j] * right[j][tx];
    __syncthreads();
  }
  out[y * n + x] = sum;)";

TEST(Merge, BlocksShareTilesThatAreEqual) {
  const compiler::CompiledVariant variant = merge_blocks(kTiledProduct, {16, 16, 1}, {4, 2, 1});
  EXPECT_EQ(variant.shared_bytes, (4 + 2) * 1024U);
  EXPECT_EQ(count_occurrences(variant.ptx, "ld.global"), 4U + 2U);
  EXPECT_EQ(count_occurrences(variant.ptx, "bar.sync"), 2U);
}

TEST(Merge, InterleavedCopiesAreLoadedAsVectors) {
  const std::string ptx = merge_blocks(kTiledProduct, {16, 16, 1}, {4, 4, 1}, {.interleaves = true}).ptx;
  EXPECT_EQ(count_occurrences(ptx, "ld.shared.v4"), 2 * 16U);
  EXPECT_EQ(count_occurrences(ptx, "ld.shared"), 2 * 16U);
}

TEST(Merge, PaddingGivesEachRowOfATileItsOwnFirstBank) {
  const compiler::CompiledVariant variant = merge_blocks(
      "__shared__ float tile[32][32]; tile[ty][tx] = in[y * n + x]; __syncthreads(); out[y * n + x] = "
      "tile[tx][ty];",
      {32, 32, 1}, {1, 2, 1}, {.thread_factors = {1, 2, 1}, .pads = true});
  EXPECT_EQ(variant.shared_bytes, 32 * 33 * 4U);
  // The second logical thread stores 16 padded rows later.
  EXPECT_TRUE(contains(variant.ptx, format_text("+{}]", 16 * 33 * 4)));
}

TEST(Merge, IntegerAtomicsAreSummedBeforeTheyLeaveTheBlock) {
  const std::string ptx = merge_blocks(
                              "__shared__ int bins[64]; bins[tx] = 0; __syncthreads(); atomicAdd(bins + "
                              "(int)in[x], 1); __syncthreads();"
                              "atomicAdd((int*)out + tx, bins[tx]);",
                              {64, 1, 1}, {4, 1, 1})
                              .ptx;
  EXPECT_EQ(count_occurrences(ptx, "red.shared"), 4U);
  EXPECT_EQ(count_occurrences(ptx, "red.global"), 1U);
}

TEST(Merge, ATreeIsUnrolledAndItsSumKeepsItsOrder) {
  const std::string body =
      "__shared__ float s[256]; s[tx] = in[x]; __syncthreads();"
      "for (int d = blockDim.x / 2; d > 0; d /= 2) { if (tx < d) s[tx] += s[tx + d]; __syncthreads(); }"
      "if (tx == 0) out[blockIdx.x] = s[0];";
  EXPECT_FALSE(analyze_body(body).has_float_sums);
  EXPECT_EQ(count_occurrences(merge_blocks(body, {256, 1, 1}, {2, 1, 1}).ptx, "bar.sync"), 1U + 8U);
}

TEST(Merge, NoAccessMovesAcrossABarrier) {
  const std::string ptx =
      merge_blocks(
          "__shared__ float s[66]; float v = in[x];\n#pragma unroll 1\nfor (int j = 0; j < n; ++j) {"
          "s[tx + 1] = v; __syncthreads(); v = s[tx] + s[tx + 2]; __syncthreads(); } out[x] = v;",
          {64, 1, 1}, kUnitExtent)
          .ptx;
  EXPECT_LT(ptx.find("nounroll"), ptx.find("st.shared"));
  EXPECT_LT(ptx.find("st.shared"), ptx.find("bar.sync"));
  EXPECT_LT(ptx.find("bar.sync"), ptx.find("ld.shared"));
  EXPECT_LT(ptx.rfind("ld.shared"), ptx.rfind("bar.sync"));
}

TEST(Merge, SynchronizationThatCouldPairWithAnotherBlockIsRefused) {
  for (const auto& [body, cause] : std::initializer_list<std::pair<const char*, const char*>>{
           {"if (in[x] > 0) { out[x] = 1; __syncthreads(); }", "a barrier that only some threads"},
           {"if (tx < 7) __syncthreads(); out[x] = 1;", "continues after a barrier"},
           {"if (tx < 7) { out[x] = 1; __syncthreads(); } else { __syncthreads(); out[x] = in[x]; }",
            "both arms"},
           {"if (in[x] > 0) out[x] = __shfl_xor_sync(~0U, in[x], 1);",
            "a warp operation that only some threads"}}) {
    const std::string message = get_error_message([&] { merge_blocks(body, {64, 1, 1}, {2, 1, 1}); });
    EXPECT_TRUE(contains(message, cause)) << body << ": " << message;
  }
}

TEST(Merge, ThreadsAreMergedOnlyIfTheyAreWholeWarpsApart) {
  EXPECT_EQ((MergeConfig{{1, 8, 1}}.get_physical_block({16, 16, 1})), (Extent{16, 2, 1}));
  EXPECT_EQ((MergeConfig{{1, 16, 1}}.get_physical_block({16, 16, 1})), std::nullopt);
  EXPECT_EQ((MergeConfig{{2, 1, 1}}.get_physical_block({32, 8, 1})), std::nullopt);
  EXPECT_EQ((MergeConfig{{2, 1, 1}}.get_physical_block({96, 1, 1})), std::nullopt);
}

TEST(Merge, BlocksThatCanObserveEachOtherStayFixed) {
  for (const char* body :
       {"out[x] = 1; __threadfence(); __syncthreads();",
        "__syncthreads(); while (((volatile float*)in)[0] == 0) {}",
        "__shared__ volatile int flag; if (tx == 0) flag = 1; while (flag == 0) {} out[x] = 1;",
        "__shared__ int next; out[atomicAdd(&next, 1)] = x;",
        "__shared__ float sum; atomicAdd(&sum, in[x]); __syncthreads(); out[x] = sum;",
        "asm volatile(\"bar.sync 1, 32;\"); out[x] = 1;", "__syncthreads(); out[x] = __activemask();"})
    EXPECT_EQ(to_string(analyze_body(body).freedom), "fixed") << body;
}

TEST(Merge, AVariantExistsOnlyIfItsPreconditionsDecideEveryAssertion) {
  const auto compile_with = [](const std::string& condition) {
    return get_error_message(
        [&] { merge_blocks("assert(" + condition + "); out[x] = in[x];", {16, 1, 1}, {2, 1, 1}); });
  };
  EXPECT_EQ(compile_with("n % 4 == 0 && x < n"), "");
  for (const char* condition : {"n < 100", "x < n - 1", "in[x] > 0"})
    EXPECT_TRUE(contains(compile_with(condition), "assertion")) << condition;
}

}  // namespace
}  // namespace gridfit::test
