// Pins what users store and what scripts read. GRIDFIT_UPDATE_GOLDEN=1 rewrites the expected files.
#include <gtest/gtest.h>

#include <ranges>

#include "compiler/analysis/delinearization.hpp"
#include "compiler/analysis/kernel_analysis.hpp"
#include "compiler/pipeline.hpp"
#include "harness/compile.hpp"
#include "report/report.hpp"
#include "support/hash.hpp"
#include "sweep/search/result_cache.hpp"
#include "tuner/search/search_space.hpp"
#include "tuning_file/format.hpp"

namespace gridfit::test {
namespace {

const fs::path kGoldenDirectory = GRIDFIT_SOURCE "/tests/data/golden";

void expect_golden(const std::string& file_name, const std::string& actual) {
  if (get_environment_variable("GRIDFIT_UPDATE_GOLDEN") == "1")
    write_file(kGoldenDirectory / file_name, actual);
  EXPECT_EQ(actual, read_file(kGoldenDirectory / file_name));
}

TEST(Golden, TuningFile) {
  std::vector<TuningEntry> entries =
      tuning_file::from_text(read_file(GRIDFIT_SOURCE "/tests/data/version1.json"));
  entries.at(0).variants.at(0).geometry.mapping.delinearization = {100, 16};
  entries[0].faulted = {"4x2 per thread, masked, tier 0"};
  entries[0].declared = {{64, 2, 1}, {}, 528};
  expect_golden("tuning.json", tuning_file::to_text(entries));
}

TEST(Golden, SweepCache) {
  EXPECT_EQ(format_string_list(std::vector<std::string>{"n", "-DX=\"a\\b\"", ""}),
            R"(["n", "-DX=\"a\\b\"", ""])");
  const TemporaryDirectory directory;
  sweep::ResultCache(directory.path(), "cache").add("-Dtile=4", {"correct", "", 12.5, true});
  sweep::ResultCache(directory.path(), "cache").add("-Dtile=8", {"compile", "too much shared data"});
  expect_golden("sweeps/cache.jsonl", read_file(directory / "sweeps/cache.jsonl"));
  fs::copy_file(kGoldenDirectory / "sweeps/cache.jsonl", directory / "sweeps/stored.jsonl");
  const sweep::ResultCache stored(directory.path(), "stored");
  ASSERT_NE(stored.find("-Dtile=4"), nullptr);
  EXPECT_EQ(stored.find("-Dtile=4")->microseconds, 12.5);
}

TEST(Golden, TuneReport) {
  const report::Size size{.shape = {{120, 68, 1}, {16, 16, 1}},
                          .launches = 10,
                          .total_us = 1000,
                          .original_us = 100,
                          .tuned_us = 25,
                          .tuned_shape = Shape{{15, 68, 1}, {32, 4, 1}},
                          .plan = "4x4 per thread, block 32x4",
                          .launch_line = {{{{60, 136, 1}, {32, 8, 1}}, 3.5}},
                          .original_blocks = {{{16, 16, 1}, 100}}};
  const report::Kernel kernel{"blur",           "_Z4blur", "blur.cu:1", "regroup", "",
                              find_gpu("h200"), {40},      0,           "x",       {size}};
  expect_golden("tune_report.json", report::to_json({"tune", {kernel}}));
}

TEST(Golden, ExplainReport) {
  expect_golden("explain_report.json",
                run_command({{get_gridfit_path(), "explain", "--gpu", "h100", "--registers", "72", "--block",
                              "32x8", "--size", "1920x1080", "--json", "-"}})
                    .out);
}

/// The hash of every seed variant of one kernel, in every tier.
std::string hash_variants(const compiler::Analysis& analysis) {
  const std::string& name = analysis.kernel.name;
  const bool is_flat = name.ends_with("1d");
  const Shape shape = is_flat ? Shape{{64, 1, 1}, {64, 1, 1}} : Shape{{4, 16, 1}, {16, 4, 1}};
  Observation observation{.block = shape.block, .min_grid = shape.grid, .max_grid = shape.grid};
  observation.distinct = observation.padded = true;
  for (const auto& [slot, use] : analysis.pointers) observation.buffers.push_back({slot, 16, use.written});
  const std::array<int64_t, 4> scalars{is_flat ? 4096 : 64, is_flat ? 1 : 64, 1, 4};
  for (unsigned i = 0; i < scalars.size(); ++i)
    observation.scalars.push_back({{4 + i, 0, 4}, scalars[i], scalars[i], get_alignment(scalars[i])});

  std::string text;
  for (const Tier tier : {Tier::exact, Tier::aligned, Tier::general}) {
    const Preconditions preconditions =
        derive_preconditions(tier, observation, {4, analysis.kernel.reads_block});
    const tuner::SearchSpace space{shape,
                                   132,
                                   true,
                                   true,
                                   analysis.has_loop,
                                   analysis.contiguous_bytes,
                                   0,
                                   tier == Tier::exact
                                       ? compiler::infer_delinearization(analysis.kernel, preconditions)
                                       : Delinearization{}};
    for (const VariantConfig& code : space.list_seeds() | std::views::stride(3))
      text += get_error_message(
          [&] { text += compiler::compile_variant(analysis.kernel, preconditions, code).ptx; });
  }
  return hash_content(text);
}

TEST(Golden, VariantPtx) {
  const std::string text = read_file(get_built_path("styles.ptx"));
  if (!text.contains("V13.0.88")) GTEST_SKIP() << "the expected hashes are for PTX from nvcc 13.0.88";
  const compiler::Module module = compiler::parse_module(text);
  std::string hashes;
  for (const compiler::Function* kernel : module.get_kernels())
    hashes +=
        format_text("{} {}\n", hash_variants(compiler::analyze_kernel(module, kernel->name)), kernel->name);
  expect_golden("variant_hashes.txt", hashes);
}

}  // namespace
}  // namespace gridfit::test
