#include "compiler/frontend/decoder.hpp"

#include <algorithm>
#include <bit>
#include <map>

#include "compiler/frontend/opcode_table.hpp"
#include "support/text.hpp"

namespace gridfit::compiler {
namespace {

using Kind = Operation::Kind;

[[noreturn]] void reject_instruction(const Instruction& instruction) {
  const std::string_view name = instruction.name();
  if (name == "call") {
    const std::string& callee = instruction.operands.at(0).text;
    if (callee == "vprintf") fail<Unsupported>("calls printf");
    if (callee.starts_with('%')) fail<Unsupported>("makes an indirect call");
    fail<Unsupported>("calls {}, which is not in its PTX", demangle_name(callee));
  }
  if (is_one_of(name, {"bar", "barrier", "mbarrier"}))
    fail<Unsupported>("uses a barrier that is named, partial or asynchronous ({})", instruction.opcode);
  if (is_one_of(name, {"fence", "membar"})) fail<Unsupported>("uses a memory fence");
  if (is_one_of(name, {"shfl", "vote", "match", "redux", "activemask", "mma", "wmma", "wgmma", "elect"})) {
    fail<Unsupported>("uses a warp operation ({})", name);
  }
  fail<Unsupported>("uses {}", instruction.opcode);
}

void check_modifiers(const Instruction& instruction) {
  const bool is_atomic = is_one_of(instruction.name(), {"atom", "red"});
  for (const std::string_view modifier : instruction.get_modifiers()) {
    if (is_one_of(modifier, {"cv", "acquire", "release", "acq_rel", "mmio"}) ||
        (modifier == "volatile" && !instruction.has("shared")) || (modifier == "relaxed" && !is_atomic)) {
      fail<Unsupported>("uses a volatile or ordered access ({})", instruction.opcode);
    }
    const bool is_block_scope = modifier == "cta" && !instruction.has("shared");
    if (is_block_scope ||
        is_one_of(modifier, {"cluster", "shared::cluster", "cas", "exch", "async", "L2::cache_hint"}))
      reject_instruction(instruction);
  }
  // A variant reaches constant memory through its global address, which would change these results.
  const bool queries_space = instruction.name() == "isspacep" || instruction.has("to");
  if (queries_space && instruction.has("const")) reject_instruction(instruction);
  if (instruction.name() == "isspacep" && instruction.has("global")) reject_instruction(instruction);
}

class Decoder {
 public:
  Decoder(const Instruction& instruction, const Cfg& cfg)
      : instruction_(instruction),
        operands_(instruction.operands),
        cfg_(cfg),
        types_(instruction.get_types()) {
    if (!types_.empty()) operation_.type = types_.back();
    operation_.is_float = std::ranges::any_of(types_, &Type::is_float);
  }

  Operation decode(Register carry) {
    const std::string_view name = instruction_.name();
    if (is_one_of(name, {"bar", "barrier"}) && !instruction_.has("warp")) return decode_barrier();
    check_modifiers(instruction_);
    if (is_one_of(name, {"bar", "shfl", "vote", "match", "redux"})) return decode_warp_operation();
    if (name == "call" && operands_.at(0).text == "__assertfail")
      return {.kind = Kind::assertion, .text = "trap"};
    if (name == "cvta" && instruction_.opcode.contains(".shared")) return decode_shared_conversion();
    if (is_one_of(name, {"ld", "ldu", "st"})) return decode_access();
    if (is_one_of(name, {"atom", "red"})) return decode_atomic();
    if (name == "trap") return {.kind = Kind::trap, .text = "trap"};
    if (is_one_of(name, {"tex", "tld4"})) return decode_as_text(Kind::texture);
    if (!is_pure_opcode(name)) reject_instruction(instruction_);
    if (decode_simplifiable()) return operation_;

    Operation operation = decode_as_text(Kind::opaque);
    if (is_one_of(name, {"addc", "subc", "madc"}))
      operation.inputs.push_back({.bits = kCarryBits, .reg = carry});
    if (instruction_.has("cc")) operation.outputs.push_back(carry);
    operation.uses_carry = instruction_.has("cc") || is_one_of(name, {"addc", "subc", "madc"});
    return operation;
  }

