// Tests that advice is safe, and of the findings behind the verdict.
#include <gtest/gtest.h>

#include "advice/findings.hpp"
#include "harness/compile.hpp"
#include "kernel_source/input_file.hpp"
#include "support/text.hpp"

namespace gridfit::test {
namespace {

constexpr const char* kAdviceKernels = R"(
#define INDEX (blockIdx.x * blockDim.x + threadIdx.x)
__global__ void flat(float* a, int n) { int i = INDEX; if (i < n) a[i] = 1; }
__global__ void unchecked(float* a) { a[INDEX] = 1; }
__global__ void constant_block(float* a, int n) { int i = blockIdx.x * 96 + threadIdx.x; if (i < n) a[i] = 1; }
__global__ void two_elements(float* a) { int i = blockIdx.x * 512 + threadIdx.x; a[i] = 1; a[i + 256] = 2; }
__global__ void checks_load(float* a, float* b, int n) { int i = INDEX; float v = 0; if (i < n) v = a[i]; b[i] = v; }
__global__ void checks_first(float* a, float* b) { int i = INDEX; if (i > 0) b[i] = a[i - 1]; }
__global__ void warp_per_row(float* a, int n) { int row = INDEX / 32; if (row < n) atomicAdd(a + row, 1); }
__global__ void halo(const float* a, float* b) {
  __shared__ float s[131];
  s[threadIdx.x] = a[INDEX];
  if (threadIdx.x < 3) s[threadIdx.x + 128] = a[INDEX + 128];
  __syncthreads();
  b[INDEX] = s[threadIdx.x + 3];
}
__global__ void one_block(float* a) { a[threadIdx.x] = 1; }
__global__ void dynamic_tree(const double* a, double* b, int n) {
  extern __shared__ double sums[];
  int i = INDEX;
  sums[threadIdx.x] = i < n ? a[i] : 0;
  for (unsigned half = blockDim.x / 2; half > 0; half >>= 1) {
    __syncthreads();
    if (threadIdx.x < half) sums[threadIdx.x] += sums[threadIdx.x + half];
  }
  if (threadIdx.x == 0) b[blockIdx.x] = sums[0];
}
template <int kThreads>
__global__ void static_tree(const float* a, float* b, int n) {
  __shared__ float sums[kThreads];
  int i = INDEX;
  sums[threadIdx.x] = i < n ? a[i] : 0;
  for (unsigned half = kThreads / 2; half > 0; half >>= 1) {
    __syncthreads();
    if (threadIdx.x < half) sums[threadIdx.x] += sums[threadIdx.x + half];
  }
  if (threadIdx.x == 0) b[blockIdx.x] = sums[0];
}
template __global__ void static_tree<64>(const float*, float*, int);
template __global__ void static_tree<512>(const float*, float*, int);
__global__ void square_tile(const float* a, float* b, int w, int h) {
  __shared__ float tile[8][9];
  int x = INDEX, y = blockIdx.y * blockDim.y + threadIdx.y;
  if (x < w && y < h) tile[threadIdx.y][threadIdx.x] = a[y * w + x];
  __syncthreads();
  if (x < w && y < h) b[y * w + x] = tile[7 - threadIdx.y][7 - threadIdx.x];
}
template <class T, int kPitch>
__global__ void columns(T* a) {
  __shared__ T tile[32][kPitch];
  tile[threadIdx.y][threadIdx.x] = a[threadIdx.y * 32 + threadIdx.x];
  __syncthreads();
  a[INDEX * 32 + threadIdx.y] = tile[threadIdx.x][threadIdx.y];
}
template __global__ void columns<float, 32>(float*);
template __global__ void columns<float, 33>(float*);
template __global__ void columns<double, 32>(double*);
template __global__ void columns<double, 33>(double*);
__global__ void argument_offset(float* a, int n, int offset) {
  __shared__ float fixed[64];
  extern __shared__ float buffer[];
  int i = INDEX;
  fixed[threadIdx.x % 64] = buffer[threadIdx.x + offset] = i;
  __syncthreads();
  if (i < n) a[i] = buffer[offset] + fixed[3];
}
__global__ void byte_stride(char* a, size_t stride, int n) { int i = INDEX; if (i < n) *(float*)(a + i * stride) += 1; }
__global__ void promoted(float* a, int n) { int i = INDEX; if (i < n) a[i] = a[i] * 0.3 + 0.1; }
__global__ void tagged(const int* tags, float* a, int n) {
  int i = INDEX;
  if (i >= n) return;
  float x = a[i];
  switch (tags[i]) {
    case 0: for (int k = 0; k < n; ++k) x = cosf(x); break;
    case 1: for (int k = 0; k < n; ++k) x = sqrtf(x + 3); break;
    default: for (int k = 0; k < n; ++k) x = tanhf(x);
  }
  a[i] = x;
}
)";

std::vector<advice::KernelInfo> analyze_ptx(const std::string& ptx) {
  const TemporaryDirectory directory;
  write_file(directory / "kernels.ptx", ptx);
  return kernel_source::InputFile(directory / "kernels.ptx", {}).list_kernels(find_gpu("h100"), "");
}

const std::vector<advice::KernelInfo>& get_advice_kernels() {
  static const std::vector<advice::KernelInfo> kernels = analyze_ptx(compile_to_ptx(kAdviceKernels));
  return kernels;
}

report::Assessment assess_kernel(std::string_view name, const advice::LaunchQuery& query,
                                 std::string_view gpu = "h100") {
  for (const advice::KernelInfo& kernel : get_advice_kernels()) {
    if (demangle_name(kernel.symbol) == name) return advice::assess_launch(kernel, find_gpu(gpu), query);
  }
  fail("no kernel {}", name);
}

report::Assessment request_advice(std::string_view name, const Extent& size) {
  return assess_kernel(name, {{}, false, size});
}

advice::LaunchQuery make_query(uint64_t blocks, uint64_t threads, uint64_t shared_bytes = 0) {
  return {{{{blocks, 1, 1}, {threads, 1, 1}}, shared_bytes}};
}

std::string find_message(const report::Assessment& assessment, std::string_view kind) {
  const auto finding = std::ranges::find(assessment.findings, kind, &report::Finding::kind);
  return finding != assessment.findings.end() ? finding->message : "";
}

TEST(Advice, IsSafeForAllTestKernelsAndGpus) {
  std::vector<advice::KernelInfo> kernels = get_advice_kernels();
  for (const char* file : {"freedom.ptx", "styles.ptx", "core.ptx", "more.ptx"})
    std::ranges::move(analyze_ptx(read_file(get_built_path(file))), std::back_inserter(kernels));
  const std::vector<Extent> sizes{{1, 1, 1},       {300, 1, 1},      {270600, 1, 1}, {1 << 24, 1, 1},
                                  {1920, 1080, 1}, {33, 3000000, 1}, {100, 60, 50}};
  size_t advice_count = 0;
  size_t case_index = 0;
  for (const advice::KernelInfo& kernel : kernels) {
    for (const char* name :
         {"t4", "a100", "a10", "agx orin", "l4", "h100", "b200", "b300", "t5000", "5090", "gb10"}) {
      const Gpu gpu = find_gpu(name);
      const Extent size = sizes[case_index++ % sizes.size()];
      SCOPED_TRACE(format_text("{} {} {}", kernel.symbol, name, to_string(size)));
      const report::Assessment answer = advice::assess_launch(kernel, gpu, {{}, false, size});
      ASSERT_EQ(answer.advice.has_value(), answer.no_advice_reason.empty());
      if (!answer.advice) continue;
      ++advice_count;
      const Shape& shape = answer.advice->shape;
      const Extent indexed = advice::get_indexed_size(kernel, size);
      const report::Assessment own =
          advice::assess_given_launch(kernel, gpu, {{shape, answer.advice->shared_bytes}, true, indexed});
      EXPECT_TRUE(own.problems.empty());
      EXPECT_TRUE(std::ranges::none_of(own.findings, advice::is_launch_finding));
      EXPECT_EQ(get_volume(indexed), get_volume(size));
      EXPECT_TRUE(kernel.analysis.freedom == TransformLevel::stride || shape == cover(indexed, shape.block));
    }
  }
  EXPECT_GT(advice_count, case_index / 2);
}

TEST(Advice, FollowsTheIndexing) {
  EXPECT_EQ(request_advice("flat", {1920, 1080, 1}).advice.value().shape, make_query(8100, 256).launch.shape);
  EXPECT_EQ(request_advice("constant_block", {960000, 1, 1}).advice.value().shape,
            make_query(10000, 96).launch.shape);
  for (const char* name : {"unchecked", "checks_load", "checks_first"})
    EXPECT_EQ(request_advice(name, {1000000, 1, 1}).advice.value().shape.get_thread_extent()[0], 1000000U)
        << name;
  for (const char* name : {"two_elements", "one_block", "warp_per_row"})
    EXPECT_TRUE(contains(request_advice(name, {1 << 20, 1, 1}).no_advice_reason, "unknown")) << name;
  EXPECT_TRUE(
      contains(find_message(assess_kernel("constant_block", make_query(4096, 256)), "block size"), "* 96"));
}

TEST(Advice, FollowsTheSharedArrays) {
  EXPECT_EQ(request_advice("static_tree<64>", {1 << 20, 1, 1}).advice.value().shape.block[0], 64U);
  EXPECT_EQ(request_advice("static_tree<512>", {1 << 20, 1, 1}).advice.value().shape.block[0], 512U);
  EXPECT_EQ(request_advice("halo", {1 << 14, 1, 1}).advice.value().shape.block[0], 128U);
  EXPECT_EQ(request_advice("square_tile", {2048, 2048, 1}).advice.value().shape.block, (Extent{8, 8, 1}));
  const report::Recommendation dynamic = request_advice("dynamic_tree", {65536, 1, 1}).advice.value();
  EXPECT_EQ(dynamic.shared_bytes, 8 * dynamic.shape.block[0]);
  EXPECT_TRUE(contains(dynamic.reason, "8 * blockDim.x bytes")) << dynamic.reason;
  EXPECT_TRUE(
      contains(request_advice("argument_offset", {65536, 1, 1}).no_advice_reason, "depend on arguments"));
}

TEST(Advice, FindsSharedMemoryErrors) {
  const report::Assessment missing = assess_kernel("dynamic_tree", make_query(4096, 128));
  EXPECT_TRUE(
      contains(find_message(missing, "dynamic shared"), "1024 bytes of dynamic shared memory, and 0"));
  EXPECT_EQ(missing.verdict, "");
  EXPECT_TRUE(assess_kernel("dynamic_tree", make_query(4096, 128, 1024)).findings.empty());
  EXPECT_NE(find_message(assess_kernel("argument_offset", make_query(4096, 128)), "dynamic shared"), "");
  EXPECT_NE(find_message(assess_kernel("static_tree<64>", make_query(4096, 96)), "shared bounds"), "");
  EXPECT_TRUE(
      contains(find_message(assess_kernel("argument_offset", make_query(4096, 256, 49152), "a100"), "opt-in"),
               "256 static + 49152 dynamic"));
  EXPECT_EQ(find_message(assess_kernel("argument_offset", make_query(4096, 256, 48896), "a100"), "opt-in"),
            "");
}

TEST(Advice, FindsBankConflicts) {
  const auto find_conflicts = [](const char* name, const Extent& block) {
    advice::LaunchQuery query = make_query(4096, 1);
    query.launch.shape.block = block;
    return find_message(assess_kernel(name, query), "bank conflicts");
  };
  EXPECT_TRUE(contains(find_conflicts("columns<float, 32>", {32, 32, 1}), "32 threads of a warp"));
  EXPECT_TRUE(contains(find_conflicts("columns<float, 32>", {8, 8, 1}), "8 threads of a warp"));
  EXPECT_TRUE(contains(find_conflicts("columns<double, 32>", {32, 32, 1}), "16 threads of a warp"));
  for (const char* name : {"columns<float, 33>", "columns<double, 33>"})
    EXPECT_EQ(find_conflicts(name, {32, 32, 1}), "") << name;
  EXPECT_EQ(find_conflicts("static_tree<512>", {512, 1, 1}), "");
}

TEST(Advice, FindsTheTailEffect) {
  const auto find_tail = [](uint64_t blocks) {
    return find_message(advice::assess_launch({"", {64}}, find_gpu("h100"), make_query(blocks, 1024)),
                        "tail effect");
  };
  EXPECT_TRUE(contains(find_tail(133), "131 of 132 SMs are idle in wave 2"));
  for (const uint64_t blocks : {132, 264, 13201}) EXPECT_EQ(find_tail(blocks), "") << blocks;
}

TEST(Advice, FindsCostsInTheCode) {
  const advice::LaunchQuery query = make_query(65536, 256);
  EXPECT_TRUE(contains(find_message(assess_kernel("promoted", query, "rtx 5090"), "FP64"), "1/64"));
  EXPECT_TRUE(assess_kernel("promoted", query).findings.empty());
  EXPECT_TRUE(assess_kernel("flat", query, "rtx 5090").findings.empty());
  const report::Assessment tagged = assess_kernel("tagged", make_query(320, 1));
  EXPECT_TRUE(contains(find_message(tagged, "divergence"), "gridfit::dispatch"));
  EXPECT_EQ(find_message(tagged, "one thread"), "");
  const report::Assessment strided = assess_kernel("byte_stride", query);
  EXPECT_TRUE(strided.has_runtime_stride && !strided.coalescing && strided.findings.empty());
}

TEST(Advice, RanksFindingsByLostTime) {
  const auto make_kernel = [](const char* name, const advice::LaunchQuery& query, double total_us) {
    const report::Size size{.assessment = assess_kernel(name, query), .total_us = total_us};
    return report::Kernel{.name = name, .freedom = "regroup", .gpu = find_gpu("h100"), .sizes = {size}};
  };
  report::Report report{
      "check",
      {make_kernel("flat", make_query(65536, 1), 100), make_kernel("tagged", make_query(4096, 256), 900),
       make_kernel("dynamic_tree", make_query(4096, 256), 1)}};
  advice::estimate_finding_costs(report);
  std::vector<std::pair<std::string, bool>> ranked;
  for (const auto& [kernel, finding] : report.rank_findings())
    ranked.emplace_back(finding.kind, finding.is_tunable);
  EXPECT_EQ(ranked,
            (decltype(ranked){{"dynamic shared", false}, {"divergence", false}, {"one thread", true}}));
  EXPECT_TRUE(contains(format_findings(report), "estimated loss"));
}

TEST(Advice, AnalyzesAThousandBranches) {
  std::string ptx =
      ".version 8.0\n.target sm_90\n.address_size 64\n.entry k(.param .u64 p) {\n.reg .pred q; .reg .b32 v; "
      ".reg .b64 a;\nld.param.u64 a, [p];\n";
  for (int i = 0; i < 1000; ++i)
    ptx += format_text(
        "ld.global.u32 v, [a]; setp.ne.u32 q, v, {0}; @q bra L{0}; st.global.u32 [a+{1}], v;\nL{0}:\n", i,
        4 * i + 4);
  const advice::KernelInfo kernel = analyze_ptx(ptx + "ret; }").at(0);
  EXPECT_EQ(kernel.analysis.freedom, TransformLevel::regroup);
  EXPECT_EQ(kernel.profile.accesses.back().count, 1000U);
}

}  // namespace
}  // namespace gridfit::test
