#include "compiler/frontend/call_parameters.hpp"

namespace gridfit::compiler {
namespace {

Operand make_literal(uint64_t value) {
  return {.kind = Operand::Kind::literal, .text = std::to_string(value)};
}

class ParameterAccessLowering {
 public:
  ParameterAccessLowering(const Instruction& access, std::span<const Register> words, Cfg& cfg)
      : type_(access.get_types().at(0)), suffix_(access.get_modifiers().back()), words_(words), cfg_(cfg) {}

  void lower_load(const Operand& target, uint64_t offset) {
    if (target.reg == kNoRegister) return;
    Operand value = get_word(offset);
    if (type_.bits == 64) {
      code_.push_back({"mov.b64", {target, get_word_pair(offset)}});
      return;
    }
    if (type_.bits < 32) {
      value = make_register_operand(cfg_.add_register(32));
      code_.push_back({type_.is_signed() ? "bfe.s32" : "bfe.u32",
                       {value, get_word(offset), make_literal(offset % 4 * 8), make_literal(type_.bits)}});
    }
    emit_resize(target, value);
  }

  void lower_store(Operand value, uint64_t offset) {
    if (value.reg == kNoRegister) {
      const Operand temporary = make_register_operand(cfg_.add_register(std::max(type_.bits, 16U)));
      code_.push_back({type_.bits == 8 ? "mov.b16" : "mov." + suffix_, {temporary, value}});
      value = temporary;
    }
    if (type_.bits == 64) {
      code_.push_back({"mov.b64", {get_word_pair(offset), value}});
    } else if (type_.bits == 32) {
      emit_resize(get_word(offset), value);
    } else {
      const Operand wide = make_register_operand(cfg_.add_register(32));
      emit_resize(wide, value);
      code_.push_back({"bfi.b32",
                       {get_word(offset), wide, get_word(offset), make_literal(offset % 4 * 8),
                        make_literal(type_.bits)}});
    }
  }

  unsigned get_element_bytes() const { return type_.bits / 8; }
  std::vector<Instruction> take_code() { return std::move(code_); }

 private:
  Operand get_word(uint64_t offset) const {
    if (offset / 4 >= words_.size() || type_.bits > 64)
      fail<Unsupported>("accesses a call's parameter oddly");
    return make_register_operand(words_[offset / 4]);
  }

  Operand get_word_pair(uint64_t offset) const {
    return {.kind = Operand::Kind::vector, .parts = {get_word(offset), get_word(offset + 4)}};
  }

  void emit_resize(const Operand& target, const Operand& source) {
    const unsigned to = cfg_.register_bits[target.reg];
    const unsigned from = cfg_.register_bits[source.reg];
    const char sign = type_.is_signed() ? 's' : 'u';
    code_.push_back(
        {to == from ? "mov.b32" : format_text("cvt.{0}{1}.{0}{2}", sign, to, from), {target, source}});
  }

  Type type_;
  std::string suffix_;
  std::span<const Register> words_;
  Cfg& cfg_;
  std::vector<Instruction> code_;
};

}  // namespace

std::vector<Instruction> lower_parameter_access(const Instruction& access, std::span<const Register> words,
                                                Cfg& cfg) {
  const bool is_load = access.name() == "ld";
  const Operand& data = access.operands.at(is_load ? 0 : 1);
  auto offset = static_cast<uint64_t>(access.operands.at(is_load ? 1 : 0).parts.at(0).offset);
  ParameterAccessLowering moves(access, words, cfg);
  for_each_leaf(data, [&](const Operand& element) {
    if (is_load) {
      moves.lower_load(element, offset);
    } else {
      moves.lower_store(element, offset);
    }
    offset += moves.get_element_bytes();
  });
  std::vector<Instruction> code = moves.take_code();
  for (Instruction& instruction : code) instruction.guard = access.guard;
  return code;
}

}  // namespace gridfit::compiler
