#pragma once

#include <string>
#include <vector>

namespace gridfit::runtime {

/// Whether a program that links to this symbol gets the runtime's definition.
bool is_exported_symbol(const std::string& symbol);

/// The driver functions that loaded libraries link to and that the runtime does not export. Empty if no
/// library has been loaded since the last call.
std::vector<std::string> list_new_unhooked_imports();

}  // namespace gridfit::runtime
