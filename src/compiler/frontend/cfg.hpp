// A kernel as a control-flow graph: names are resolved and every call is inlined.
#pragma once

#include <vector>

#include "compiler/ptx/ast.hpp"
#include "support/error.hpp"

namespace gridfit::compiler {

using BlockId = int;
constexpr BlockId kExit = -1;

struct Block {
  std::vector<Instruction> code;
  Register condition = kNoRegister;  ///< without one, control goes to `otherwise`
  BlockId taken = kExit;
  BlockId otherwise = kExit;
  bool no_unroll = false;

  std::vector<BlockId> get_successors() const {
    if (condition == kNoRegister) return {otherwise};
    return {taken, otherwise};
  }
};

struct Cfg {
  std::vector<Block> blocks;  ///< the first is the entry, and nothing branches to it
  std::vector<unsigned> register_bits;
  std::vector<Variable> locals;  ///< local memory, with unique names
  std::vector<Variable> shared;  ///< the shared variables that functions declare, with unique names

  Register add_register(unsigned bits) {
    register_bits.push_back(bits);
    return static_cast<Register>(register_bits.size() - 1);
  }
};

inline Operand make_register_operand(Register reg) { return {.text = "%" + std::to_string(reg), .reg = reg}; }

/// A call of a function that is not in the module stays, with only the function's name. Throws Unsupported
/// for recursion, and for kernels that are too large.
Cfg build_cfg(const Module& module, const Function& kernel);

}  // namespace gridfit::compiler
