#pragma once

#include <gtest/gtest.h>

#include "gpu/handles.hpp"
#include "support/subprocess.hpp"

/// For anything that a GPU machine should have, so that a GPU run cannot pass by skipping.
#define GRIDFIT_SKIP_GPU_TEST(reason)                                                          \
  do {                                                                                         \
    if (::gridfit::get_environment_variable("GRIDFIT_REQUIRE_GPU") == "1") FAIL() << (reason); \
    GTEST_SKIP() << (reason);                                                                  \
  } while (false)

namespace gridfit::test {

/// Tests that need a GPU skip where there is none, or fail if GRIDFIT_REQUIRE_GPU is 1.
class NeedsGpu : public testing::Test {
 protected:
  void SetUp() override {
    try {
      CUcontext context = nullptr;
      gpu::check(gpu::get_driver().cuInit(0), "start CUDA");
      gpu::check(gpu::get_driver().cuDevicePrimaryCtxRetain(&context, 0), "open GPU 0");
      gpu::check(gpu::get_driver().cuCtxSetCurrent(context), "open GPU 0");
    } catch (const Error& error) {
      GRIDFIT_SKIP_GPU_TEST(error.what());
    }
  }
};

}  // namespace gridfit::test
