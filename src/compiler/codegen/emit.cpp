#include "compiler/codegen/emit.hpp"

#include <algorithm>

#include "compiler/codegen/lower_multiplication.hpp"
#include "compiler/codegen/schedule.hpp"
#include "compiler/ir/build_division.hpp"

namespace gridfit::compiler {
namespace {

std::string format_register_type(unsigned bits) { return bits == 1 ? "pred" : format_text("b{}", bits); }

class Emitter {
 public:
  Emitter(const Program& program, std::string_view prefix)
      : program_(program),
        values_(program.values),
        schedule_(program),
        prefix_(prefix),
        is_emitted_(values_.get_next_id()) {}

  std::string run() {
    std::string code = emit_region(program_.nodes, [] {});
    return declarations_ + code;
  }

 private:
  struct Output {
    std::string text;
    ValueId carry = kNoValue;  ///< the instruction whose carry is in the flag
  };

  std::string format_register_name(ValueId id) const { return format_text("%{}{}", prefix_, id); }

  std::string declare_register(std::string name, unsigned bits) {
    declarations_ += format_text("  .reg .{} {};\n", format_register_type(bits), name);
    return name;
  }

  std::string define_register(ValueId id) {
    if (is_emitted_[id]) return format_register_name(id);
    is_emitted_[id] = true;
    return declare_register(format_register_name(id), values_[id].bits);
  }

  std::string create_temporary(unsigned bits) {
    return declare_register(format_text("%{}t{}", prefix_, ++temporary_count_), bits);
  }
  std::string create_label() { return format_text("${}l{}", prefix_, ++temporary_count_); }

  template <class... Args>
  void emit_line(std::format_string<Args...> text, Args&&... args) {
    outputs_[current_].text += "  " + format_text(text, std::forward<Args>(args)...) + ";\n";
  }

  /// The register that holds a value, which is computed now if it has not been yet.
  std::string materialize_value(ValueId id) {
    // Chains of arithmetic can be long, so this keeps its own stack.
    for (std::vector<ValueId> stack{id}; !stack.empty();) {
      const ValueId top = stack.back();
      const Value& value = values_[top];
      const auto is_missing = [&](ValueId argument) {
        return !is_emitted_[argument] && values_[argument].op != Op::node_result &&
               !(value.takes_immediates && values_.is_constant(argument));
      };
      if (const auto missing = std::ranges::find_if(value.arguments, is_missing);
          missing != value.arguments.end()) {
        stack.push_back(*missing);
        continue;
      }
      if (!is_emitted_[top] && value.op != Op::node_result) emit_value(top);
      stack.pop_back();
    }
    return format_register_name(id);
  }

  std::string format_operand(ValueId id) {
    if (id == kNoValue) return "0";
    return values_.is_constant(id) ? std::to_string(values_[id].number) : materialize_value(id);
  }

  void emit_value(ValueId id) {
    const Value& value = values_[id];
    const Region* const outer = std::exchange(current_, schedule_.get_region(id));
    if (value.op == Op::constant) {
      emit_line("mov.{} {}, {}", format_register_type(value.bits), define_register(id), value.number);
    } else if (value.op == Op::part) {
      if (value.bits != kCarryBits)
        emit_line("mov.{} {}, {}_{}", format_register_type(value.bits), define_register(id),
                  format_register_name(value.arguments[0]), value.number);
    } else {
      emit_instruction(id, false);
    }
    is_emitted_[id] = true;
    current_ = outer;
  }

  /// With `for_carry_only`, repeats an instruction because another has overwritten the carry flag since.
  void emit_instruction(ValueId id, bool for_carry_only) {
    const Value& value = values_[id];
    std::vector<std::string> operands;
    if (value.part_bits.empty()) operands.push_back(define_register(id));
    for (const unsigned bits : value.part_bits) {
      if (bits == kCarryBits) continue;
      operands.push_back(
          for_carry_only
              ? create_temporary(bits)
              : declare_register(format_text("{}_{}", format_register_name(id), operands.size()), bits));
    }
    for (const ValueId argument : value.arguments) {
      const Value& source = values_[argument];
      if (source.bits != kCarryBits) {
        operands.push_back(value.takes_immediates && source.op == Op::constant
                               ? format_operand(argument)
                               : format_register_name(argument));
      } else if (outputs_[current_].carry != source.arguments[0]) {
        emit_instruction(source.arguments[0], true);
      }
    }
    const std::optional<std::string> reciprocal_text = lower_division_to_reciprocal(values_, value);
    if (reciprocal_text)
      operands.insert(operands.end(), {create_temporary(64), create_temporary(value.bits)});
    emit_line("{}", substitute_operands(
                        reciprocal_text ? *reciprocal_text
                                        : lower_multiplication_to_shift(values_, value).value_or(value.text),
                        operands));
    if (!value.part_bits.empty() && value.part_bits.back() == kCarryBits) outputs_[current_].carry = id;
  }

  template <class Finish>
  std::string emit_region(const Region& nodes, Finish finish) {
    const Region* const outer = std::exchange(current_, &nodes);
    const std::vector<ValueId>& own = schedule_.get_values(nodes);
    auto next = own.begin();
    for (const Node& node : nodes) {
      if (!schedule_.is_live(node)) continue;
      for (; next != own.end() && *next < node.first_value_after; ++next) {
        if (!values_.is_constant(*next) && schedule_.is_ready(*next, node)) materialize_value(*next);
      }
      if (node.kind == Node::Kind::branch) {
        emit_branch(node);
      } else if (node.kind == Node::Kind::loop) {
        emit_loop(node);
      } else {
        emit_statement(node);
      }
    }
    for (; next != own.end(); ++next) {
      if (!values_.is_constant(*next)) materialize_value(*next);
    }
    finish();
    current_ = outer;
    return std::move(outputs_[&nodes].text);
  }

