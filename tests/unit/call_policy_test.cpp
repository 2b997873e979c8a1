// How `tune` decides about launches, copies and allocations, and how it stores and reports that.
#include <gtest/gtest.h>

#include <climits>
#include <numeric>

#include "harness/compile.hpp"
#include "report/call_time.hpp"
#include "runtime/hooks/function_classes.hpp"
#include "support/core_limit.hpp"
#include "support/parallel_copier.hpp"
#include "tuner/calls/policy_selection.hpp"
#include "tuning_file/store.hpp"

namespace gridfit::test {
namespace {

constexpr uint64_t kMebibyte = uint64_t{1} << 20;

/// Every original call takes 100 us.
class ScriptedMeter : public tuner::CallMeter {
 public:
  tuner::CallMeasurement measure_launches() override { return make_measurement({speedup}); }
  tuner::CallMeasurement measure_allocations(size_t /*byte_count*/) override {
    return make_measurement({speedup});
  }
  tuner::CallMeasurement measure_copies(bool is_upload, size_t byte_count,
                                        std::span<const unsigned> thread_counts) override {
    std::vector<double> speedups;
    for (const unsigned thread_count : thread_counts)
      speedups.push_back(
          !is_upload && byte_count == 8 * kMebibyte ? 1 : speedup * std::min(thread_count, 8U) / 8);
    return make_measurement(speedups);
  }

  double speedup = 4;
  double uncertainty = 0.1;
  double setup_us = 0;
  int measurement_count = 0;

