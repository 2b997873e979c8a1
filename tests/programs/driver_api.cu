// A program that links the driver directly, loads PTX text and packs its arguments into a buffer.
#include <cuda.h>

#include <cstdio>
#include <cstdlib>
#include <fstream>
#include <sstream>

void check(CUresult status) {
  if (status != CUDA_SUCCESS) exit(status);
}

int main(int, char** argv) {
  constexpr int kCount = 1 << 22;
  CUcontext context = nullptr;
  check(cuInit(0));
  check(cuCtxCreate(&context, nullptr, 0, 0));
  CUmodule module = nullptr;
  {
    std::ostringstream text;
    text << std::ifstream(argv[1]).rdbuf();
    check(cuModuleLoadData(&module, text.str().c_str()));
  }
  CUfunction kernel = nullptr;
  check(cuModuleGetFunction(&kernel, module, "bytes_1d"));

  struct {
    CUdeviceptr a, b, out, sums;
    int w, h, d, k;
  } arguments{0, 0, 0, 0, kCount, 1, 1, 0};
  check(cuMemAlloc(&arguments.b, kCount));
  check(cuMemAlloc(&arguments.out, kCount));
  check(cuMemsetD32(arguments.b, 0x80FE0341, kCount / 4));
  size_t bytes = sizeof arguments;
  void* extra[] = {CU_LAUNCH_PARAM_BUFFER_POINTER, &arguments, CU_LAUNCH_PARAM_BUFFER_SIZE, &bytes,
                   CU_LAUNCH_PARAM_END};
  check(cuLaunchKernel(kernel, kCount / 32, 1, 1, 32, 1, 1, 0, nullptr, nullptr, extra));

  std::string result(kCount, '\0');
  check(cuMemcpyDtoH(result.data(), arguments.out, kCount));
  printf("%016zx\n", std::hash<std::string>{}(result));
  check(cuCtxDestroy(context));
}
