#include "driver/driver_fixture.hpp"

namespace gridfit::test {
namespace {

TEST_F(Driver, CheckFindsAllocationsInALoop) {
  for (const auto& [option, expected_count] : {std::pair{"free", 24}, {"keep", 0}}) {
    log_ = expect_same_output(get_scenario({"allocation_loop", "advance", option}),
                              {"check", "--json", "report.json"})
               .err;
    EXPECT_EQ(Json::parse(read_file(directory_ / "report.json")).at("repeated_allocations"), expected_count);
    EXPECT_EQ(contains(log_, "cudaMallocAsync"), expected_count > 0) << log_;
  }
}

}  // namespace
}  // namespace gridfit::test