 private:
  unsigned get_register_bits(const Operand& operand) const {
    return operand.reg == kNoRegister ? 0 : cfg_.register_bits[operand.reg];
  }

  std::optional<Source> decode_source(const Operand& operand, Type type) const {
    if (operand.kind == Operand::Kind::literal) {
      const std::optional<int64_t> value = parse_literal_bits(operand.text, type);
      if (!value || type.bits == 0 || type.bits > 64 || operand.offset != 0 || operand.negated)
        return std::nullopt;
      return Source{.kind = Source::Kind::constant,
                    .bits = type.bits == 8 ? 16 : type.bits,
                    .number = type.bits == 1 ? int64_t{*value != 0} : *value};
    }
    if (operand.kind != Operand::Kind::name) return std::nullopt;
    if (operand.reg != kNoRegister) {
      if (operand.offset != 0 || (operand.negated && get_register_bits(operand) != 1))
        reject_instruction(instruction_);
      return Source{.bits = get_register_bits(operand), .reg = operand.reg, .negated = operand.negated};
    }
    if (!operand.text.starts_with('%')) {
      return Source{
          .kind = Source::Kind::symbol, .bits = 64, .number = operand.offset, .symbol = operand.text};
    }
    static const std::map<std::string, Special, std::less<>> lane_specials{
        {"%laneid", Special::laneid},        {"%lanemask_eq", Special::lanes_eq},
        {"%lanemask_lt", Special::lanes_lt}, {"%lanemask_le", Special::lanes_le},
        {"%lanemask_gt", Special::lanes_gt}, {"%lanemask_ge", Special::lanes_ge}};
    if (const auto lane = lane_specials.find(operand.text); lane != lane_specials.end())
      return Source{.kind = Source::Kind::special, .bits = 32, .special = lane->second};
    static const std::map<std::string, Special, std::less<>> specials{{"%tid.", Special::tid},
                                                                      {"%ntid.", Special::ntid},
                                                                      {"%ctaid.", Special::ctaid},
                                                                      {"%nctaid.", Special::nctaid}};
    const auto found = specials.find(std::string_view(operand.text).substr(0, operand.text.size() - 1));
    const int axis = operand.text.back() - 'x';
    if (found == specials.end() || axis < 0 || axis > 2) fail<Unsupported>("reads {}", operand.text);
    return Source{.kind = Source::Kind::special, .bits = 32, .number = axis, .special = found->second};
  }

  void add_input(const Operand& operand, Type type) {
    const std::optional<Source> input = decode_source(operand, type);
    if (!input) reject_instruction(instruction_);
    operation_.inputs.push_back(*input);
  }

  void decode_address(const Operand& operand) {
    if (operand.kind != Operand::Kind::address || operand.parts.size() != 1) reject_instruction(instruction_);
    Operand base = operand.parts[0];
    operation_.offset = std::exchange(base.offset, 0);
    add_input(base, {Type::Kind::bits, 64});
    operation_.memory = decode_memory_attributes(instruction_);
    const bool is_short_shared =
        operation_.inputs[0].bits == 32 && operation_.memory.space == AddressSpace::shared;
    if (operation_.inputs[0].bits != 64 && !is_short_shared) fail<Unsupported>("uses 32-bit addresses");
  }

  /// Only barrier 0 for all threads, which is what `__syncthreads` and its reductions use.
  Operation decode_barrier() {
    const bool reduces = instruction_.has("red");
    if (instruction_.has("cluster") || (!reduces && !instruction_.has("sync")) ||
        operands_.size() != (reduces ? 3 : 1) || operands_[reduces ? 1 : 0].text != "0")
      reject_instruction(instruction_);
    operation_.kind = Kind::barrier;
    if (!reduces) return operation_;
    operation_.reduction = instruction_.has("popc")
                               ? BarrierReduction::count
                               : (instruction_.has("and") ? BarrierReduction::all : BarrierReduction::any);
    operation_.outputs = {operands_[0].reg};
    add_input(operands_[2], {Type::Kind::predicate, 1});
    if (operation_.inputs[0].bits != 1 ||
        get_register_bits(operands_[0]) != (operation_.reduction == BarrierReduction::count ? 32 : 1))
      reject_instruction(instruction_);
    return operation_;
  }

