#include "runtime/capture/nvrtc.hpp"

#include "runtime/capture/compiler_library.hpp"
#include "runtime/state/process.hpp"

namespace gridfit::runtime {

nvrtcResult get_nvrtc_cubin(decltype(&nvrtcGetCUBIN) next, nvrtcProgram program, char* cubin) {
  const nvrtcResult status = next(program, cubin);
  if (status != NVRTC_SUCCESS || !get_process().settings.is_profiling()) return status;
  log_exceptions([&] {
    // For a virtual architecture, the call succeeds and writes nothing.
    size_t size = 0;
    if (GRIDFIT_SIBLING(next, nvrtcGetCUBINSize)(program, &size) != NVRTC_SUCCESS || size == 0) return;
    if (GRIDFIT_SIBLING(next, nvrtcGetPTXSize)(program, &size) != NVRTC_SUCCESS) return;
    std::string ptx(size, '\0');
    if (GRIDFIT_SIBLING(next, nvrtcGetPTX)(program, ptx.data()) == NVRTC_SUCCESS) record_ptx(cubin, ptx);
  });
  return status;
}

}  // namespace gridfit::runtime
