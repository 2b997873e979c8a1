// Programs that compile their kernels as they run, and load only machine code.
#include "driver/driver_fixture.hpp"

namespace gridfit::test {
namespace {

class RuntimeCompilation : public Driver {
 protected:
  /// A process compiles the kernel with `compiler`, and another launches it.
  Arguments create_command(const Arguments& compiler) {
    write_file(directory_ / "kernel.cu", R"(__device__ int __const_gain;
        extern "C" __global__ void advance(float* out, const float* in, int n) {
          const int i = blockIdx.x * blockDim.x + threadIdx.x;
          if (i < n) out[i] = in[i] * 3 + 1;
        })");
    environment_["FAKE_DRIVER_CUBIN_PTX"] = "kernel.ptx";
    // NVRTC uses a driver's private functions if it finds one, and the fake driver has none.
    Arguments command{"sh", "-c", R"(LD_LIBRARY_PATH= "$@" && "$0" kernel.cubin basic)",
                      get_built_path("driver_scenarios")};
    command.insert(command.end(), compiler.begin(), compiler.end());
    return command;
  }

  const std::string compiler_ = get_built_path("runtime_compiler");
  const Arguments cached_command_{get_built_path("driver_scenarios"), "kernel.cubin", "basic"};
};

TEST_F(RuntimeCompilation, ALinkedNvrtcIsTunedAndServesACachedCubin) {
  expect_rewritten(create_command({compiler_, "linked"}), "advance", 1);
  EXPECT_EQ(count_replaced_launches(cached_command_), 1) << log_;
}

// As CuPy finds it.
TEST_F(RuntimeCompilation, AnOpenedNvrtcIsTuned) {
  expect_rewritten(create_command({compiler_, "dlsym"}), "advance", 1);
}

// As cuda.bindings finds it.
TEST_F(RuntimeCompilation, AGlobalNvrtcIsTunedWithItsPtxasOptions) {
  expect_rewritten(create_command({compiler_, "global", "-Xptxas=--fmad=false"}), "advance", 1);
}

// As in a Python extension module, NVRTC is outside the global scope.
TEST_F(RuntimeCompilation, APluginsNvrtcIsTuned) {
  expect_rewritten(create_command({get_built_path("loader"), compiler_ + "_plugin.so", "linked"}), "advance",
                   1);
}

// As numba.cuda compiles.
TEST_F(RuntimeCompilation, LinkTimeOptimizationIsTuned) {
  expect_rewritten(create_command({compiler_, "lto"}), "advance", 1);
}

TEST_F(RuntimeCompilation, ACachedCubinNeedsLineInformation) {
  ASSERT_EQ(run_program(create_command({compiler_, "linked"})).status, 0);
  tune_program(cached_command_);
  expect_skipped("advance", "fixed_kernel", "-lineinfo");
  // As Triton compiles.
  ASSERT_EQ(run_program(create_command({compiler_, "linked", "-lineinfo"})).status, 0);
  expect_rewritten(cached_command_, "advance", 1);
}

TEST_F(RuntimeCompilation, CuPysDiskCacheIsBypassedOnlyWhileTuning) {
  const Arguments command{"sh", "-c", "echo \"$CUPY_CACHE_IN_MEMORY\""};
  EXPECT_EQ(run_program(command, {"tune"}).out, "1\n");
  EXPECT_EQ(run_program(command, {"run"}).out, "\n");
  environment_["CUPY_CACHE_IN_MEMORY"] = "0";
  EXPECT_EQ(run_program(command, {"tune"}).out, "0\n");
}

}  // namespace
}  // namespace gridfit::test