  /// Without `.sync`, the result depends on which threads happen to be converged.
  Operation decode_warp_operation() {
    if (!instruction_.has("sync")) reject_instruction(instruction_);
    operation_.broadcasts = is_one_of(instruction_.name(), {"vote", "redux"}) && operands_.size() == 3 &&
                            operands_[2].reg != kNoRegister;
    if (instruction_.name() != "bar") return decode_as_text(Kind::warp);
    if (operands_.size() != 1) reject_instruction(instruction_);
    add_input(operands_[0], {.bits = 32});
    return {.kind = Kind::warp, .inputs = operation_.inputs, .text = "bar.warp.sync $0"};
  }

  Operation decode_shared_conversion() {
    if (operands_.size() != 2 || !decode_operands({OperandWidth::type}) || operation_.inputs[0].bits != 64 ||
        get_register_bits(operands_[0]) != 64)
      reject_instruction(instruction_);
    operation_.kind = instruction_.has("to") ? Kind::subtract : Kind::add;
    operation_.inputs.push_back({.kind = Source::Kind::symbol, .bits = 64, .symbol = kSharedWindow});
    return operation_;
  }

  Operation decode_access() {
    const bool is_store = instruction_.name() == "st";
    if (operands_.size() != 2 || types_.size() != 1 || types_[0].bits > 64 || types_[0].bits < 8)
      reject_instruction(instruction_);
    operation_.kind = is_store ? Kind::store : Kind::load;
    decode_address(operands_[is_store ? 0 : 1]);
    if (is_store && operation_.memory.space == AddressSpace::parameter) reject_instruction(instruction_);
    for_each_leaf(operands_[is_store ? 1 : 0], [&](const Operand& element) {
      if (is_store) {
        add_input(element, operation_.type);
      } else {
        operation_.outputs.push_back(element.reg);
      }
      if (element.reg != kNoRegister && get_register_bits(element) < operation_.type.bits)
        reject_instruction(instruction_);
    });
    if (!std::has_single_bit(is_store ? operation_.inputs.size() - 1 : operation_.outputs.size()))
      reject_instruction(instruction_);
    return operation_;
  }

  /// Becomes `red`. The caller checks that nothing reads the outputs.
  Operation decode_atomic() {
    const size_t at = instruction_.name() == "atom" ? 1 : 0;
    if (operands_.size() != at + 2 || types_.empty() || operation_.type.bits < 16)
      reject_instruction(instruction_);
    operation_.kind = Kind::atomic;
    decode_address(operands_[at]);
    Operand data = operands_[at + 1];
    for_each_leaf(data, [&](Operand& element) {
      add_input(element, operation_.type);
      element = {.text = format_text("${}", operation_.inputs.size() - 1)};
    });
    if (operation_.inputs.size() < 2 || operation_.inputs[1].bits != operation_.type.bits)
      reject_instruction(instruction_);
    if (at == 1)
      for_each_leaf(operands_[0], [&](const Operand& result) { operation_.outputs.push_back(result.reg); });
    operation_.text =
        format_text("red{} [$0], {}", instruction_.opcode.substr(instruction_.name().size()), print(data));
    return operation_;
  }

  Operation decode_as_text(Kind kind) {
    if (operands_.empty()) reject_instruction(instruction_);
    operation_.kind = kind;
    operation_.inputs.clear();
    operation_.outputs.clear();
    Instruction pattern{instruction_.opcode, operands_};
    size_t placeholder_count = 0;
    for (Operand& operand : pattern.operands) {
      const bool is_output = &operand == pattern.operands.data();
      for_each_leaf(operand, [&](Operand& leaf) {
        if (leaf.kind == Operand::Kind::literal || leaf.text == "_") return;
        if (is_output) {
          if (leaf.reg == kNoRegister) reject_instruction(instruction_);
          operation_.outputs.push_back(leaf.reg);
        } else {
          add_input(leaf, operation_.type);
        }
        leaf = {.text = format_text("${}", placeholder_count++)};
      });
    }
    if (operation_.outputs.empty()) reject_instruction(instruction_);
    operation_.text = print(pattern);
    return operation_;
  }

