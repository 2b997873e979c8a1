// A library that links to a driver function that is newer than gridfit.
#include <cstddef>

extern "C" __attribute__((weak)) int cuMemStoreWords(unsigned long long address, unsigned value,
                                                     size_t count);

extern "C" __attribute__((visibility("default"))) int store_word(unsigned long long address) {
  return cuMemStoreWords(address, 0, 1);
}
