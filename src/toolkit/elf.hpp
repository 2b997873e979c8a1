// A bounds-checked reader of cubins and host programs.
#pragma once

#include <elf.h>

#include <cstring>
#include <map>

#include "support/error.hpp"

namespace gridfit::toolkit {

template <class Item>
Item read_unchecked(const void* image, size_t offset) {
  Item item{};
  std::memcpy(&item, static_cast<const char*>(image) + offset, sizeof item);
  return item;
}

inline std::string_view get_slice(std::string_view bytes, size_t offset, size_t size) {
  if (offset > bytes.size() || size > bytes.size() - offset) fail("an ELF file or fat binary is truncated");
  return bytes.substr(offset, size);
}

template <class Item>
Item read_at(std::string_view bytes, size_t offset) {
  return read_unchecked<Item>(get_slice(bytes, offset, sizeof(Item)).data(), 0);
}

class Elf {
 public:
  explicit Elf(std::string_view bytes) : bytes_(bytes), header_(read_at<Elf64_Ehdr>(bytes, 0)) {
    for (size_t i = 0; i < header_.e_shnum; ++i) sections_[get_name(get_section(i))] = get_section(i);
    symbols_ = get_section(".symtab");
  }

  bool is_linked() const { return header_.e_type == ET_EXEC; }
  Elf64_Shdr get_section(size_t index) const {
    return read_at<Elf64_Shdr>(bytes_, header_.e_shoff + index * header_.e_shentsize);
  }

  /// All zero if there is none.
  Elf64_Shdr get_section(std::string_view name) const {
    const auto found = sections_.find(name);
    return found != sections_.end() ? found->second : Elf64_Shdr{};
  }

  std::string_view get_contents(const Elf64_Shdr& section) const {
    return get_slice(bytes_, section.sh_offset, section.sh_size);
  }

  std::string_view get_string(size_t table, size_t offset) const {
    const std::string_view strings = get_contents(get_section(table));
    const std::string_view rest = strings.substr(std::min(offset, strings.size()));
    return rest.substr(0, rest.find('\0'));
  }

  /// Calls `visit(attribute, small value, payload)`.
  template <class Visit>
  void for_each_record(const std::string& name, Visit visit) const {
    for (std::string_view rest = get_contents(get_section(name)); !rest.empty();) {
      const auto value = read_at<uint16_t>(rest, 2);
      const std::string_view payload = get_slice(rest, 4, rest[0] == kHasPayload ? value : 0);
      visit(static_cast<uint8_t>(rest[1]), value, payload);
      rest.remove_prefix(4 + payload.size());
    }
  }

  /// Calls `visit(relocation)` for each relocation of a section. The addend of a REL entry is 0.
  template <class Visit>
  void for_each_relocation(std::string_view section_name, Visit visit) const {
    for (const bool has_addend : {false, true}) {
      const std::string_view entries =
          get_contents(get_section(format_text("{}{}", has_addend ? ".rela" : ".rel", section_name)));
      for (size_t offset = 0; offset < entries.size();
           offset += has_addend ? sizeof(Elf64_Rela) : sizeof(Elf64_Rel)) {
        const auto entry = read_at<Elf64_Rel>(entries, offset);
        visit(Elf64_Rela{entry.r_offset, entry.r_info,
                         has_addend ? read_at<Elf64_Rela>(entries, offset).r_addend : 0});
      }
    }
  }

  size_t get_symbol_count() const { return symbols_.sh_size / sizeof(Elf64_Sym); }
  Elf64_Sym get_symbol(size_t index) const {
    return read_at<Elf64_Sym>(get_contents(symbols_), index * sizeof(Elf64_Sym));
  }
  std::string_view get_name(const Elf64_Sym& symbol) const {
    return get_string(symbols_.sh_link, symbol.st_name);
  }
  std::string_view get_name(const Elf64_Shdr& section) const {
    return get_string(header_.e_shstrndx, section.sh_name);
  }

 private:
  static constexpr uint8_t kHasPayload = 4;

  std::string_view bytes_;
  Elf64_Ehdr header_;
  std::map<std::string_view, Elf64_Shdr> sections_;
  Elf64_Shdr symbols_{};
};

}  // namespace gridfit::toolkit
