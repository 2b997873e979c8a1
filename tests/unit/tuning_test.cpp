// The tuning file, and how a launch picks from it.
#include <gtest/gtest.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <regex>

#include "harness/compile.hpp"
#include "harness/mutate.hpp"
#include "support/hash.hpp"
#include "support/json.hpp"
#include "tuning_file/format.hpp"
#include "tuning_file/store.hpp"

namespace gridfit::test {
namespace {

/// For kernel(int n, const float* in, float* out).
TuningEntry make_entry(const std::string& name = "blur") {
  const Preconditions preconditions{{256, 1, 1},
                                    {10, 1, 1},
                                    {400, 1, 1},
                                    0,
                                    {{{0, 0, 4}, 1000, 100000, 4}},
                                    {{{1, 0, 8}, 16, false}, {{2, 0, 8}, 16, true}},
                                    true,
                                    true};
  return {{name, "c0de", "sm_90", 132},
          name,
          "H200",
          3,
          {{100, 1, 1}, {256, 1, 1}},
          {25600},
          12.5,
          false,
          {{preconditions, {{128, 1, 1}, {{4, 1, 1}, 4}}, hash_content("cubin"), {"table"}, 4.25}}};
}

template <class Action>
pid_t run_in_child(Action action) {
  const pid_t child = fork();
  if (child == 0) _exit(get_error_message(action).empty() ? 0 : 1);
  return child;
}

int wait_for_child(pid_t child) {
  int status = 0;
  waitpid(child, &status, 0);
  return status;
}

class Stored : public testing::Test {
 protected:
  void save(const TuningEntry& entry) const { store_.save(entry, {{hash_content("cubin"), "cubin"}}); }

  TemporaryDirectory directory_;
  tuning_file::Store store_{directory_ / "my results.json"};
};

TEST_F(Stored, Version1OpensWhole) {
  const std::string text = read_file(GRIDFIT_SOURCE "/tests/data/version1.json");
  EXPECT_EQ(tuning_file::from_text(text), std::vector{make_entry()});
  EXPECT_EQ(tuning_file::from_text("\xEF\xBB\xBF" + std::regex_replace(text, std::regex("\n"), "\r\n")),
            std::vector{make_entry()});
}

TEST_F(Stored, EveryOptionalFieldIsKept) {
  TuningEntry entry = make_entry();
  entry.variants[0].geometry.mapping.delinearization = {100, 16};
  entry.variants[0].preconditions.buffers[0].anchor = {-4, {{4, {{0, 0, 4}, {0, 0, 4}}}}};
  entry.variants[0].preconditions.buffers[0].anchor_margin = 8;
  entry.compiler_revision = 7;
  entry.kernel_hash = "feed";
  entry.hashed_variables = {"table"};
  entry.is_complete = true;
  entry.jit_driver = "13000 libcuda.so.580.1";
  EXPECT_EQ(tuning_file::from_text(tuning_file::to_text({entry})), std::vector{entry});
}

TEST_F(Stored, AReleasedFileOpensWholeAndSurvivesANewEntry) {
  const fs::path released = get_environment_variable("GRIDFIT_RELEASED_TUNING");
  if (released.empty())
    GTEST_SKIP() << "GRIDFIT_RELEASED_TUNING does not name a directory with a released gridfit.json";
  fs::copy(released, directory_.path(), fs::copy_options::recursive);
  const tuning_file::Store store(directory_ / "gridfit.json");
  std::vector<TuningEntry> entries = store.read();
  EXPECT_EQ(entries.size(), Json::parse(read_file(store.get_file())).at("kernels").size());
  store.save(make_entry("~last"), {{hash_content("cubin"), "cubin"}});
  entries.push_back(make_entry("~last"));
  EXPECT_TRUE(std::ranges::is_permutation(store.read(), entries));
  for (const TuningEntry& entry : entries) {
    for (const Variant& variant : entry.variants)
      EXPECT_TRUE(!variant.is_rewritten() || !store.read_machine_code(variant.machine_code).empty());
  }
}

TEST_F(Stored, ANewResultReplacesOnlyItsOwn) {
  TuningEntry faster = make_entry();
  faster.variants[0].microseconds = 3;
  TuningEntry rebuilt = make_entry();
  rebuilt.key.code = "ffff";
  for (const TuningEntry& entry : {make_entry(), make_entry("sum"), rebuilt, faster}) save(entry);
  EXPECT_EQ(store_.read(), (std::vector{faster, rebuilt, make_entry("sum")}));
  EXPECT_EQ(store_.read_machine_code(hash_content("cubin")), "cubin");
}

TEST_F(Stored, ACrashKeepsTheEarlierResult) {
  save(make_entry());
  TuningEntry crashed = make_entry();
  crashed.variants.clear();
  crashed.faulted = {"4 per thread"};
  save(crashed);
  EXPECT_EQ(store_.read().at(0).variants, make_entry().variants);
  save(make_entry());
  EXPECT_EQ(store_.read().at(0).faulted, crashed.faulted);
}

TEST_F(Stored, ADamagedOrNewerFileIsNeverOverwritten) {
  const std::string good = tuning_file::to_text({make_entry()});
  for (const auto& [text, cause] :
       {std::pair<std::string, std::string>{good.substr(0, 200), "is damaged"},
        {"[1]", "is damaged"},
        {std::string(100000, '['), "nesting"},
        {std::regex_replace(good, std::regex("100000"), "900000"), "\"check\""},
        {std::regex_replace(good, std::regex("\"version\": 2"), "\"version\": 3"), "newer"}}) {
    write_file(store_.get_file(), text);
    EXPECT_TRUE(contains(get_error_message([&] { save(make_entry("sum")); }), cause)) << cause;
    EXPECT_EQ(read_file(store_.get_file()), text);
  }
}

TEST_F(Stored, SixteenProcessesLoseNothing) {
  std::vector<pid_t> children;
  children.reserve(16);
  for (int rank = 0; rank < 16; ++rank) {
    children.push_back(run_in_child([&] {
      for (int i = 0; i < 4; ++i) save(make_entry(format_text("k{}_{}", rank, i)));
    }));
  }
  for (const pid_t child : children) EXPECT_EQ(wait_for_child(child), 0);
  EXPECT_EQ(store_.read().size(), 64U);
}

TEST_F(Stored, BeingKilledAtAnyPointLosesNothing) {
  save(make_entry());
  size_t known = 1;
  for (int round = 0; round < 40; ++round) {
    const pid_t child = run_in_child([&] {
      for (int i = 0;; ++i) save(make_entry(format_text("k{}_{}", round, i)));
    });
    usleep(round * 300);
    kill(child, SIGKILL);
    wait_for_child(child);
    const std::vector<TuningEntry> entries = store_.read();
    ASSERT_GE(entries.size(), std::exchange(known, entries.size()));
    ASSERT_EQ(store_.read_machine_code(entries.back().variants.at(0).machine_code), "cubin");
  }
}

TEST_F(Stored, AFullDiskLosesNothing) {
  save(make_entry());
  const int status = wait_for_child(run_in_child([&] {
    const rlimit limit{fs::file_size(store_.get_file()), fs::file_size(store_.get_file())};
    signal(SIGXFSZ, SIG_IGN);
    setrlimit(RLIMIT_FSIZE, &limit);
    save(make_entry("sum"));
  }));
  EXPECT_EQ(WEXITSTATUS(status), 1);
  EXPECT_EQ(store_.read(), std::vector{make_entry()});
  EXPECT_EQ(std::distance(fs::directory_iterator(directory_.path()), fs::directory_iterator()), 2);
}

TEST_F(Stored, MangledTextIsRefusedOrMeansTheSame) {
  const std::string good = tuning_file::to_text({make_entry()});
  uint64_t refused_count = 0;
  for (uint64_t seed = 0; seed < get_fuzz_round_count(); ++seed) {
    std::vector<TuningEntry> entries;
    if (!get_error_message([&] { entries = tuning_file::from_text(mutate(good, seed)); }).empty())
      ++refused_count;
    ASSERT_TRUE(entries.empty() || tuning_file::to_text(entries) == good) << seed;
    // White space between tokens has no meaning, so it must be accepted.
    std::string spaced = good;
    spaced.insert(good.find('\n', seed % (good.size() - 1)), seed % 2 == 0 ? " \t" : "\r\n");
    ASSERT_EQ(tuning_file::from_text(spaced), std::vector{make_entry()}) << seed;
  }
  EXPECT_GT(refused_count, get_fuzz_round_count() / 2);
}

struct Call {
  Shape shape{{100, 1, 1}, {256, 1, 1}};
  int n = 25600;
  uint64_t in = 0x10000, out = 0x20000, size = 0x1000, shared = 0;

