#include <gtest/gtest.h>

#include <future>

#include "runtime/state/api_lock.hpp"
#include "runtime/state/launch_call.hpp"

namespace gridfit::test {
namespace {

using namespace std::chrono_literals;

TEST(LaunchCall, PackedArgumentsMustCoverEveryParameter) {
  std::array<char, 16> buffer{};
  size_t size = buffer.size();
  std::array<void*, 5> extra{CU_LAUNCH_PARAM_BUFFER_POINTER, buffer.data(), CU_LAUNCH_PARAM_BUFFER_SIZE,
                             &size, CU_LAUNCH_PARAM_END};
  const std::array<runtime::Parameter, 2> parameters{{{0, 4}, {8, 8}}};
  runtime::ArgumentPointers storage{};
  const runtime::LaunchCall launch{.extra = extra.data()};
  EXPECT_EQ(unpack_arguments(launch, parameters, storage).value_or(storage)[1], &buffer[8]);
  size = 12;
  EXPECT_FALSE(unpack_arguments(launch, parameters, storage));
  EXPECT_FALSE(unpack_arguments({}, parameters, storage));
}

TEST(LaunchCall, AnyAttributeWithAnEffectPassesThrough) {
  const auto passes_through = [](CUlaunchAttributeID id, int value) {
    CUlaunchAttribute attribute{.id = id};
    attribute.value.cooperative = value;
    runtime::LaunchCall launch;
    apply_attributes({&attribute, 1}, launch);
    return launch.pass_through_reason != nullptr;
  };
  EXPECT_FALSE(passes_through(CU_LAUNCH_ATTRIBUTE_IGNORE, 1));
  EXPECT_FALSE(passes_through(CU_LAUNCH_ATTRIBUTE_COOPERATIVE, 0));
  for (const CUlaunchAttributeID id :
       {CU_LAUNCH_ATTRIBUTE_COOPERATIVE, CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION, CU_LAUNCH_ATTRIBUTE_PRIORITY})
    EXPECT_TRUE(passes_through(id, 1)) << id;
}

TEST(ApiLock, BlocksOtherThreadsButNotItsOwner) {
  std::future<void> other_call;
  {
    const runtime::ExclusiveApiLock exclusive;
    const runtime::SharedApiLock own_call;
    other_call = std::async(std::launch::async, [] { const runtime::SharedApiLock lock; });
    EXPECT_EQ(other_call.wait_for(50ms), std::future_status::timeout);
    EXPECT_TRUE(runtime::ExclusiveApiLock::wait_for_active_calls(10s));
  }
  other_call.get();
}

TEST(ApiLock, TimesOutOnACallThatDoesNotReturn) {
  const runtime::SharedApiLock active_call;
  const auto acquire = [] {
    const runtime::ExclusiveApiLock exclusive;
    return runtime::ExclusiveApiLock::wait_for_active_calls(10ms);
  };
  EXPECT_FALSE(std::async(std::launch::async, acquire).get());
}

}  // namespace
}  // namespace gridfit::test
