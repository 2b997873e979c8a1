#include "runtime/hooks/linked_symbols.hpp"

#include <dlfcn.h>
#include <link.h>

#include <atomic>
#include <map>
#include <set>
#include <span>

#include "gpu/driver.hpp"

namespace gridfit::runtime {
namespace {

/// Adds the undefined symbols that the library's relocations name, if they start with "cu".
int collect_imports(dl_phdr_info* library, size_t /*size*/, void* result) {
  std::map<Elf64_Sxword, Elf64_Xword> dynamic;
  for (const Elf64_Phdr& header : std::span(library->dlpi_phdr, library->dlpi_phnum)) {
    // The loader relocates the addresses only in a writable dynamic section. The vDSO's is read-only.
    if (header.p_type != PT_DYNAMIC || (header.p_flags & PF_W) == 0) continue;
    for (const auto* entry = reinterpret_cast<const Elf64_Dyn*>(library->dlpi_addr + header.p_vaddr);
         entry->d_tag != DT_NULL; ++entry)
      dynamic[entry->d_tag] = entry->d_un.d_val;
  }
  const auto* symbols = reinterpret_cast<const Elf64_Sym*>(dynamic[DT_SYMTAB]);
  const auto* names = reinterpret_cast<const char*>(dynamic[DT_STRTAB]);
  for (const auto& [table, size, relative_count] : {std::tuple(DT_RELA, DT_RELASZ, dynamic[DT_RELACOUNT]),
                                                    std::tuple(DT_JMPREL, DT_PLTRELSZ, Elf64_Xword{0})}) {
    const std::span relocations(reinterpret_cast<const Elf64_Rela*>(dynamic[table]),
                                dynamic[size] / sizeof(Elf64_Rela));
    for (const Elf64_Rela& relocation : relocations.subspan(relative_count)) {
      const Elf64_Sym& symbol = symbols[ELF64_R_SYM(relocation.r_info)];
      const std::string_view name = names + symbol.st_name;
      if (symbol.st_shndx == SHN_UNDEF && name.starts_with("cu"))
        static_cast<std::set<std::string>*>(result)->emplace(name);
    }
  }
  return 0;
}

}  // namespace

bool is_exported_symbol(const std::string& symbol) {
  Dl_info own{};
  Dl_info definition{};
  dladdr(reinterpret_cast<void*>(&is_exported_symbol), &own);
  return dladdr(gpu::get_system_dlsym()(RTLD_DEFAULT, symbol.c_str()), &definition) != 0 &&
         definition.dli_fbase == own.dli_fbase;
}

std::vector<std::string> list_new_unhooked_imports() {
  static std::atomic<uint64_t> checked_load_count = 0;
  const uint64_t load_count = gpu::get_library_load_count();
  if (checked_load_count == load_count || checked_load_count.exchange(load_count) == load_count) return {};
  std::set<std::string> imports;
  dl_iterate_phdr(collect_imports, &imports);
  std::erase_if(imports, [](const std::string& symbol) {
    return gpu::find_raw_driver_symbol(symbol.c_str()) == nullptr || is_exported_symbol(symbol);
  });
  dlerror();  // the program must not see these lookups' errors
  return {imports.begin(), imports.end()};
}

}  // namespace gridfit::runtime
