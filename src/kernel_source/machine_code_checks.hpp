// Reads what the rounding guard needs from the machine code of a module.
#pragma once

#include "compiler/contraction/explicit_contraction.hpp"

namespace gridfit::kernel_source {

/// Compiles PTX to a cubin. It is called from several threads.
using AssembleFunction = std::function<std::string(const std::string& ptx)>;

/// Whether `kernel` and each other function of `module` are the same in both cubins.
bool has_same_code(const compiler::Module& module, const std::string& kernel, std::string_view cubin,
                   std::string_view other_cubin);

/// `assemble` must generate line information.
compiler::MachineOperationMap read_machine_operations(const compiler::Module& module,
                                                      const std::string& kernel,
                                                      const AssembleFunction& assemble);

/// The cubin, if each scaled product of `module` became one instruction with its factors in order, and there
/// are no others.
std::optional<std::string> assemble_scaled_products(const compiler::Module& module,
                                                    const AssembleFunction& assemble);

/// The cubin of a variant of an explicit kernel. Throws Unsupported if it may round differently.
std::string assemble_variant(const std::string& ptx, const AssembleFunction& assemble);

}  // namespace gridfit::kernel_source
