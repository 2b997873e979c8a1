// loader LIBRARY NAME: runs a scenario from a library that it opens at run time.
#include <dlfcn.h>

#include <cstdio>

int main(int argc, char** argv) {
  void* library = dlopen(argv[1], RTLD_NOW | RTLD_LOCAL);
  void* function = library != nullptr ? dlsym(library, "run_scenario") : nullptr;
  if (function != nullptr) return reinterpret_cast<int (*)(int, char**)>(function)(argc - 1, argv + 1);
  std::fprintf(stderr, "%s\n", dlerror());
  return 1;
}
