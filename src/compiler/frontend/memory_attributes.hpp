// What an instruction that accesses memory does, apart from its operands.
#pragma once

#include <compare>
#include <string>

#include "compiler/ptx/ast.hpp"

namespace gridfit::compiler {

enum class AddressSpace { generic, global, local, parameter, shared };

/// PTX's `.ca`, `.cg`, `.cs`, `.lu`, `.wb` and `.wt`.
enum class CacheOperator { none, all_levels, global_level, streaming, last_use, write_back, write_through };

enum class AtomicOperator { none, add, other };

struct MemoryAttributes {
  AddressSpace space = AddressSpace::generic;
  CacheOperator cache = CacheOperator::none;
  AtomicOperator atomic = AtomicOperator::none;
  bool is_read_only = false;  ///< nothing writes the memory while the kernel runs: `.nc` or `.const`
  bool has_l1_eviction_hint = false;
  bool is_volatile = false;   ///< only in shared memory, where it assumes that a warp runs in lockstep
  unsigned shared_array = 0;  ///< in the IR, an index into Program::shared_arrays
  std::string hints{};        ///< modifiers of a load or store that are only passed on, such as ".L2::128B"

  /// Whether a repeated load is likely to see the stores of another warp or SM.
  bool may_poll() const {
    return !is_read_only && (is_volatile || has_l1_eviction_hint ||
                             (cache != CacheOperator::none && cache != CacheOperator::all_levels));
  }
  auto operator<=>(const MemoryAttributes&) const = default;
};

/// For `ld`, `ldu`, `st`, `atom` and `red`. Constant memory becomes read-only global memory.
MemoryAttributes decode_memory_attributes(const Instruction& instruction);

/// The modifiers of a load or store that precede its type, such as ".global.nc".
std::string format_modifiers(const MemoryAttributes& attributes);

}  // namespace gridfit::compiler
