#include "runtime/capture/compiler_library.hpp"

#include <dlfcn.h>

#include "helper_client/connection.hpp"
#include "runtime/state/process.hpp"
#include "support/hash.hpp"
#include "toolkit/cubin.hpp"
#include "toolkit/fatbin.hpp"

namespace gridfit::runtime {

void* find_sibling_symbol(void* function, const char* symbol) {
  Dl_info definition{};
  void* const library =
      dladdr(function, &definition) != 0 ? dlopen(definition.dli_fname, RTLD_LAZY | RTLD_NOLOAD) : nullptr;
  void* const address = library != nullptr ? gpu::get_system_dlsym()(library, symbol) : nullptr;
  if (library != nullptr) dlclose(library);
  dlerror();  // the program must not see this lookup's error
  if (address == nullptr) fail("the program's run-time compiler has no {}", symbol);
  return address;
}

void record_ptx(const void* cubin, const std::string& ptx) {
  if (!toolkit::is_elf(cubin)) return;
  helper::send_request(get_process().settings.helper_socket,
                       {{"action", "record_ptx"},
                        {"image", hash_content(toolkit::split_image(cubin).at(0))},
                        {"ptx", ptx.substr(0, ptx.find('\0'))}});
}

}  // namespace gridfit::runtime
