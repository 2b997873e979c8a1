#include "compiler/frontend/opcode_table.hpp"

#include <algorithm>

#include "support/text.hpp"

namespace gridfit::compiler {
namespace {

std::vector<OpcodeInfo> make_opcode_table() {
  using enum OperandWidth;
  using enum OpcodeInfo::Domain;
  using Kind = Operation::Kind;
  return {
      {"mov", Kind::move, type, {type}, any},
      {"selp", Kind::select, type, {type, type, predicate}, data},
      {"cvta.to.global", Kind::move, type, {type}},
      {"cvta.global", Kind::move, type, {type}},
      {"cvta.const", Kind::move, type, {type}},
      {"add", Kind::add, type, {type, type}},
      {"sub", Kind::subtract, type, {type, type}},
      {"neg", Kind::negate, type, {type}},
      {"mul.lo", Kind::multiply, type, {type, type}},
      {"mul.wide", Kind::multiply, double_type, {type, type}},
      {"mul.hi", Kind::multiply_high, type, {type, type}},
      {"mad.lo", Kind::multiply_add, type, {type, type, type}},
      {"mad.wide", Kind::multiply_add, double_type, {type, type, double_type}},
      {"mad.hi", Kind::multiply_high_add, type, {type, type, type}},
      {"div", Kind::divide, type, {type, type}},
      {"rem", Kind::remainder, type, {type, type}},
      {"min", Kind::minimum, type, {type, type}},
      {"max", Kind::maximum, type, {type, type}},
      {"shl", Kind::shift_left, type, {type, word}},
      {"shr", Kind::shift_right, type, {type, word}},
      {"and", Kind::bit_and, type, {type, type}, integer_or_predicate},
      {"or", Kind::bit_or, type, {type, type}, integer_or_predicate},
      {"xor", Kind::bit_xor, type, {type, type}, integer_or_predicate},
      {"not", Kind::bit_not, type, {type}, integer_or_predicate},
      {"setp.eq", Kind::equal, predicate, {type, type}},
      {"setp.ne", Kind::equal, predicate, {type, type}, integer, false, true},
      {"setp.lt", Kind::less, predicate, {type, type}},
      {"setp.ge", Kind::less, predicate, {type, type}, integer, false, true},
      {"setp.gt", Kind::less, predicate, {type, type}, integer, true, false},
      {"setp.le", Kind::less, predicate, {type, type}, integer, true, true},
  };
}

}  // namespace

unsigned get_operand_bits(OperandWidth width, Type type) {
  switch (width) {
    case OperandWidth::double_type: return 2 * type.bits;
    case OperandWidth::word: return 32;
    case OperandWidth::predicate: return 1;
    case OperandWidth::type: break;
  }
  return type.bits;
}

const OpcodeInfo* find_opcode(const Instruction& instruction) {
  static const std::vector<OpcodeInfo> table = make_opcode_table();
  const std::string_view opcode = instruction.opcode;
  const size_t last_dot = opcode.rfind('.');
  const std::optional<Type> type =
      last_dot != std::string_view::npos ? Type::parse(opcode.substr(last_dot + 1)) : std::nullopt;
  const auto entry = std::ranges::find(table, opcode.substr(0, last_dot), &OpcodeInfo::stem);
  return type && entry != table.end() && (!type->is_float() || entry->accepts_floats()) ? &*entry : nullptr;
}

bool is_pure_opcode(std::string_view name) {
  // clang-format off
  return is_one_of(name, {
      "abs", "add", "addc", "and", "bfe", "bfi", "bfind", "bmsk", "brev", "clz", "cnot", "copysign", "cos", "cvt",
      "cvta", "div", "dp2a", "dp4a", "ex2", "fma", "fns", "isspacep", "lg2", "lop3", "mad", "mad24", "madc", "max",
      "min", "mov", "mul", "mul24", "neg", "not", "or", "popc", "prmt", "rcp", "rem", "rsqrt", "sad", "selp", "set",
      "setp", "shf", "shl", "shr", "sin", "slct", "sqrt", "sub", "subc", "szext", "tanh", "testp", "vabsdiff2",
      "vabsdiff4", "vadd2", "vadd4", "vavrg2", "vavrg4", "vmax2", "vmax4", "vmin2", "vmin4", "vset2", "vset4",
      "vsub2", "vsub4", "xor"});
  // clang-format on
}

}  // namespace gridfit::compiler
