// Batched launches, staged copies and kept allocations, beside the CUDA runtime and its libraries.
#include "driver/call_policy_fixture.hpp"
#include "gpu/programs.hpp"

namespace gridfit::test {
namespace {

class LibraryCalls : public WithCallPolicy<Programs> {};

TEST_F(LibraryCalls, ThrustKeepsItsOrder) {
  run_with_policy({get_built_path("library_calls"), "thrust"});
  for (const std::string_view trace : {kBatchedTrace, kStagedTrace, kReusedTrace})
    EXPECT_GT(count_traces(trace), 0) << trace << '\n' << log_;
}

TEST_F(LibraryCalls, CublasKeepsItsOrder) {
  EXPECT_TRUE(contains(run_with_policy({get_built_path("library_calls"), "cublas"}), kBatchedTrace)) << log_;
}

TEST_F(LibraryCalls, NothingWaitsForAKernelOnAnotherStream) {
  run_with_policy({get_built_path("library_calls"), "waiting_kernel"});
  for (const std::string_view trace : {kBatchedTrace, kStagedTrace})
    EXPECT_GT(count_traces(trace), 0) << trace << '\n' << log_;
}

TEST_F(LibraryCalls, PyTorchKeepsItsOrder) {
  if (!find_on_path("python3") ||
      run_program({"python3", "-c", "import torch; assert torch.cuda.is_available()"}).status != 0)
    GRIDFIT_SKIP_GPU_TEST("PyTorch is not installed");
  const std::string script = R"(
import torch
x = torch.arange(1 << 22, dtype=torch.int32).cuda()
for step in range(4):
    for i in range(300):
        x.mul_(3).add_(i)
    m = (x[:4096] % 5).float().view(64, 64)
    x[:4096] += (m @ m).int().flatten()
    print(int(x.cpu().sum()))
)";
  const ProcessResult executable =
      run_program({"python3", "-c", "import os; print(os.readlink('/proc/self/exe'), end='')"});
  policy_.program = fs::path(executable.out).filename();
  EXPECT_TRUE(contains(run_with_policy({"python3", "-c", script}), kStagedTrace)) << log_;
}

}  // namespace
}  // namespace gridfit::test
