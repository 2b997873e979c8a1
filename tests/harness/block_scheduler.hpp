#pragma once

#include "harness/loaded_kernel.hpp"

namespace gridfit::test {

/// Runs one block's threads to their end. Each warp, and each thread in it, runs as far as it can before the
/// next one starts, in an order that depends on `seed`, so a missing barrier changes the result. Throws if
/// threads deadlock, or meet at different instructions.
void run_block(LoadedKernel& kernel, std::span<ThreadState> threads, uint64_t seed);

}  // namespace gridfit::test
