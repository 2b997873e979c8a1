// Which rebuilds a stored result survives, and `gridfit show`.
#include "tuning_file/image_matcher.hpp"

#include <gtest/gtest.h>

#include <algorithm>

#include "harness/compile.hpp"
#include "harness/mutate.hpp"
#include "support/hash.hpp"
#include "support/json.hpp"
#include "toolkit/fatbin_reader.hpp"
#include "tuning_file/store.hpp"
#include "variant/abi.hpp"

namespace gridfit::test {
namespace {

constexpr std::string_view kTwoKernels = R"(// top
__constant__ float gain = 2, offset = 3;
__device__ float low[4], high[4];
__device__ __noinline__ float shift(float v) { return v + 5; }
extern "C" __global__ void kernel(float* y, int n) {
  const float weights[5] = {1, 2, 3, 4, 6};
  y[threadIdx.x] = shift(y[n]) * gain + low[1] + weights[n % 5];
}
extern "C" __global__ void other(float* y) { y[0] = offset * 7 + high[0]; }
)";

using Edits = std::vector<std::pair<std::string_view, std::string_view>>;

std::string build_image(const Edits& edits, std::vector<std::string> flags, const char* kind = "-fatbin") {
  std::string source(kTwoKernels);
  for (const auto& [before, after] : edits) source.replace(source.find(before), before.size(), after);
  flags.insert(flags.end(), {kind, "-arch=sm_90"});
  return compile(source, flags);
}

TuningEntry make_entry_for(const std::string& image, const std::string& symbol = "kernel") {
  const tuning_file::ImageMatcher matcher(image);
  TuningEntry entry{.key = {symbol, matcher.get_image_hash(), "sm_90", 132},
                    .name = symbol,
                    .gpu = "H200",
                    .microseconds = 10,
                    .compiler_revision = variant_abi::kCompilerRevision};
  if (symbol == "kernel") entry.hashed_variables = {"gain", "low"};
  entry.kernel_hash = matcher.hash_kernel(entry);
  return entry;
}

struct Rebuild {
  const char* name;
  bool survives;
  Edits edits;
  std::vector<std::string> flags{};
};

class Rebuilds : public testing::TestWithParam<Rebuild> {};

TEST_P(Rebuilds, KeepAResultOnlyIfTheKernelIsTheSame) {
  const Rebuild& rebuild = GetParam();
  const bool is_linked = std::ranges::contains(rebuild.flags, "-dlink");
  const TuningEntry entry =
      make_entry_for(build_image({}, is_linked ? rebuild.flags : std::vector<std::string>{}));
  ASSERT_NE(entry.kernel_hash, "");
  const std::string image = build_image(rebuild.edits, rebuild.flags);
  const tuning_file::ImageMatcher matcher(image);
  ASSERT_NE(matcher.get_image_hash(), entry.key.code);
  EXPECT_EQ(matcher.matches(entry), rebuild.survives);
  EXPECT_FALSE(matcher.matches(entry, false));
}

INSTANTIATE_TEST_SUITE_P(
    , Rebuilds,
    testing::Values(
        Rebuild{"other_kernel", true, {{"* 7", "* 8 + y[9]"}}},
        Rebuild{"other_constant", true, {{"offset = 3", "offset = 4"}}},
        Rebuild{"added_kernel", true, {{"// top", "__global__ void added(int* x) { *x = 1; }"}}},
        Rebuild{"line_info", true, {{"// top", "\n\n"}}, {"-lineinfo"}},
        Rebuild{"added_architectures",
                true,
                {},
                {"-gencode=arch=compute_80,code=sm_80", "-gencode=arch=compute_100,code=sm_100"}},
        Rebuild{"zstd", true, {}, {"-Xfatbin=-compress-all"}},
        Rebuild{"lz4", true, {}, {"-Xfatbin=-compress-all", "-compress-mode=speed"}},
        Rebuild{"linked_other_kernel", true, {{"* 7", "* 8"}}, {"-rdc=true", "-dlink"}},
        Rebuild{"kernel", false, {{"y[n]", "y[n + 1]"}}}, Rebuild{"callee", false, {{"v + 5", "v + 6"}}},
        Rebuild{"linked_callee", false, {{"v + 5", "v + 6"}}, {"-rdc=true", "-dlink"}},
        Rebuild{"constant", false, {{"gain = 2", "gain = 1"}}},
        Rebuild{"local_table", false, {{"4, 6}", "4, 7}"}}},
        Rebuild{"launch_bounds", false, {{"void kernel", "void __launch_bounds__(256) kernel"}}},
        // In these two, the instructions stay the same, and another variable takes the offset.
        Rebuild{"swapped_constants",
                false,
                {{"gain = 2, offset = 3", "offset = 2, gain = 2"},
                 {"* gain", "* offset"},
                 {"offset * 7", "gain * 7"}}},
        Rebuild{"swapped_globals",
                false,
                {{"low[4], high[4]", "high[4], low[4]"}, {"low[1]", "high[1]"}, {"high[0]", "low[0]"}}}),
    [](const auto& test) { return test.param.name; });

TEST(FatbinReader, AgreesWithCuobjdump) {
  for (const char* mode : {"-compress-mode=none", "-compress-mode=speed", "-compress-mode=size"}) {
    const std::string image =
        build_image({}, {mode, "-Xfatbin=-compress-all", "-gencode=arch=compute_80,code=sm_80",
                         "-gencode=arch=compute_90a,code=sm_90a", "-gencode=arch=compute_100a,code=sm_100a",
                         "-gencode=arch=compute_100f,code=sm_100f"});
    std::map<std::string, std::string> cubins;
    for (const toolkit::CodeObject& cubin : toolkit::extract_image(image).cubins)
      cubins[cubin.architecture.name()] = cubin.bytes;
    for (const auto& [gpu, expected] :
         {std::pair{86U, "sm_80"}, {90U, "sm_90a"}, {100U, "sm_100a"}, {103U, "sm_100f"}})
      EXPECT_TRUE(toolkit::read_running_cubin(image, gpu).value_or("").starts_with(cubins.at(expected)))
          << mode << ' ' << gpu;
    EXPECT_FALSE(toolkit::read_running_cubin(image, 120));
  }
}

TEST(FatbinReader, ADamagedImageNeverMatchesAChangedKernel) {
  const TuningEntry entry = make_entry_for(build_image({}, {}));
  for (const char* flag : {"-O3", "-Xfatbin=-compress-all"}) {
    const std::string changed = build_image({{"y[n]", "y[n + 1] + y[n]"}}, {flag});
    for (uint64_t seed = 0; seed < get_fuzz_round_count(); ++seed) {
      const std::string damaged = mutate(changed, seed);
      ASSERT_FALSE(tuning_file::ImageMatcher(damaged).matches(entry)) << seed;
    }
  }
}

class Show : public testing::Test {
 protected:
  void SetUp() override {
    const std::string image = build_image({}, {});
    for (const std::string symbol : {"kernel", "other"}) {
      TuningEntry entry = make_entry_for(image, symbol);
      entry.variants = {{.machine_code = hash_content(symbol), .microseconds = 4}};
      store_.save(entry, {{hash_content(symbol), symbol}});
    }
    write_file(directory_ / "my program", build_image({{"* 7", "* 8"}}, {}, "-c"));
  }

