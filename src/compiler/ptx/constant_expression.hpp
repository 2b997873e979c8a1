// Integer constant expressions, as the PTX ISA defines them: 64 bits wide, and signed or unsigned.
#pragma once

#include <cstdint>

#include "compiler/ptx/lexer.hpp"

namespace gridfit::compiler {

struct IntegerConstant {
  uint64_t bits = 0;
  bool is_unsigned = false;
};

/// Consumes one expression. Throws an Error for floating-point operands and for undefined results.
IntegerConstant parse_constant_expression(Lexer& lexer);

}  // namespace gridfit::compiler