  bool is_served() {
    const TuningEntry entry = make_entry();
    const std::array<const TuningEntry*, 1> entries{&entry};
    const std::array<void*, 3> arguments{&n, &in, &out};
    const auto find = [&](uint64_t address) {
      return address < 0x30000 ? std::optional(AddressRange{address & ~0xFFFFULL, size}) : std::nullopt;
    };
    return select_variant(entries, shape, shared, arguments.data(), find).variant != nullptr;
  }
};

TEST(VariantSelection, EveryPreconditionIsCheckedAtEachLaunch) {
  EXPECT_TRUE(Call{}.is_served());
  EXPECT_TRUE((Call{.shape = {{399, 1, 1}, {256, 1, 1}}, .n = 100000}.is_served()));
  for (Call call : {Call{.shape = {{401, 1, 1}, {256, 1, 1}}}, Call{.shape = {{200, 1, 1}, {128, 1, 1}}},
                    Call{.shape = {{100, 2, 1}, {256, 1, 1}}}, Call{.shape = {{0, 1, 1}, {256, 1, 1}}},
                    Call{.n = 25601}, Call{.n = 100004}, Call{.n = -25600}, Call{.in = 0x10004},
                    Call{.out = 0x10100}, Call{.out = 0x50000}, Call{.size = 0x1004}, Call{.shared = 1}}) {
    EXPECT_FALSE(call.is_served());
  }
}

TEST(VariantSelection, AnotherBlockForTheOriginalCodeMustDivideTheTotals) {
  const LaunchGeometry geometry{{64, 4, 1}};
  EXPECT_EQ(geometry.get_shape({{8, 8, 1}, {16, 16, 1}}, false), (Shape{{2, 32, 1}, {64, 4, 1}}));
  EXPECT_EQ(geometry.get_shape({{9, 8, 1}, {16, 16, 1}}, false), std::nullopt);
  EXPECT_EQ(geometry.get_shape({{8, 60000, 1}, {16, 16, 1}}, true), std::nullopt);
}

}  // namespace
}  // namespace gridfit::test