  /// False if the instruction has a form that only an opaque operation covers.
  bool decode_simplifiable() {
    if (operands_.size() < 2) return false;
    if (instruction_.name() == "cvt") return decode_integer_conversion();
    const OpcodeInfo* info = find_opcode(instruction_);
    if (info == nullptr) return false;
    if (info->stem == "mov" && operands_[0].kind == Operand::Kind::vector) return decode_halves(Kind::unpack);
    if (info->stem == "mov" && operands_[1].kind == Operand::Kind::vector) return decode_halves(Kind::pack);
    if (!decode_operands(info->inputs)) return false;
    if (!has_valid_widths(*info)) reject_instruction(instruction_);
    operation_.kind = info->kind;
    operation_.inverted = info->negates_result;
    if (info->swaps_inputs) std::swap(operation_.inputs[0], operation_.inputs[1]);
    return true;
  }

  bool decode_integer_conversion() {
    if (operation_.is_float || types_.size() != 2 || instruction_.get_modifiers().size() != 2) return false;
    if (get_register_bits(operands_[0]) != types_[0].bits || !decode_operands({OperandWidth::type}))
      return false;
    if (types_[0].bits == 1 || types_[1].bits == 1 || operation_.inputs[0].bits < types_[1].bits)
      reject_instruction(instruction_);
    operation_.kind = Kind::convert;
    return true;
  }

  /// False unless the result is one register, and each input is a register, a symbol or an exact constant.
  bool decode_operands(const std::vector<OperandWidth>& input_widths) {
    if (operands_[0].kind != Operand::Kind::name || operands_[0].reg == kNoRegister) return false;
    if (operands_.size() != 1 + input_widths.size()) reject_instruction(instruction_);
    operation_.outputs = {operands_[0].reg};
    for (size_t i = 0; i < input_widths.size(); ++i) {
      const bool has_own_type = input_widths[i] != OperandWidth::type;
      const Type type =
          has_own_type ? Type{.bits = get_operand_bits(input_widths[i], operation_.type)} : operation_.type;
      const std::optional<Source> input = decode_source(operands_[i + 1], type);
      if (!input) return false;
      operation_.inputs.push_back(*input);
    }
    return true;
  }

  /// ptxas checks this too, but `explain` may be given PTX that was never assembled.
  bool has_valid_widths(const OpcodeInfo& info) const {
    const Type type = operation_.type;
    if (type.bits == 8 || (type.bits == 1 && !info.accepts_predicates())) return false;
    if (get_register_bits(operands_[0]) != get_operand_bits(info.result, type)) return false;
    // `mov` resizes a special register or a symbol's address.
    if (info.kind == Kind::move && operation_.inputs[0].kind != Source::Kind::reg && type.bits != 1)
      return true;
    const auto get_bits = [&](OperandWidth input) { return get_operand_bits(input, type); };
    return std::ranges::equal(operation_.inputs, info.inputs, {}, &Source::bits, get_bits);
  }

  /// `mov.b64` between a register and its two words.
  bool decode_halves(Kind kind) {
    operation_.kind = kind;
    const std::vector<Operand>& halves = operands_[kind == Kind::pack ? 1 : 0].parts;
    const Operand& whole = operands_[kind == Kind::pack ? 0 : 1];
    const auto is_word = [&](const Operand& half) { return get_register_bits(half) == 32; };
    if (get_register_bits(whole) != 64 || halves.size() != 2 || !std::ranges::all_of(halves, is_word))
      return false;
    if (kind == Kind::pack) {
      operation_.outputs = {whole.reg};
      for (const Operand& half : halves) add_input(half, {});
    } else {
      operation_.outputs = {halves[0].reg, halves[1].reg};
      add_input(whole, {});
    }
    return true;
  }

  const Instruction& instruction_;
  const std::vector<Operand>& operands_;
  const Cfg& cfg_;
  std::vector<Type> types_;
  Operation operation_;
};

}  // namespace

Operation decode(const Instruction& instruction, const Cfg& cfg, Register carry) {
  return Decoder(instruction, cfg).decode(carry);
}

}  // namespace gridfit::compiler
