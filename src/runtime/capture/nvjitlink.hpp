// Records the PTX of the cubins that nvJitLink makes with link-time optimization, as for numba.cuda.
// A link gives either a cubin or PTX, so its inputs are kept and linked a second time.
#pragma once

#include <nvJitLink.h>

namespace gridfit::runtime {

nvJitLinkResult create_link(decltype(&nvJitLinkCreate) next, nvJitLinkHandle* handle, uint32_t option_count,
                            const char** options);
nvJitLinkResult add_link_data(decltype(&nvJitLinkAddData) next, nvJitLinkHandle handle,
                              nvJitLinkInputType type, const void* data, size_t size, const char* name);
nvJitLinkResult add_link_file(decltype(&nvJitLinkAddFile) next, nvJitLinkHandle handle,
                              nvJitLinkInputType type, const char* path);
nvJitLinkResult get_linked_cubin(decltype(&nvJitLinkGetLinkedCubin) next, nvJitLinkHandle handle,
                                 void* cubin);
nvJitLinkResult destroy_link(decltype(&nvJitLinkDestroy) next, nvJitLinkHandle* handle);

}  // namespace gridfit::runtime