 private:
  tuner::CallMeasurement make_measurement(const std::vector<double>& speedups) {
    ++measurement_count;
    tuner::CallMeasurement measurement{{{100}}, setup_us};
    for (const double own : speedups) measurement.estimates.push_back({100 / own, own, uncertainty});
    return measurement;
  }
};

class PolicySelection : public testing::Test {
 protected:
  PolicySelection() {
    for (const bool is_upload : {true, false}) {
      for (const uint64_t min_bytes : {2 * kMebibyte, 8 * kMebibyte, 32 * kMebibyte})
        profile_.add_copies({is_upload, min_bytes, {10, 10 * min_bytes, 10'000}});
    }
  }

  CallPolicy select_policy(uint64_t short_launch_count = 1000) {
    profile_.trials.clear();
    return tuner::select_call_policy(profile_, short_launch_count, meter_);
  }

  report::CallProfile profile_{.program = "app",
                               .gpu = "H200",
                               .core_count = 16,
                               .time = {1e6, 50'000, 100'000, 60'000, 20'000},
                               .batchable_launches = {1000},
                               .reusable_allocations = {100, 409'600, 10'000}};
  ScriptedMeter meter_;
};

TEST_F(PolicySelection, StoresClearWinsWithTheFewestThreadsThatReachThem) {
  EXPECT_EQ(select_policy(), (CallPolicy{"app", "H200", tuner::kMaxLaunchDelayUs, 2 * kMebibyte,
                                         32 * kMebibyte, 8, tuner::kMaxKeptBytes}));
}

TEST_F(PolicySelection, StoresNothingThatIsSmallOrNoisyOrCostlyToSetUp) {
  for (const auto& [speedup, uncertainty, setup_us] :
       {std::tuple{1.2, 0.0, 0.0}, {4.0, 3.0, 0.0}, {4.0, 0.1, 40'000.0}}) {
    std::tie(meter_.speedup, meter_.uncertainty, meter_.setup_us) = std::tie(speedup, uncertainty, setup_us);
    EXPECT_TRUE(select_policy().is_empty()) << speedup << ' ' << uncertainty << ' ' << setup_us;
    EXPECT_EQ(profile_.trials.size(), 8U);
    for (const report::CallTrial& trial : profile_.trials)
      EXPECT_TRUE(!trial.is_stored && trial.saved_us == 0);
  }
}

TEST_F(PolicySelection, StaysWithinTheProgramsCores) {
  profile_.core_count = 6;
  EXPECT_EQ(select_policy().copy_thread_count, 6U);
  profile_.core_count = 1;
  EXPECT_EQ(select_policy(),
            (CallPolicy{.program = "app", .gpu = "H200", .max_kept_bytes = tuner::kMaxKeptBytes}));
}

TEST_F(PolicySelection, DoesNotKeepAllocationsThatWereCheapInTheProgram) {
  profile_.reusable_allocations.total_us = 100 * 26;
  EXPECT_FALSE(select_policy().keeps_allocations());
}

TEST_F(PolicySelection, MeasuresNothingThatFewCallsCouldUse) {
  profile_.pageable_copies.resize(1);
  profile_.reusable_allocations.call_count = 5;
  EXPECT_TRUE(select_policy(100).is_empty());
  EXPECT_EQ(meter_.measurement_count, 0);
}

TEST_F(PolicySelection, TheReportSubtractsWhatIsStored) {
  select_policy();
  report::Report merged{"tune"};
  merged.merge(report::from_json(report::to_json({.command = "tune", .calls = {profile_}})));
  EXPECT_DOUBLE_EQ(report::sum_call_time(merged).total_us, 1e6);
  const report::TimeSplit after = report::estimate_tuned_call_time(merged);
  EXPECT_DOUBLE_EQ(after.kernel_us, 50'000);
  EXPECT_DOUBLE_EQ(after.launch_us, 25'000);
  EXPECT_DOUBLE_EQ(after.copy_us, 30'000);
  EXPECT_DOUBLE_EQ(after.allocation_us, 12'500);
  EXPECT_DOUBLE_EQ(after.total_us, 887'500);
  EXPECT_TRUE(report::format_tuning_results(merged).starts_with("\n  first CUDA call to last"));
  EXPECT_TRUE(contains(report::to_html(merged), "kept allocations of 4 KiB"));
}

TEST(CallPolicyFile, PoliciesAndEntriesSurviveEachOthersChanges) {
  const TemporaryDirectory directory;
  fs::copy_file(GRIDFIT_SOURCE "/tests/data/version1.json", directory / "gridfit.json");
  const tuning_file::Store store(directory / "gridfit.json");
  const std::vector<TuningEntry> entries = store.read();
  const CallPolicy other{"other", "H200", 0, 0, 0, 0, 1024};
  const CallPolicy own{"app", "H200", 400, 2 * kMebibyte, 0, 8, 0};
  for (const CallPolicy& policy : {other, CallPolicy{"app", "H200", 100}, own})
    store.save_call_policy(policy);
  EXPECT_EQ(store.read(), entries);
  store.remove_entries(entries);
  store.save(entries.at(0), {});
  EXPECT_EQ(store.read_contents().call_policies, (std::vector{own, other}));
  store.save_call_policy({"app", "H200"});
  EXPECT_EQ(store.read_contents().call_policies, std::vector{other});
}

TEST(CallPolicyFile, AnEmptyPolicyCreatesNoFile) {
  const TemporaryDirectory directory;
  tuning_file::Store(directory / "gridfit.json").save_call_policy({"app", "H200"});
  EXPECT_TRUE(fs::is_empty(directory.path()));
}

TEST(CallPolicyFile, ValuesOutOfRangeAreRefused) {
  const std::string text = tuning_file::to_text({}, {{.copy_thread_count = 1000}});
  EXPECT_TRUE(contains(get_error_message([&] { tuning_file::parse_contents(text); }), "copy_thread_count"));
}

TEST(CallClasses, OnlyKnownQueriesLeaveLaunchesQueued) {
  for (const char* name :
       {"cuTeleport", "cuStreamGetResult", "cuCtxSynchronize_v2", "cuEventQuery", "cuMemFree_v2",
        "cuStreamWaitEvent_ptsz", "cuGraphLaunch", "cuLaunchHostFunc", "cuFuncSetAttribute"})
    EXPECT_TRUE(ends_launch_run(runtime::classify_call(name))) << name;
  for (const char* name : {"cuCtxGetCurrent", "cuKernelGetFunction", "cuStreamIsCapturing_ptsz"})
    EXPECT_FALSE(ends_launch_run(runtime::classify_call(name))) << name;
  for (const char* name : {"cuTeleport", "cuModuleUnload", "cuDevicePrimaryCtxReset_v2", "cuCtxSetLimit"})
    EXPECT_TRUE(clears_graphs(runtime::classify_call(name))) << name;
  for (const char* name :
       {"cuTeleport", "cuMemGetInfo_v2", "cuMemAllocPitch_v2", "cuFuncGetAttribute", "cuLaunchKernel"})
    EXPECT_TRUE(releases_kept_blocks(runtime::classify_call(name))) << name;
}

TEST(CoreQuota, IsTheTightestOfAGroupAndItsParents) {
  const TemporaryDirectory root;
  const auto write_system_file = [&](const fs::path& path, std::string_view text) {
    fs::create_directories((root / path).parent_path());
    write_file(root / path, text);
  };
  EXPECT_EQ(get_core_quota(root.path()), UINT_MAX);
  write_system_file("proc/self/cgroup", "0::/jobs/7\n");
  write_system_file("sys/fs/cgroup/jobs/7/cpu.max", "max 100000\n");
  EXPECT_EQ(get_core_quota(root.path()), UINT_MAX);
  write_system_file("sys/fs/cgroup/jobs/cpu.max", "350000 100000\n");
  EXPECT_EQ(get_core_quota(root.path()), 3U);
  write_system_file("proc/self/cgroup", "5:cpuset:/\n4:cpu,cpuacct:/docker/7\n");
  write_system_file("sys/fs/cgroup/cpu/cpu.cfs_quota_us", "50000\n");
  write_system_file("sys/fs/cgroup/cpu/cpu.cfs_period_us", "100000\n");
  EXPECT_EQ(get_core_quota(root.path()), 1U);
}

TEST(ParallelCopier, CopiesExactlyItsRangeWithAnyNumberOfThreads) {
  std::vector<uint32_t> source(300'000);
  std::iota(source.begin(), source.end(), 1U);
  ParallelCopier copier;
  for (const unsigned thread_count : {1, 4, 2}) {
    copier.wake_workers(thread_count);
    for (const size_t count : {0, 1, 32'768, 32'769, 299'999}) {
      std::vector<uint32_t> destination(source.size());
      copier.copy_bytes(destination.data(), source.data(), 4 * count);
      EXPECT_TRUE(std::equal(source.begin(), source.begin() + count, destination.begin())) << count;
      EXPECT_EQ(destination[count], 0U);
    }
    copier.park_workers();
  }
}

}  // namespace
}  // namespace gridfit::test
