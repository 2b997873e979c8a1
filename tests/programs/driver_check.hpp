#pragma once

#include <cuda.h>
#include <unistd.h>

#include <iostream>
#include <source_location>

inline void check(CUresult status, std::source_location location = std::source_location::current()) {
  if (status == CUDA_SUCCESS) return;
  std::cerr << "line " << location.line() << ": CUDA error " << status << '\n';
  _exit(9);
}
