#pragma once

#include "gpu/require_gpu.hpp"
#include "harness/program_fixture.hpp"

namespace gridfit::test {

inline Arguments get_scenario(const std::string& name, const std::string& build = "static") {
  return {get_built_path("scenarios_" + build), name};
}

class Programs : public NeedsGpu, public ProgramRunner {};

}  // namespace gridfit::test
