#include "gpu/require_gpu.hpp"
#include "hardware/legality.hpp"
#include "harness/compile.hpp"
#include "toolkit/cubin.hpp"

namespace gridfit::test {
namespace {

using Driver = NeedsGpu;

TEST_F(Driver, AgreesOnLegalityAndBlocksPerSm) {
  const Gpu local = gpu::get_current_gpu();
  const Gpu listed = find_gpu(format_text("sm_{}", local.architecture), local.sms);
  const std::string cubin = read_file(get_built_path("resources.cubin"));
  const gpu::Module module = gpu::load_module(cubin.data());
  int combinations = 0;
  for (const auto& [name, resources] : toolkit::read_kernel_resources(cubin)) {
    CUfunction function = gpu::find_function(module, name.c_str());
    const Resources reported = gpu::get_resources(function);
    EXPECT_EQ(
        std::tuple(resources.registers, resources.static_shared, resources.stack_bytes,
                   get_max_block_size(listed, resources)),
        std::tuple(reported.registers, reported.static_shared, reported.stack_bytes, reported.launch_bound))
        << name;
    const uint64_t max_shared_bytes = listed.shared_opt_in - resources.static_shared;
    gpu::allow_shared_memory(function, max_shared_bytes);
    for (uint64_t threads = 1; threads <= 1060;
         threads += threads % 32 == 0 ? 1 : (threads % 32 == 1 ? 7 : 24)) {
      for (const uint64_t shared : {0UL, 1UL, 1000UL, 6144UL, 6145UL, 20000UL, 32768UL, 49152UL, 49153UL,
                                    60000UL, max_shared_bytes / 2, max_shared_bytes, max_shared_bytes + 1}) {
        const LaunchConfig launch{
            {kUnitExtent, threads % 8 == 0 ? Extent{threads / 8, 4, 2} : Extent{threads, 1, 1}}, shared};
        void* null_pointer = nullptr;
        void* argument = static_cast<void*>(&null_pointer);
        const bool is_launched =
            gpu::launch(function, launch.shape, shared, nullptr, &argument) == CUDA_SUCCESS;
        int blocks = 0;
        if (is_launched)
          gpu::check(gpu::get_driver().cuOccupancyMaxActiveBlocksPerMultiprocessor(
                         &blocks, function, static_cast<int>(threads), shared),
                     "ask");
        ASSERT_EQ(find_launch_errors(listed, resources, launch).empty(), is_launched)
            << name << ", " << threads << " threads, " << shared << " bytes";
        ASSERT_EQ(occupancy(listed, resources, threads, shared).blocks_per_sm, static_cast<uint64_t>(blocks))
            << name << ", " << threads << " threads, " << shared << " bytes";
        ++combinations;
      }
    }
  }
  EXPECT_EQ(gpu::get_driver().cuCtxSynchronize(), CUDA_SUCCESS);
  print_text("{} combinations agree\n", combinations);
  EXPECT_GE(combinations, 10'000);
}

}  // namespace
}  // namespace gridfit::test