  void emit_statement(const Node& node) {
    const bool is_load_or_store = node.kind == Node::Kind::load || node.kind == Node::Kind::store;
    const std::string guard =
        values_.is_true(node.condition) ? "" : "@" + materialize_value(node.condition) + " ";
    std::vector<std::string> operands;
    for (const ValueId result : node.results) operands.push_back(define_register(result));
    for (size_t i = is_load_or_store ? 1 : 0; i < node.inputs.size(); ++i)
      operands.push_back(materialize_value(node.inputs[i]));
    const std::string text =
        is_load_or_store ? format_load_or_store(node, operands) : substitute_operands(node.text, operands);
    for (size_t i = 0; !guard.empty() && i < node.results.size(); ++i) emit_move(node.results[i], "0");
    emit_line("{}{}", guard, text);
  }

  /// A copy of an address that ptxas cannot relate to any other.
  std::string emit_opaque_address(ValueId base) {
    const std::string address = materialize_value(base);
    const unsigned bits = values_[base].bits;
    const std::string zero = create_temporary(32);
    std::string copy = create_temporary(bits);
    emit_line("{}", substitute_operands(load_implicit_argument(variant_abi::kZero, 32).text, {zero}));
    emit_line("mad.{}.u32 {}, {}, {}, {}", bits == 64 ? "wide" : "lo", copy, zero, temporary_count_, address);
    return copy;
  }

  std::string format_load_or_store(const Node& node, const std::vector<std::string>& words) {
    const BaseAndOffset parts = split_address(values_, node.get_address());
    const std::string address = format_text(
        "[{}+{}]",
        node.needs_opaque_address ? emit_opaque_address(parts.base) : materialize_value(parts.base),
        parts.offset);
    const bool is_vector = words.size() > 1;
    const std::string type =
        is_vector ? format_text("v{}.b32", words.size()) : format_text("u{}", 8 * node.bytes);
    const std::string data = is_vector ? format_text("{{{}}}", join(words, ", ")) : words[0];
    if (node.kind == Node::Kind::load)
      return format_text("ld{}.{} {}, {}", format_modifiers(node.memory), type, data, address);
    return format_text("st{}.{} {}, {}", format_modifiers(node.memory), type, address, data);
  }

  void emit_move(ValueId target, const std::string& source) {
    emit_line("mov.{} {}, {}", format_register_type(values_[target].bits), define_register(target), source);
  }

  void emit_phi_moves(const std::vector<Phi>& phis, ValueId Phi::* side) {
    for (const Phi& phi : phis) {
      if (schedule_.is_live(phi.result)) emit_move(phi.result, format_operand(phi.*side));
    }
  }

  void emit_branch(const Node& node) {
    const std::string condition = materialize_value(node.condition);
    const std::string body = emit_region(node.body, [&] { emit_phi_moves(node.phis, &Phi::first); });
    const std::string otherwise =
        emit_region(node.otherwise, [&] { emit_phi_moves(node.phis, &Phi::second); });
    const std::string skip = create_label();
    const std::string end = create_label();
    emit_line("@!{} bra {}", condition, skip);
    append_region(otherwise.empty()
                      ? format_text("{}{}:\n", body, skip)
                      : format_text("{0}  bra {1};\n{2}:\n{3}{1}:\n", body, end, skip, otherwise));
  }

  void emit_loop(const Node& node) {
    emit_phi_moves(node.phis, &Phi::first);
    const std::string top = create_label();
    const std::string body = emit_region(node.body, [&] {
      const std::string continue_condition = create_temporary(1);
      emit_line("mov.pred {}, {}", continue_condition, format_operand(node.condition));
      emit_phi_moves(node.exits, &Phi::first);
      // The phis change all at once, as one may be another's next value.
      std::vector<std::pair<ValueId, std::string>> updates;
      for (const Phi& phi : node.phis) {
        if (!schedule_.is_live(phi.result)) continue;
        const unsigned bits = values_[phi.result].bits;
        emit_line("mov.{} {}, {}", format_register_type(bits),
                  updates.emplace_back(phi.result, create_temporary(bits)).second,
                  format_operand(phi.second));
      }
      for (const auto& [phi, next] : updates) emit_move(phi, next);
      emit_line("@{} bra {}", continue_condition, top);
    });
    append_region(format_text("{}:\n{}{}", top, node.no_unroll ? "  .pragma \"nounroll\";\n" : "", body));
  }

  void append_region(const std::string& nested) {
    outputs_[current_].text += nested;
    outputs_[current_].carry = kNoValue;
  }

  const Program& program_;
  const ValueTable& values_;
  Schedule schedule_;
  std::string prefix_;
  std::vector<bool> is_emitted_;
  std::string declarations_;
  std::unordered_map<const Region*, Output> outputs_;
  const Region* current_ = nullptr;
  size_t temporary_count_ = 0;
};

}  // namespace

std::string emit(const Program& program, std::string_view prefix) { return Emitter(program, prefix).run(); }

}  // namespace gridfit::compiler
