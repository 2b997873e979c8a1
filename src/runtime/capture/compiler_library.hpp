// What the hooks of NVRTC and nvJitLink share. A process may have loaded several copies of each library, so a
// hook takes the function that it replaces as its first argument, and finds the others beside that one.
#pragma once

#include <string>

namespace gridfit::runtime {

/// Another function of the library that defines `function`. Throws if there is none.
void* find_sibling_symbol(void* function, const char* symbol);

#define GRIDFIT_SIBLING(function, symbol) \
  reinterpret_cast<decltype(&(symbol))>(find_sibling_symbol(reinterpret_cast<void*>(function), #symbol))

/// Tells the helper process that `cubin` was assembled from `ptx`, which may end in zero bytes.
void record_ptx(const void* cubin, const std::string& ptx);

}  // namespace gridfit::runtime
