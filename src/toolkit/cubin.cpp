#include "toolkit/cubin.hpp"

#include <elf.h>

#include <algorithm>
#include <cstring>
#include <set>
#include <vector>

#include "support/error.hpp"
#include "support/text.hpp"
#include "toolkit/elf.hpp"

namespace gridfit::toolkit {
namespace {

/// Records of the `.nv.info` sections, which `cuobjdump -elf` prints as EIATTR_*.
enum Attribute : uint8_t {
  kMaxThreads = 0x05,
  kRequiredThreads = 0x10,
  kFrame = 0x11,
  kStack = 0x12,
  kRegisters = 0x2f,
  kCluster = 0x3d,
  kBarriers = 0x4c
};
constexpr uint8_t kKernelSymbol = 0x10;
constexpr uint64_t kReservedShared = 1024;

Extent read_extent(std::string_view payload) {
  return {read_at<uint32_t>(payload, 0), read_at<uint32_t>(payload, 4), read_at<uint32_t>(payload, 8)};
}

Resources own_resources(const Elf& elf, const std::string& name, unsigned architecture) {
  Resources resources{.static_shared = elf.get_section(".nv.shared." + name).sh_size};
  // From sm_90 on, linking puts the system's part at the start of the kernel's.
  if (architecture >= 90 && elf.is_linked())
    resources.static_shared -= std::min(resources.static_shared, kReservedShared);
  elf.for_each_record(".nv.info." + name, [&](uint8_t attribute, uint16_t value, std::string_view payload) {
    if (attribute == kMaxThreads)
      resources.launch_bound = std::min(get_volume(read_extent(payload)), kMaxBlockThreads);
    if (attribute == kRequiredThreads) resources.required_block = read_extent(payload);
    if (attribute == kCluster) resources.required_cluster = read_extent(payload);
    if (attribute == kBarriers) resources.barriers = std::max(value & 0xFF, 1);
  });
  return resources;
}

}  // namespace

bool is_elf(const void* image) { return std::strncmp(static_cast<const char*>(image), ELFMAG, SELFMAG) == 0; }

bool is_cubin(std::string_view bytes) {
  return bytes.size() >= sizeof(Elf64_Ehdr) && is_elf(bytes.data()) &&
         read_at<Elf64_Ehdr>(bytes, 0).e_machine == EM_CUDA;
}

size_t get_elf_size(const void* image) {
  const auto file = read_unchecked<Elf64_Ehdr>(image, 0);
  size_t size = std::max(file.e_shoff + size_t{file.e_shnum} * file.e_shentsize,
                         file.e_phoff + size_t{file.e_phnum} * file.e_phentsize);
  for (size_t i = 0; i < file.e_shnum; ++i) {
    const auto section = read_unchecked<Elf64_Shdr>(image, file.e_shoff + i * file.e_shentsize);
    // NVIDIA's own section types include some that take no room in the file.
    if (section.sh_type == SHT_PROGBITS) size = std::max(size, section.sh_offset + section.sh_size);
  }
  return size;
}

unsigned read_cubin_architecture(std::string_view cubin) {
  const auto file = read_at<Elf64_Ehdr>(cubin, 0);
  return (file.e_ident[EI_ABIVERSION] >= 8 ? file.e_flags >> 8 : file.e_flags) & 0xFF;
}

bool is_architecture_specific(std::string_view cubin) {
  constexpr uint8_t kSpecificTarget = 0x09;
  const auto file = read_at<Elf64_Ehdr>(cubin, 0);
  // Toolkits before CUDA 13 set a flag in the header.
  bool is_specific = (file.e_flags & (file.e_ident[EI_ABIVERSION] >= 8 ? 0x8 : 0x800)) != 0;
  Elf(cubin).for_each_record(".nv.compat", [&](uint8_t attribute, uint16_t value, std::string_view) {
    is_specific |= attribute == kSpecificTarget && (value & 0xFF) != 0;
  });
  return is_specific;
}

std::vector<std::string> find_unlinked_callees(std::string_view cubin, const std::string& kernel) {
  if (read_at<Elf64_Ehdr>(cubin, 0).e_type == ET_EXEC) return {};
  const Elf elf(cubin);
  std::set<std::string> visited{kernel};
  std::vector<std::string> callees;
  for (std::vector<std::string> pending{kernel}; !pending.empty();) {
    const std::string caller = std::move(pending.back());
    pending.pop_back();
    elf.for_each_relocation(".text." + caller, [&](const Elf64_Rela& relocation) {
      const Elf64_Sym symbol = elf.get_symbol(ELF64_R_SYM(relocation.r_info));
      const std::string name(elf.get_name(symbol));
      const bool is_from_driver = is_one_of(name, {"vprintf", "malloc", "free", "__assertfail"});
      if (ELF64_ST_TYPE(symbol.st_info) == STT_FUNC && !is_from_driver && visited.insert(name).second)
        (symbol.st_shndx == SHN_UNDEF ? callees : pending).push_back(name);
    });
  }
  return callees;
}

std::optional<std::string_view> find_machine_code(std::string_view cubin, std::string_view function) {
  const Elf elf(cubin);
  const Elf64_Shdr section = elf.get_section(format_text(".text.{}", function));
  return section.sh_type != SHT_NULL ? std::optional(elf.get_contents(section)) : std::nullopt;
}

std::map<std::string, Resources> read_kernel_resources(std::string_view cubin) {
  const Elf elf(cubin);
  std::map<std::string, Resources> kernels;
  std::map<uint32_t, Resources*> by_index;
  for (uint32_t index = 0; index < elf.get_symbol_count(); ++index) {
    const Elf64_Sym symbol = elf.get_symbol(index);
    if (ELF64_ST_TYPE(symbol.st_info) != STT_FUNC || (symbol.st_other & kKernelSymbol) == 0 ||
        symbol.st_shndx == SHN_UNDEF)
      continue;
    const std::string name(elf.get_name(symbol));
    by_index[index] = &(kernels[name] = own_resources(elf, name, read_cubin_architecture(cubin)));
  }
  elf.for_each_record(".nv.info", [&](uint8_t attribute, uint16_t, std::string_view payload) {
    if (attribute != kRegisters && attribute != kStack && attribute != kFrame) return;
    const auto kernel = by_index.find(read_at<uint32_t>(payload, 0));
    const auto value = read_at<uint32_t>(payload, 4);
    if (kernel == by_index.end() || value == UINT32_MAX)
      return;  // the stack of a recursive kernel is unknown
    uint64_t& field = attribute == kRegisters ? kernel->second->registers : kernel->second->stack_bytes;
    field = std::max<uint64_t>(field, value);
  });
  return kernels;
}

}  // namespace gridfit::toolkit
