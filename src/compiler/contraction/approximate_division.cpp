#include "compiler/contraction/approximate_division.hpp"

#include <bit>
#include <cmath>

#include "compiler/contraction/scaled_products.hpp"
#include "support/format.hpp"
#include "support/text.hpp"

namespace gridfit::compiler {
namespace {

constexpr const char* kMinNormal = "0f00800000";
constexpr const char* kMaxDivisor = "0f7E800000";  // 2^126, the last whose reciprocal is normal
constexpr const char* kSubnormalScale = "0f4B800000";
constexpr const char* kQuarter = "0f3E800000";

Operand make_literal(std::string text) { return {.kind = Operand::Kind::literal, .text = std::move(text)}; }

/// Empty unless `divisor` is a literal that is normal, as is its reciprocal.
std::optional<Operand> invert_literal(const Operand& divisor) {
  const int64_t bits = parse_literal_bits(divisor.text, {Type::Kind::floating, 32}).value_or(0);
  const auto value = std::bit_cast<float>(static_cast<uint32_t>(bits));
  if (!std::isnormal(value) || !std::isnormal(1 / value)) return std::nullopt;
  return make_literal(format_text("0f{:08X}", std::bit_cast<uint32_t>(1 / value)));
}

/// Rebuilds the body of one function.
class DivisionExpander {
 public:
  explicit DivisionExpander(const Function& function)
      : registers_(classify_registers(function)), statement_count_(function.body.size()) {}

  void append(Statement statement) { body_.push_back(std::move(statement)); }

  /// The order of the statements decides the order of the operands in the machine code.
  void append_expansion(const Instruction& division) {
    flush_ = division.has("ftz") ? ".ftz" : "";
    Operand divisor = division.operands[2];
    if (const std::optional<Operand> reciprocal = invert_literal(registers_.resolve_constant(divisor))) {
      append_product(division, division.operands[1], *reciprocal);
      return;
    }
    std::vector<std::pair<Operand, const char*>> scalings;
    if (!is_fast_division(division)) {
      const Operand magnitude = define("abs" + flush_ + ".f32", {divisor});
      if (division.has("full")) scalings.emplace_back(compare("gt", magnitude, kMaxDivisor), kQuarter);
      if (flush_.empty()) scalings.emplace_back(compare("lt", magnitude, kMinNormal), kSubnormalScale);
    }
    for (const auto& [condition, scale] : scalings) divisor = scale_if(condition, divisor, scale);
    // For a fast division, `rcp` is the same machine instruction, but is scheduled differently.
    const Operand reciprocal = is_fast_division(division)
                                   ? define("div.approx.ftz.f32", {make_literal(kFloatOne), divisor})
                                   : define("rcp.approx.ftz.f32", {divisor});
    Operand dividend = division.operands[1];
    for (const auto& [condition, scale] : scalings) dividend = scale_if(condition, dividend, scale);
    if (registers_.resolve_constant(dividend).text == kFloatOne) {
      append(Instruction{"mov.f32", {division.operands[0], reciprocal}, division.guard});
    } else {
      append_product(division, dividend, reciprocal);
    }
  }

  std::vector<Statement> take_body() {
    std::ranges::move(body_, std::back_inserter(declarations_));
    return std::move(declarations_);
  }

 private:
  void append_product(const Instruction& division, const Operand& left, const Operand& right) {
    append(Instruction{"mul" + flush_ + ".f32", {division.operands[0], left, right}, division.guard});
  }

  Operand define(const std::string& opcode, std::vector<Operand> operands) {
    // A function's statement count grows with each expansion, so a second one gets other names.
    Operand target{.text = format_text("%gridfit_division{}_{}", statement_count_, declarations_.size())};
    Variable declaration = make_register_declaration(target.text, 32);
    if (opcode.starts_with("setp")) {
      declaration.qualifiers = ".reg .pred";
      declaration.type = {Type::Kind::predicate, 1};
    }
    declarations_.emplace_back(std::move(declaration));
    operands.insert(operands.begin(), target);
    append(Instruction{opcode, std::move(operands)});
    return target;
  }

  Operand compare(std::string_view relation, const Operand& value, const char* limit) {
    return define(format_text("setp.{}{}.f32", relation, flush_), {value, make_literal(limit)});
  }

  Operand scale_if(const Operand& condition, const Operand& value, const char* scale) {
    return define("selp.f32",
                  {define("mul" + flush_ + ".f32", {value, make_literal(scale)}), value, condition});
  }

  FunctionRegisters registers_;
  size_t statement_count_;
  std::string flush_;
  std::vector<Statement> declarations_;
  std::vector<Statement> body_;
};

}  // namespace

std::set<StatementIndex> find_approximate_divisions(const Module& module) {
  std::set<StatementIndex> divisions;
  for_each_instruction(module, [&](const Instruction& instruction, StatementIndex index) {
    if (instruction.operands.size() != 3) return;
    if (is_fast_division(instruction)
            ? instruction.operands[1].text != kFloatOne
            : is_one_of(instruction.opcode, {"div.approx.f32", "div.full.f32", "div.full.ftz.f32"}))
      divisions.insert(index);
  });
  return divisions;
}

Module expand_divisions(Module module, const std::set<StatementIndex>& divisions) {
  for (size_t item = 0; !divisions.empty() && item < module.items.size(); ++item) {
    auto* function = std::get_if<Function>(&module.items[item]);
    if (function == nullptr) continue;
    DivisionExpander expander(*function);
    for (size_t i = 0; i < function->body.size(); ++i) {
      if (divisions.contains({item, i})) {
        expander.append_expansion(std::get<Instruction>(function->body[i]));
      } else {
        expander.append(std::move(function->body[i]));
      }
    }
    function->body = expander.take_body();
  }
  return module;
}

Module expand_fast_divisions(Module module) {
  std::set<StatementIndex> divisions = find_approximate_divisions(module);
  std::map<size_t, FunctionRegisters> registers;
  std::erase_if(divisions, [&](StatementIndex index) {
    const Instruction& division = get_instruction(module, index);
    if (is_fast_division(division)) return false;
    if (!registers.contains(index.first))
      registers[index.first] = classify_registers(std::get<Function>(module.items[index.first]));
    return !is_foldable_scale(registers[index.first].resolve_constant(division.operands[2]));
  });
  return expand_divisions(std::move(module), divisions);
}

}  // namespace gridfit::compiler
