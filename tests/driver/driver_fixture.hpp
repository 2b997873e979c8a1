// These tests run twice: on the fake driver, and with GRIDFIT_REAL_DRIVER set, on a GPU.
#pragma once

#include "gpu/require_gpu.hpp"
#include "harness/program_fixture.hpp"

namespace gridfit::test {

class Driver : public NeedsGpu, public ProgramRunner {
 protected:
  void SetUp() override {
    // The scenarios leave their events and graphs to the context.
    environment_["LSAN_OPTIONS"] = "detect_leaks=0";
    if (!get_environment_variable("GRIDFIT_REAL_DRIVER").empty()) return NeedsGpu::SetUp();
    environment_["LD_LIBRARY_PATH"] = get_built_path("fake_driver");
    driver_loads_ptx_ = true;
    install_ptxas(":");
  }

  static Arguments get_scenario(const Arguments& arguments) {
    Arguments command{get_built_path("driver_scenarios"), get_built_path("runtime.fatbin")};
    command.insert(command.end(), arguments.begin(), arguments.end());
    return command;
  }
};

/// For what a real driver cannot be made to do.
class FakeDriver : public Driver {};

}  // namespace gridfit::test
