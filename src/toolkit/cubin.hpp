// What gridfit reads from cubins, which are ELF files.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "hardware/occupancy.hpp"

namespace gridfit::toolkit {

bool is_elf(const void* image);
bool is_cubin(std::string_view bytes);

/// The length of an ELF file that is known only by its start.
size_t get_elf_size(const void* image);

/// 90 for sm_90.
unsigned read_cubin_architecture(std::string_view cubin);

/// Whether it was built for an `a` target, and so runs on that architecture alone.
bool is_architecture_specific(std::string_view cubin);

/// The symbols of the functions that `kernel` reaches and that the device linker has yet to supply.
std::vector<std::string> find_unlinked_callees(std::string_view cubin, const std::string& kernel);

/// A function's instructions, if the cubin has it.
std::optional<std::string_view> find_machine_code(std::string_view cubin, std::string_view function);

/// By symbol.
std::map<std::string, Resources> read_kernel_resources(std::string_view cubin);

}  // namespace gridfit::toolkit
