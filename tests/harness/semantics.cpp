#include "harness/semantics.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <map>

#include "compiler/ir/polynomial.hpp"
#include "support/text.hpp"

namespace gridfit::test {
namespace {

using compiler::Type;
using compiler::Wide;

Wide to_integer(uint64_t word, Type type) {
  const int64_t extended = compiler::wrap_to_width(word, type.bits);
  return type.is_signed() || extended >= 0 ? Wide{extended} : extended + (Wide{1} << type.bits);
}

double to_double(uint64_t word, Type type) {
  return type.bits == 64 ? std::bit_cast<double>(word) : std::bit_cast<float>(static_cast<uint32_t>(word));
}

uint64_t get_product_bits(Wide a, Wide b, unsigned shift) {
  __extension__ using Unsigned = unsigned __int128;
  return static_cast<uint64_t>(static_cast<Unsigned>(a) * static_cast<Unsigned>(b) >> shift);
}

template <class Number>
bool compare(std::string_view test, Number a, Number b) {
  if (a != a || b != b) return test.ends_with('u') || test == "nan";  // NOLINT(misc-redundant-expression)
  const bool less = is_one_of(test, {"lt", "ltu", "lo", "le", "leu", "ls", "ne", "neu", "num"});
  const bool more = is_one_of(test, {"gt", "gtu", "hi", "ge", "geu", "hs", "ne", "neu", "num"});
  const bool same = is_one_of(test, {"eq", "equ", "le", "leu", "ls", "ge", "geu", "hs", "num"});
  return a < b ? less : (a > b ? more : same);
}

Semantics make_comparison_semantics(const compiler::Instruction& instruction, Type type) {
  const std::string test(instruction.get_modifiers()[0]);
  const std::string join(instruction.get_modifiers()[1]);
  return [=](const Words& in, Words& out, bool&) {
    const bool holds = type.is_float() ? compare(test, to_double(in[0], type), to_double(in[1], type))
                                       : compare(test, to_integer(in[0], type), to_integer(in[1], type));
    for (const size_t i : {0, 1}) {
      const uint64_t own = holds == (i == 0) ? 1 : 0;
      out[i] =
          join == "and" ? own & in[2] : (join == "or" ? own | in[2] : (join == "xor" ? own ^ in[2] : own));
    }
  };
}

/// add, sub and mad, with or without the carry flag.
Semantics make_sum_semantics(const compiler::Instruction& instruction, Type type) {
  const std::string_view name = instruction.name();
  const bool multiplies = name.starts_with("mad");
  const int sign = name.starts_with("sub") ? -1 : 1;
  const bool takes_carry = name.ends_with('c');
  const bool gives_carry = instruction.has("cc");
  const unsigned shift = instruction.has("hi") ? type.bits : 0;
  const Type sum{Type::Kind::unsigned_integer, instruction.has("wide") ? 2 * type.bits : type.bits};
  return [=](const Words& in, Words& out, bool& carry) {
    const uint64_t first =
        multiplies ? get_product_bits(to_integer(in[0], type), to_integer(in[1], type), shift) : in[0];
    const Wide total = to_integer(first, sum) +
                       sign * (to_integer(in[multiplies ? 2 : 1], sum) + (takes_carry && carry ? 1 : 0));
    out[0] = static_cast<uint64_t>(total);
    if (gives_carry) carry = total >> sum.bits != 0;
  };
}

Semantics make_move_semantics(const compiler::Instruction& instruction, Type type) {
  const size_t outputs = std::max<size_t>(instruction.operands[0].parts.size(), 1);
  const size_t inputs = std::max<size_t>(instruction.operands[1].parts.size(), 1);
  return [=](const Words& in, Words& out, bool&) {
    uint64_t whole = 0;
    const auto width = static_cast<unsigned>(type.bits / inputs);
    for (size_t i = 0; i < inputs; ++i)
      whole |= static_cast<uint64_t>(to_integer(in[i], {Type::Kind::bits, width})) << i * width;
    for (size_t i = 0; i < outputs; ++i) out[i] = whole >> i * type.bits / outputs;
  };
}

uint64_t permute_bytes(const Words& in) {
  const uint64_t bytes = in[1] << 32 | static_cast<uint32_t>(in[0]);
  uint64_t result = 0;
  for (unsigned i = 0; i < 4; ++i) {
    const uint64_t selector = in[2] >> 4 * i & 15;
    const uint64_t byte = bytes >> 8 * (selector & 7) & 255;
    result |= (selector < 8 ? byte : (byte >> 7) * 255) << 8 * i;
  }
  return result;
}

std::optional<Semantics> find_integer_semantics(const compiler::Instruction& instruction,
                                                const std::vector<Type>& types) {
  using Rule = Wide (*)(Wide, Wide, const Words&, Type);
  static const std::map<std::string, Rule, std::less<>> rules{
      {"div", [](Wide a, Wide b, const Words&, Type) { return b != 0 ? a / b : -1; }},
      {"rem", [](Wide a, Wide b, const Words&, Type) { return b != 0 ? a % b : -1; }},
      {"min", [](Wide a, Wide b, const Words&, Type) { return std::min(a, b); }},
      {"max", [](Wide a, Wide b, const Words&, Type) { return std::max(a, b); }},
      {"neg", [](Wide a, Wide, const Words&, Type) { return -a; }},
      {"abs", [](Wide a, Wide, const Words&, Type) { return std::max(a, -a); }},
      {"and", [](Wide a, Wide b, const Words&, Type) { return a & b; }},
      {"or", [](Wide a, Wide b, const Words&, Type) { return a | b; }},
      {"xor", [](Wide a, Wide b, const Words&, Type) { return a ^ b; }},
      {"not", [](Wide a, Wide, const Words&, Type) { return ~a; }},
      {"cvta", [](Wide a, Wide, const Words&, Type) { return a; }},
      {"clz",
       [](Wide a, Wide, const Words&, Type type) -> Wide {
         return std::countl_zero(static_cast<uint64_t>(a)) - 64 + type.bits;
       }},
      {"shl",
       [](Wide, Wide, const Words& in, Type type) -> Wide {
         return in[1] % (1ULL << 32) < type.bits ? in[0] << in[1] % 64 : 0;
       }},
      {"shr", [](Wide a, Wide, const Words& in, Type) { return a >> std::min<uint32_t>(in[1], 64); }},
      {"prmt", [](Wide, Wide, const Words& in, Type) -> Wide { return permute_bytes(in); }},
      {"mul24", [](Wide a, Wide b, const Words&,
                   Type type) { return to_integer(a, {type.kind, 24}) * to_integer(b, {type.kind, 24}); }},
      {"popc",
       [](Wide a, Wide, const Words&, Type type) -> Wide {
         return std::popcount(static_cast<uint64_t>(a) << (64 - type.bits));
       }},
      {"bmsk", [](Wide a, Wide b, const Words&,
                  Type) { return ((Wide{1} << std::min<Wide>(b, 32)) - 1) << std::min<Wide>(a, 32); }},
      {"bfe",
       [](Wide a, Wide, const Words& in, Type type) {
         return to_integer(a >> in[1] % 64, {type.kind, static_cast<unsigned>(in[2])});
       }},
      {"bfi", [](Wide a, Wide b, const Words& in, Type) {
         const Wide mask = ((Wide{1} << in[3] % 65) - 1) << in[2] % 64;
         return (b & ~mask) | (Wide{static_cast<uint64_t>(a) << in[2] % 64} & mask);
       }}};
  const std::string_view name = instruction.name();
  const Type type = types.back();
  if (is_one_of(name, {"add", "addc", "sub", "subc", "mad", "madc"}))
    return make_sum_semantics(instruction, type);
  if (name == "mul") {
    const unsigned shift = instruction.has("hi") ? type.bits : 0;
    return [=](const Words& in, Words& out, bool&) {
      out[0] = get_product_bits(to_integer(in[0], type), to_integer(in[1], type), shift);
    };
  }
  if (name == "cvt" && instruction.get_modifiers().size() == 2) {
    return [type, to = types[0]](const Words& in, Words& out, bool&) {
      out[0] = static_cast<uint64_t>(to_integer(to_integer(in[0], type), to));
    };
  }
  const auto rule = rules.find(name);
  if (rule == rules.end()) return std::nullopt;
  return [type, apply = rule->second](const Words& in, Words& out, bool&) {
    out[0] = static_cast<uint64_t>(apply(to_integer(in[0], type), to_integer(in[1], type), in, type));
  };
}

}  // namespace

Semantics get_semantics(const compiler::Instruction& instruction) {
  const std::string_view name = instruction.name();
  const std::vector<Type> types = instruction.get_types();
  const bool is_float = std::ranges::any_of(types, &Type::is_float);
  const bool is_plain = !is_float || instruction.has("f32") || instruction.has("f64");
  if (name == "mov") return make_move_semantics(instruction, types.at(0));
  if (name == "selp") return [](const Words& in, Words& out, bool&) { out[0] = in[2] != 0 ? in[0] : in[1]; };
  if (name == "setp" && is_plain) return make_comparison_semantics(instruction, types.at(0));
  if (name == "abs" && is_float && is_plain) {
    return [bits = types[0].bits](const Words& in, Words& out, bool&) {
      out[0] = in[0] & ~(uint64_t{1} << (bits - 1));
    };
  }
  if (const std::optional<Semantics> known =
          is_float || types.empty() ? std::nullopt : find_integer_semantics(instruction, types))
    return *known;
  return [seed = std::hash<std::string>{}(instruction.opcode)](const Words& in, Words& out, bool&) {
    uint64_t hash = seed;
    const auto mix = [&](uint64_t word) {
      hash = (hash ^ word) * 0x9E3779B97F4A7C15;
      return hash ^= hash >> 29;
    };
    std::ranges::for_each(in, mix);
    for (uint64_t& result : out) result = mix(1);
  };
}

}  // namespace gridfit::test
