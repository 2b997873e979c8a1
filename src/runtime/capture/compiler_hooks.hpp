// Puts the hooks of NVRTC and nvJitLink between those libraries and a program.
#pragma once

namespace gridfit::runtime {

/// Whether `tune` or `check` must replace this function when a program looks it up.
bool has_compiler_hook(const char* symbol);

/// A `dlsym` for such a function. `library` is not RTLD_NEXT.
void* find_hooked_compiler_symbol(void* library, const char* symbol);

}  // namespace gridfit::runtime
