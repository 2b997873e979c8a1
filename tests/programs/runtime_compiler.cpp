// Usage: runtime_compiler linked|dlsym|global|lto [OPTION...]. Compiles kernel.cu to kernel.cubin, reaching
// the compiler in that way. It also writes kernel.ptx, which only the fake driver reads.
#include <dlfcn.h>
#include <nvJitLink.h>
#include <nvrtc.h>

#include <cstdlib>
#include <fstream>
#include <iostream>
#include <source_location>
#include <sstream>
#include <vector>

#define LOOK_UP(library, symbol) reinterpret_cast<decltype(&(symbol))>(dlsym(library, #symbol))

namespace {

void check(int status, std::source_location location = std::source_location::current()) {
  if (status == 0) return;
  std::cerr << "line " << location.line() << ": error " << status << '\n';
  std::quick_exit(9);
}

template <class Handle, class GetSize, class GetBytes>
std::string read_output(Handle handle, GetSize get_size, GetBytes get_bytes) {
  size_t size = 0;
  check(get_size(handle, &size));
  std::string bytes(size, '\0');
  check(get_bytes(handle, bytes.data()));
  return bytes;
}

nvrtcProgram compile_source(const std::vector<const char*>& options) {
  std::ostringstream source;
  source << std::ifstream("kernel.cu").rdbuf();
  nvrtcProgram program = nullptr;
  check(nvrtcCreateProgram(&program, source.str().c_str(), "kernel.cu", 0, nullptr, nullptr));
  check(nvrtcCompileProgram(program, static_cast<int>(options.size()), options.data()));
  return program;
}

std::string link_cubin(const std::string& ir) {
  void* library = dlopen("libnvJitLink.so.13", RTLD_NOW);
  std::vector<const char*> options{"-arch=sm_90", "-lto"};
  nvJitLinkHandle link = nullptr;
  check(LOOK_UP(library, nvJitLinkCreate)(&link, options.size(), options.data()));
  check(LOOK_UP(library, nvJitLinkAddData)(link, NVJITLINK_INPUT_LTOIR, ir.data(), ir.size(), nullptr));
  check(LOOK_UP(library, nvJitLinkComplete)(link));
  std::string cubin = read_output(link, LOOK_UP(library, nvJitLinkGetLinkedCubinSize),
                                  LOOK_UP(library, nvJitLinkGetLinkedCubin));
  check(LOOK_UP(library, nvJitLinkDestroy)(&link));
  return cubin;
}

}  // namespace

/// `loader` calls this in the same code built as a library.
extern "C" __attribute__((visibility("default"))) int run_scenario(int argument_count, char** arguments) {
  const std::string mode = arguments[1];
  std::vector<const char*> options{"-arch=sm_90"};
  for (int i = 2; i < argument_count; ++i) options.push_back(arguments[i]);
  nvrtcProgram program = compile_source(options);
  std::ofstream("kernel.ptx") << read_output(program, nvrtcGetPTXSize, nvrtcGetPTX);
  std::ofstream cubin("kernel.cubin");
  if (mode == "lto") {
    options.push_back("-dlto");
    cubin << link_cubin(read_output(compile_source(options), nvrtcGetLTOIRSize, nvrtcGetLTOIR));
  } else {
    void* library = mode == "dlsym" ? dlopen("libnvrtc.so.13", RTLD_NOW) : RTLD_DEFAULT;
    cubin << read_output(program, nvrtcGetCUBINSize,
                         mode == "linked" ? nvrtcGetCUBIN : LOOK_UP(library, nvrtcGetCUBIN));
  }
  return 0;
}

int main(int argument_count, char** arguments) { return run_scenario(argument_count, arguments); }
