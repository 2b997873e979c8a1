// Replay of Kernel Tuner caches, T4 files and KTT's output.
#include <gtest/gtest.h>

#include "harness/compile.hpp"
#include "harness/mutate_json.hpp"
#include "sweep/search/recording.hpp"
#include "sweep/summary.hpp"

namespace gridfit::test {
namespace {

using namespace sweep;

class SweepReplay : public testing::Test {
 protected:
  Recording read_recording(const std::string& text, const std::optional<Objective>& objective = {}) const {
    write_file(directory_ / "results.json", text);
    return Recording::read(directory_ / "results.json", objective);
  }

  Json find_best(const std::string& text, const std::optional<Objective>& objective = {}) const {
    const Recording recording = read_recording(text, objective);
    return Json::parse(to_json(recording.space, recording.replay({}))).at("best");
  }

  TemporaryDirectory directory_;
  Json cache_ = Json::parse(R"({"objective": ["energy"], "tune_params_keys": ["a"], "cache": {
    "1": {"a": 1, "time": 1.0, "energy": 9.0, "GFLOP/s": 5, "score": -2},
    "2": {"a": 2, "time": 1.5, "energy": 4.0, "GFLOP/s": 6, "score": 0},
    "3": {"a": 3, "time": 2.0, "energy": 7.0, "GFLOP/s": 8, "score": -5},
    "4": {"a": 4, "energy": "CompilationFailedConfig"}}})");
  Json t4_ = Json::parse(R"({"metadata": {"timeunit": "seconds"}, "results": [{"configuration": {"a": 1},
    "objectives": ["TotalDuration"], "invalidity": "correct", "times": {"runtimes": [50]},
    "measurements": [{"name": "TotalDuration", "value": 50, "unit": "Microseconds"}]}]})");
  Json ktt_ = Json::parse(R"({"Metadata": {"TimeUnit": "Microseconds"}, "Results": [
    {"Status": "ValidationFailed", "TotalDuration": 10, "Configuration": [{"Name": "a", "Value": 32}]},
    {"Status": "Ok", "TotalDuration": 50, "Configuration": [{"Name": "a", "Value": 64}]},
    {"Status": "Ok", "TotalDuration": 80, "Configuration": [{"Name": "a", "Value": 128}]}]})");
};

TEST_F(SweepReplay, MeasurementUnitOverridesTheFileUnit) {
  Json& unit = t4_["results"][0]["measurements"][0]["unit"];
  const std::map<std::string, double> cases{{"Microseconds", 0.05}, {"ns", 5e-5}, {"ms", 50}, {"", 5e4}};
  for (const auto& [name, milliseconds] : cases) {
    unit = name;
    EXPECT_DOUBLE_EQ(find_best(t4_.dump()).at("time_ms").get<double>(), milliseconds) << name;
  }
  unit = "cycles";
  EXPECT_TRUE(contains(get_error_message([&] { find_best(t4_.dump()); }), "time unit \"cycles\""));
  t4_["results"][0].erase("objectives");
  t4_["results"][0]["measurements"][0] = {{"name", "kernel"}, {"value", 50}, {"unit", "us"}};
  EXPECT_EQ(find_best(t4_.dump()).at("time_ms"), 0.05);
}

TEST_F(SweepReplay, ObjectiveRanksTheConfigurations) {
  const auto find_best_value = [&](const std::optional<Objective>& objective = {}) {
    return find_best(cache_.dump(), objective).at("configuration").at("a").get<int>();
  };
  EXPECT_EQ(find_best_value(), 2);
  EXPECT_EQ(find_best_value(Objective{"time"}), 1);
  cache_["objective"] = "GFLOP/s";
  EXPECT_EQ(find_best_value(), 3);
  cache_["objective"] = "score";
  EXPECT_TRUE(contains(get_error_message([&] { find_best_value(); }), "--maximize 'score'"));
  EXPECT_EQ(find_best_value(Objective{"score", true}), 2);
  EXPECT_EQ(find_best_value(Objective{"score", false}), 3);
}

TEST_F(SweepReplay, ObjectiveIsReportedAndSurvivesT4) {
  const Recording recording = read_recording(cache_.dump());
  const Result result = recording.replay({});
  EXPECT_EQ(result.outcomes.at(3).status, "compile");
  EXPECT_TRUE(contains(to_text(recording.space, result), "the lowest energy, 4, and takes 1.50 ms: -Da=2"));
  const Json best = find_best(to_t4(recording.space, result));
  EXPECT_EQ(best.at("objective").at("value"), 4);
  EXPECT_EQ(best.at("time_ms"), 1.5);
}

TEST_F(SweepReplay, TupleValuesStayTuples) {
  const std::string text = R"({"tune_params_keys": ["shape"], "cache": {
    "a": {"shape": [8, 8], "time": 2}, "b": {"shape": [16, 4], "time": 1}, "c": {"shape": null, "time": 3}}})";
  EXPECT_EQ(find_best(text).at("configuration").dump(), R"({"shape":[16,4]})");
  const Recording recording = read_recording(text);
  EXPECT_TRUE(contains(to_text(recording.space, recording.replay({})), "(16, 4)"));
}

TEST_F(SweepReplay, KttOutputIsRead) {
  const Json best = find_best(ktt_.dump());
  EXPECT_EQ(best.at("configuration").at("a"), 64);
  EXPECT_EQ(best.at("time_ms"), 0.05);
  EXPECT_EQ(read_recording(ktt_.dump()).outcomes.at(0).status, "correctness");
}

TEST_F(SweepReplay, PrintedUnrollFactorCompiles) {
  const Recording recording = read_recording(R"({"tune_params_keys": ["loop_unroll_factor_k", "step"],
    "cache": {"4": {"loop_unroll_factor_k": 4, "step": 2, "time": 1}}})");
  const std::string text = to_text(recording.space, recording.replay({}));
  EXPECT_TRUE(contains(text, ": -Dstep=2\n")) << text;
  const std::string kernel = R"(__global__ void k(float* x, int n) {
#pragma unroll loop_unroll_factor_k
    for (int i = 0; i < n; i += step) x[i] *= 2; })";
  EXPECT_TRUE(contains(compile_to_ptx(text.substr(text.find("constexpr")) + kernel, {"-Dstep=2"}), ".entry"));
}

TEST_F(SweepReplay, MalformedFilesThrowNoLibraryException) {
  size_t error_count = 0;
  for (const Json& document : {cache_, t4_, ktt_}) {
    for (const std::string& text : mutate_json(document)) {
      const std::string message = get_error_message([&] { find_best(text); });
      EXPECT_FALSE(contains(message, "json.exception")) << message;
      error_count += message.empty() ? 0 : 1;
    }
  }
  EXPECT_GT(error_count, 200);
}

}  // namespace
}  // namespace gridfit::test
