// The opcodes that the decoder accepts, and the signatures of those that the compiler can simplify.
#pragma once

#include "compiler/frontend/decoder.hpp"

namespace gridfit::compiler {

/// An operand's width, in terms of the instruction's type suffix.
enum class OperandWidth { type, double_type, word, predicate };

unsigned get_operand_bits(OperandWidth width, Type type);

struct OpcodeInfo {
  /// Which types the entry applies to. With any other, the instruction is opaque or invalid.
  enum class Domain { integer, integer_or_predicate, data, any };

  std::string_view stem;  ///< the opcode without its type suffix
  Operation::Kind kind = Operation::Kind::opaque;
  OperandWidth result = OperandWidth::type;
  std::vector<OperandWidth> inputs{};
  Domain domain = Domain::integer;
  bool swaps_inputs = false;
  bool negates_result = false;

  bool accepts_floats() const { return domain == Domain::data || domain == Domain::any; }
  bool accepts_predicates() const { return domain == Domain::integer_or_predicate || domain == Domain::any; }
};

/// Null if the table has no entry for the instruction's opcode and type.
const OpcodeInfo* find_opcode(const Instruction& instruction);

/// Whether instructions with this name compute only a function of their operands and the carry flag.
bool is_pure_opcode(std::string_view name);

}  // namespace gridfit::compiler
