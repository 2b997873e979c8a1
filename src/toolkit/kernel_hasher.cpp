#include "toolkit/kernel_hasher.hpp"

#include <algorithm>
#include <array>

#include "support/hash.hpp"

namespace gridfit::toolkit {
namespace {

/// The `.nv.info` records for launch bounds, required sizes and parameters. Others hold symbol indices, which
/// change with unrelated code, or follow from the instructions.
constexpr std::array<uint8_t, 5> kInterfaceAttributes{0x05, 0x10, 0x17, 0x3d, 0x45};

}  // namespace

KernelHasher::KernelHasher(std::string cubin) : cubin_(std::move(cubin)) {
  for (size_t index = 0; index < elf_.get_symbol_count(); ++index)
    symbols_.emplace(elf_.get_name(elf_.get_symbol(index)), elf_.get_symbol(index));
  elf_.for_each_relocation(".nv.constant4", [&](const Elf64_Rela& relocation) {
    address_slots_[elf_.get_name(elf_.get_symbol(ELF64_R_SYM(relocation.r_info)))] += format_text(
        "slot {} {} {};", relocation.r_offset, ELF64_R_TYPE(relocation.r_info), relocation.r_addend);
  });
}

std::string KernelHasher::describe_function(const std::string& name,
                                            std::vector<std::string>& referenced) const {
  std::string text = format_text("shared {};", elf_.get_section(".nv.shared." + name).sh_size);
  for (const std::string& section : {".text." + name, ".nv.constant2." + name}) {
    text += hash_content(elf_.get_contents(elf_.get_section(section)));
    elf_.for_each_relocation(section, [&](const Elf64_Rela& relocation) {
      const std::string& target =
          referenced.emplace_back(elf_.get_name(elf_.get_symbol(ELF64_R_SYM(relocation.r_info))));
      text += format_text("relocation {} {} {} {};", relocation.r_offset, ELF64_R_TYPE(relocation.r_info),
                          target, relocation.r_addend);
    });
  }
  elf_.for_each_record(".nv.info." + name, [&](uint8_t attribute, uint16_t, std::string_view payload) {
    if (std::ranges::contains(kInterfaceAttributes, attribute))
      text += format_text("attribute {} {};", attribute, hash_content(payload));
  });
  // Variables and callees that only this function has.
  const std::string prefix = "$" + name + "$";
  for (auto symbol = symbols_.lower_bound(prefix);
       symbol != symbols_.end() && symbol->first.starts_with(prefix); ++symbol)
    referenced.emplace_back(symbol->first);
  return text;
}

std::string KernelHasher::describe_symbol(const Elf64_Sym& symbol) const {
  if (symbol.st_shndx == SHN_UNDEF || symbol.st_shndx >= SHN_LORESERVE ||
      ELF64_ST_TYPE(symbol.st_info) == STT_FUNC)
    return "";
  const Elf64_Shdr section = elf_.get_section(symbol.st_shndx);
  const std::string_view section_name = elf_.get_name(section);
  // Global variables are found by address, so their order does not matter.
  const uint64_t offset = section_name.starts_with(".nv.global") ? 0 : symbol.st_value;
  const bool has_data = section_name == ".nv.global.init" || section_name.starts_with(".nv.constant");
  return format_text(
      "{} {} {} {} {};", section_name, offset, symbol.st_size, symbol.st_other,
      has_data ? hash_content(get_slice(elf_.get_contents(section), symbol.st_value, symbol.st_size)) : "");
}

std::string KernelHasher::hash_kernel(const std::string& kernel,
                                      std::span<const std::string> variables) const {
  if (elf_.get_section(".text." + kernel).sh_type == SHT_NULL) return "";
  std::vector<std::string> pending(variables.begin(), variables.end());
  pending.push_back(kernel);
  std::map<std::string, std::string> descriptions;
  while (!pending.empty()) {
    const auto [entry, is_new] = descriptions.try_emplace(std::move(pending.back()));
    pending.pop_back();
    if (!is_new) continue;
    auto& [name, text] = *entry;
    if (elf_.get_section(".text." + name).sh_type != SHT_NULL) text = describe_function(name, pending);
    for (auto [symbol, end] = symbols_.equal_range(name); symbol != end; ++symbol)
      text += describe_symbol(symbol->second);
    if (const auto slots = address_slots_.find(name); slots != address_slots_.end()) text += slots->second;
  }
  std::string all;
  for (const auto& [name, text] : descriptions) all += format_text("{}: {}\n", name, text);
  return hash_content(all);
}

}  // namespace gridfit::toolkit
