#include "report/report.hpp"

#include <gtest/gtest.h>

#include "harness/compile.hpp"
#include "support/json.hpp"

namespace gridfit::test {
namespace {

const std::string kNameWithMarkup = "k<img src=x onerror=\"document.title='run'\">&amp;";

report::Report make_tune_report() {
  report::Size size{.shape = {{120, 68, 1}, {16, 16, 1}},
                    .launches = 10,
                    .total_us = 1000,
                    .original_us = 100,
                    .tuned_us = 25,
                    .uncertainty = 0.02,
                    .tuned_shape = Shape{{15, 68, 1}, {32, 4, 1}},
                    .plan = "4x4 per thread, block 32x4",
                    .bytes_compared = 1 << 20,
                    .original_blocks = {{{16, 16, 1}, 100}, {{32, 8, 1}, 80}, {{32, 4, 1}, 85}}};
  const report::Size other{
      .launches = 1, .total_us = 1000, .original_us = 1000, .tuned_us = 1000, .reason = "uses a barrier"};
  return {"tune",
          {{kNameWithMarkup, "k", "</p>a.cu:1", "regroup", "", find_gpu("h200"), {40}, 0, "x", {size}},
           {"sum", "sum", "", "fixed", "uses a barrier", find_gpu("h200"), {16}, 0, "", {other}}}};
}

TEST(Report, TableListsEachKernelAndTheTotal) {
  const std::string text = format_tuning_results(make_tune_report());
  for (const char* part : {"50%", "100 us", "4.00x ±0.02", "1 MiB bit for bit", "It uses a barrier.",
                           "2.00 ms -> 1.25 ms, 1.60x"})
    EXPECT_TRUE(contains(text, part)) << text;
}

TEST(Report, JsonHasTheDocumentedFieldsAndSurvivesAMerge) {
  report::Report both = report::from_json(to_json(make_tune_report()));
  both.merge(make_tune_report());
  const Json kernel = Json::parse(to_json(both))["kernels"][0];
  EXPECT_EQ(std::tuple(kernel["name"], kernel["freedom"], kernel["launches"], kernel["original_us"],
                       kernel["tuned_us"]),
            std::tuple(Json(kNameWithMarkup), Json("regroup"), Json(20), Json(100.0), Json(25.0)));
  EXPECT_TRUE(kernel["reason"].is_string());
}

TEST(Report, AStoredResultIsNotShownAsVerifiedInThisRun) {
  report::Report input = make_tune_report();
  input.kernels[0].sizes[0].is_stored = true;
  input = report::from_json(to_json(input));
  for (const std::string& text : {format_tuning_results(input), to_html(input)}) {
    EXPECT_TRUE(contains(text, "stored, not measured again")) << text;
    EXPECT_FALSE(contains(text, "bit for bit")) << text;
  }
}

TEST(Report, HtmlHasChartsAndNoExternalResources) {
  const std::string page = to_html(make_tune_report());
  for (const char* part : {"<title>gridfit tune</title>", "Occupancy against registers",
                           "class=\"timed best\"", "class=\"bar after\"", "default-src 'none'"})
    EXPECT_TRUE(contains(page, part)) << part;
  for (const char* part : {" src=\"", "http://", "https://"}) EXPECT_FALSE(contains(page, part)) << part;
}

TEST(Report, HtmlAllowsExactlyItsOwnScript) {
  const std::string page = to_html(make_tune_report());
  const size_t start = page.find("<script>") + std::string_view("<script>").size();
  EXPECT_EQ(page.find("<script", start), std::string::npos);
  const TemporaryDirectory directory;
  write_file(directory / "script", page.substr(start, page.find("</script>") - start));
  const std::string hash =
      run_command(
          {{"sh", "-c", "sha256sum script | head -c 64 | tr a-f A-F | basenc -d --base16 | base64 -w 0"},
           directory.path()})
          .out;
  EXPECT_TRUE(contains(page, format_text("script-src 'sha256-{}'\"", hash))) << hash;
}

TEST(Report, HtmlOpensWithASummaryAndCollapsesManyKernels) {
  report::Report input = make_tune_report();
  EXPECT_TRUE(contains(to_html(input), R"(<details id="kernel-1" open>)"));
  input.kernels.resize(200, input.kernels[1]);
  const std::string page = to_html(input);
  EXPECT_LT(page.find(R"(<a href="#kernel-199">sum [199]</a>)"), page.find("<details"));
  EXPECT_TRUE(contains(page, R"(<td class="number" data-value="4">4.00x</td>)"));
  EXPECT_TRUE(contains(page, R"(<details id="kernel-199">)"));
  EXPECT_FALSE(contains(page, " open>"));
}

TEST(Report, HtmlDoesNotAdviseTuningATunedKernel) {
  report::Report input = make_tune_report();
  input.kernels[0].sizes[0].assessment = {
      .findings = {{"coalescing", "Use blocks of 32x8."}, {"FP64", "Use 0.5f."}},
      .verdict = "`gridfit tune` may still gain."};
  const std::string page = to_html(input);
  for (const char* part : {"may still gain", "Use blocks"}) EXPECT_FALSE(contains(page, part)) << part;
  EXPECT_LT(page.find("<dt>tuned as"), page.find("Use 0.5f."));
  EXPECT_TRUE(contains(page, "Use 0.5f."));
}

const std::string kNoPtxReason = "has no PTX for the code that runs: build with -arch=sm_90";

report::Kernel make_untuned_kernel(const std::string& name, SkipReason skip_reason, double total_us,
                                   const std::string& fixed_because = "") {
  const report::Size size{.launches = 1,
                          .total_us = total_us,
                          .original_us = total_us,
                          .tuned_us = total_us,
                          .reason = fixed_because,
                          .skip_reason = skip_reason};
  return {
      name, name, "",    fixed_because.empty() ? "regroup" : "fixed", fixed_because, find_gpu("h200"), {16},
      0,    "",   {size}};
}

TEST(Report, UntunedTimeIsTotalledByCause) {
  report::Report input = make_tune_report();
  input.kernels[1] = make_untuned_kernel("a", SkipReason::budget, 1000);
  input.kernels[1].sizes.push_back(input.kernels[1].sizes[0]);
  input.kernels.push_back(make_untuned_kernel("b", SkipReason::budget, 3000));
  input.kernels.push_back(make_untuned_kernel("c", SkipReason::float_sum, 10));
  input.kernels.push_back(make_untuned_kernel("d", SkipReason::fixed_kernel, 3990, kNoPtxReason));
  const Json totals = Json::parse(to_json(input))["untuned"];
  ASSERT_EQ(totals.size(), 3U);
  EXPECT_EQ(std::tuple(totals[0]["skip_reason"], totals[0]["kernel_count"], totals[0]["total_us"]),
            std::tuple(Json("budget"), Json(2), Json(5000.0)));
  EXPECT_EQ(totals[1]["advice"], "build with -arch=sm_90");
  EXPECT_EQ(totals[2]["advice"], "") << "the time is negligible";
  EXPECT_TRUE(
      contains(format_tuning_results(input), "out of tuning time        2  5.00 ms    50%  tune again"))
      << format_tuning_results(input);
  EXPECT_TRUE(contains(to_html(input), R"(<td>no PTX<td class="number">1<td class="number">3.99 ms)"));
}

TEST(Report, ARebuildIsAdvisedOnlyWhereItWouldHelp) {
  const auto advises_rebuild = [](const std::string& name, uint64_t shared_bytes = 0) {
    report::Report input{"tune", {make_untuned_kernel(name, SkipReason::fixed_kernel, 100, kNoPtxReason)}};
    input.kernels[0].resources.static_shared = shared_bytes;
    return contains(format_tuning_results(input) + format_findings(input) + to_html(input) + to_json(input),
                    "-arch");
  };
  for (const char* name :
       {"sm90_xmma_gemm_f32f32_tf32f32_f32_nn_n_tilesize128x128x32", "ampere_sgemm_128x64_nn",
        "nvjet_tst_128x128_64x6_2x1_v_bz_NNT", "cutlass::Kernel2<cutlass_80_simt_sgemm_128x64>",
        "gemv2T_kernel_val<int, cublasGemvParamsEx<int> >", "at::native::fill_kernel<4>"})
    EXPECT_FALSE(advises_rebuild(name)) << name;
  EXPECT_TRUE(advises_rebuild("tiled_product", 2048));
  for (const char* name : {"blur", "prepare_for_cublas", "heat::native::step"})
    EXPECT_TRUE(advises_rebuild(name)) << name;
}

TEST(Report, ALibraryKernelKeepsOnlyItsErrors) {
  report::Report input{"check",
                       {make_untuned_kernel("nvjet_tst", SkipReason::fixed_kernel, 100, kNoPtxReason)}};
  input.kernels[0].sizes[0].assessment = {.findings = {{"idle SMs", ""}, {"opt-in", "", true}}};
  EXPECT_EQ(prepare_for_output(input).count_findings(), 1U);
  input.command = "explain";
  EXPECT_EQ(prepare_for_output(input).count_findings(), 2U);
}

TEST(Report, HtmlEscapesEveryTextField) {
  report::Report input = make_tune_report();
  report::Kernel& kernel = input.kernels[0];
  input.notes = {""};
  input.findings = {{}};
  const std::array fields{&kernel.name,
                          &kernel.source_line,
                          &kernel.contiguous_axes,
                          &kernel.gpu.name,
                          &kernel.sizes[0].plan,
                          &kernel.sizes[0].reason,
                          &input.kernels[1].fixed_because,
                          &input.notes[0],
                          &input.findings[0].kind,
                          &input.findings[0].message};
  for (size_t i = 0; i < fields.size(); ++i) *fields[i] = format_text("{}{}", i, kNameWithMarkup);
  const std::string page = to_html(input);
  const std::string escaped = "k&#60;img src=x onerror=&#34;document.title=&#39;run&#39;&#34;&#62;&#38;amp;";
  for (size_t i = 0; i < fields.size(); ++i)
    EXPECT_TRUE(contains(page, format_text("{}{}", i, escaped))) << "field " << i;
  EXPECT_FALSE(contains(page, "<img")) << page;
}

}  // namespace
}  // namespace gridfit::test
