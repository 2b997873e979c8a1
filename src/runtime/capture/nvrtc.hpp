// Records the PTX of the cubins that NVRTC compiles.
#pragma once

#include <nvrtc.h>

namespace gridfit::runtime {

nvrtcResult get_nvrtc_cubin(decltype(&nvrtcGetCUBIN) next, nvrtcProgram program, char* cubin);

}  // namespace gridfit::runtime
