#include "compiler/codegen/kernel_header.hpp"

#include <bit>

#include "compiler/ir/program.hpp"
#include "hardware/gpus.hpp"

namespace gridfit::compiler {

std::string emit_kernel_header(const StructuredKernel& kernel, const VariantConfig& config,
                               const Extent& block) {
  std::string text =
      format_text(".version {}\n.target {}\n.address_size 64\n", kernel.version, kernel.target);
  for (Variable table : kernel.tables) {
    table.qualifiers =
        ".global" + table.qualifiers.substr(table.qualifiers.find(table.space) + table.space.size());
    text += print(table) + ";\n";
  }
  if (!kernel.shared.empty()) text += ".extern .shared .align 16 .b8 gridfit_shared[];\n";
  text += format_text(".visible .entry {}(\n", variant_abi::kEntryName);
  for (size_t i = 0; i < kernel.parameters.size(); ++i) {
    Variable parameter = kernel.parameters[i];
    parameter.name = format_parameter_name(i);
    text += "  " + print(parameter) + ",\n";
  }
  text += format_text("  .param .align 8 .b8 gridfit_extra[{}])\n",
                      8 * (variant_abi::kVariables + kernel.variables.size()));
  if (kernel.is_cooperative) {
    // The block is fixed, so it bounds the registers. ptxas ignores `.maxnreg` beside `.maxntid`.
    const uint64_t thread_count =
        get_volume(block) / get_volume(config.merge.value_or(MergeConfig{}).thread_factors);
    const uint64_t limit = kRegistersPerSm / std::bit_ceil(std::max<uint64_t>(thread_count, kWarpSize));
    text += config.max_registers == 0
                ? format_text(".maxntid {}\n", thread_count)
                : format_text(".maxnreg {}\n", std::min<uint64_t>(config.max_registers, limit));
  } else if (config.max_registers != 0) {
    text += format_text(".maxnreg {}\n", config.max_registers);
  }
  text += "{\n";
  for (const Variable& local : kernel.locals) {
    for (size_t copy = 0; copy < get_volume(config.mapping.coarsening_factors); ++copy) {
      text += format_text("  .local .align {} .b8 {}[{}];\n",
                          std::max<uint64_t>(local.alignment, local.type.bits / 8),
                          format_local_name(local, copy), local.get_byte_count());
    }
  }
  return text;
}

}  // namespace gridfit::compiler
