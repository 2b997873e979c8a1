// The functions that gridfit looks up, and that the simulated GPU does not implement. Without cuda.h, one
// signature serves them all.
#define GRIDFIT_UNSUPPORTED(name) \
  extern "C" int name() { return 801; }  // CUDA_ERROR_NOT_SUPPORTED

GRIDFIT_UNSUPPORTED(cuDevicePrimaryCtxGetState)
GRIDFIT_UNSUPPORTED(cuStreamGetGreenCtx)
GRIDFIT_UNSUPPORTED(cuGreenCtxGetDevResource)
GRIDFIT_UNSUPPORTED(cuLibraryGetGlobal)
GRIDFIT_UNSUPPORTED(cuLibraryGetManaged)
GRIDFIT_UNSUPPORTED(cuKernelGetFunction)
GRIDFIT_UNSUPPORTED(cuKernelGetLibrary)
GRIDFIT_UNSUPPORTED(cuKernelGetName)
GRIDFIT_UNSUPPORTED(cuLinkCreate_v2)
GRIDFIT_UNSUPPORTED(cuLinkAddData_v2)
GRIDFIT_UNSUPPORTED(cuLinkComplete)
GRIDFIT_UNSUPPORTED(cuLinkDestroy)
GRIDFIT_UNSUPPORTED(cuGraphKernelNodeGetAttribute)