  ProcessResult run_show(std::vector<std::string> arguments) const {
    arguments.insert(arguments.begin(), {get_gridfit_path(), "show"});
    return run_command({arguments, directory_.path(), {{"PATH", "/nowhere"}}});
  }

  TemporaryDirectory directory_;
  tuning_file::Store store_{directory_ / "gridfit.json"};
};

TEST_F(Show, ListsEntriesAndWhichMatch) {
  EXPECT_TRUE(contains(run_show({}).out, "2.50x"));
  EXPECT_FALSE(Json::parse(run_show({"--json", "-"}).out).at("kernels").at(0).contains("matches"));
  const Json kernels = Json::parse(run_show({"my program", "--json", "-"}).out).at("kernels");
  EXPECT_EQ(kernels.at(0).at("name"), "kernel");
  EXPECT_EQ(kernels.at(0).at("speedup"), 2.5);
  EXPECT_EQ(kernels.at(0).at("matches"), true);
  EXPECT_EQ(kernels.at(1).at("matches"), false);
}

TEST_F(Show, FailsUntilStaleEntriesArePruned) {
  EXPECT_EQ(run_show({"my program"}).status, 0);
  EXPECT_EQ(run_show({"--fail", "my program"}).status, 1);
  EXPECT_EQ(run_show({"--prune", "my program"}).status, 0);
  EXPECT_EQ(store_.read().size(), 1U);
  EXPECT_NE(get_error_message([&] { store_.read_machine_code(hash_content("other")); }), "");
  EXPECT_EQ(run_show({"--fail", "my program"}).status, 0);
  fs::remove_all(directory_ / "gridfit.kernels");
  EXPECT_EQ(run_show({"--fail", "my program"}).status, 1);
}

TEST_F(Show, KeepsMachineCodeThatAnotherTuningFileNames) {
  fs::copy_file(store_.get_file(), directory_ / "h100.tuning");
  EXPECT_EQ(run_show({"--prune", "my program"}).status, 0);
  EXPECT_EQ(store_.read_machine_code(hash_content("other")), "other");
}

TEST_F(Show, NamesBadInputAndLosesNothing) {
  write_file(directory_ / "script.sh", "#!/bin/sh\n");
  write_file(directory_ / "truncated", read_file(directory_ / "my program").substr(0, 500));
  for (const auto& [arguments, cause] :
       {std::pair<std::vector<std::string>, std::string>{{"--prune", "script.sh"}, "no CUDA device code"},
        {{"--prune", "truncated"}, "is truncated"},
        {{"--prune", "missing"}, "missing"},
        {{"--prune"}, "PROGRAM"},
        {{"--tuning", "none.json"}, "no tuning file"},
        {{"--json", "gridfit.json"}, "not overwritten"}}) {
    const ProcessResult result = run_show(arguments);
    EXPECT_EQ(result.status, 2) << cause;
    EXPECT_TRUE(contains(result.err, cause)) << result.err;
  }
  EXPECT_EQ(store_.read().size(), 2U);
}

}  // namespace
}  // namespace gridfit::test
