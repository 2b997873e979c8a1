#include "compiler/ir/build_bitwise.hpp"

#include <algorithm>
#include <bit>

#include "compiler/ir/build_arithmetic.hpp"
#include "compiler/ir/build_division.hpp"
#include "support/format.hpp"

namespace gridfit::compiler {
namespace {

constexpr std::string_view kUnpack = "mov.b64 {$0, $1}, $2";
constexpr unsigned kMaxRadixBits = 30;  // in bits

/// The bits that can be set in a value.
uint64_t get_possible_bits(const ValueTable& values, ValueId a) {
  const auto highest = static_cast<uint64_t>(values.get_bounds(a, false).high);
  if (values.is_constant(a) || highest == 0) return highest;
  const unsigned zeros = std::min(values.get_trailing_zero_count(a), 63U);
  return (~uint64_t{0} >> std::countl_zero(highest)) >> zeros << zeros;
}

bool is_small_shift(const ValueTable& values, ValueId a, ValueId amount) {
  return values.is_constant(amount) && values.get_bounds(amount, false).low < values[a].bits;
}

/// `or` and `xor` add when no bit is set on both sides, which is how compilers write sums of aligned indices.
template <class Combine>
ValueId combine_bits(ValueTable& values, std::string_view name, ValueId a, ValueId b, Combine combine) {
  if (values.is_constant(a)) std::swap(a, b);
  if (values.is_constant(a))
    return values.constant(values[a].bits, combine(values[a].number, values[b].number));
  const uint64_t left = get_possible_bits(values, a);
  const uint64_t right = get_possible_bits(values, b);
  if ((left & right) == 0) return add(values, a, b);
  if (values.is_constant(b)) {
    const auto [base, low, zeros] = split_low_bits(values, a);
    if (right >> zeros == 0) return add_constant(values, base, combine(low, values[b].number));
  }
  const Interval range{0, left | right};
  const bool is_informative = range.is_within(Interval::get_type_range(values[a].bits, true));
  return values.intern_atom(make_binary_definition(values, name, 'b', a, b),
                            is_informative ? std::optional(range) : std::nullopt);
}

ValueId permute(ValueTable& values, ValueId a, ValueId b, unsigned selector,
                std::optional<Interval> range = {}) {
  return values.intern_atom({.bits = 32,
                             .text = format_text("prmt.b32 $0, $1, $2, {:#x}", selector),
                             .arguments = {a, b},
                             .takes_immediates = true},
                            range);
}

/// A 32-bit value with the same low bits.
ValueId convert_to_word(ValueTable& values, ValueId a) {
  const Value& value = values[a];
  if (value.op == Op::truncate && values[value.arguments[0]].bits == 32) return value.arguments[0];
  return resize(values, a, 32, false);
}

}  // namespace

ValueId shift_left(ValueTable& values, ValueId a, ValueId amount) {
  if (is_small_shift(values, a, amount)) {
    return multiply(values, a, values.constant(values[a].bits, Wide{1} << values[amount].number));
  }
  Value definition = make_binary_definition(values, "shl", 'b', a, amount);
  definition.op = Op::scale;
  return values.intern_atom(std::move(definition));
}

ValueId shift_right(ValueTable& values, ValueId a, ValueId amount, bool is_signed) {
  const auto definition = [&](ValueId of) {
    Value shifted = make_binary_definition(values, "shr", get_sign_letter(is_signed), of, amount);
    shifted.op = Op::scale;
    return shifted;
  };
  if (!is_small_shift(values, a, amount)) return values.intern_atom(definition(a));
  const auto by = static_cast<unsigned>(values[amount].number);
  if (by == 0) return a;
  if (const ValueId quotient = match_quotient(values, a, by); quotient != kNoValue) return quotient;
  if (const std::optional<RadixSplit> digits =
          split_at_radix(values, a, uint64_t{1} << std::min(by, kMaxRadixBits)))
    return shift_right(values, digits->high, values.constant(32, by - std::countr_zero(digits->radix)),
                       false);
  const auto [base, low, zeros] = split_low_bits(values, a);
  const Interval range = values.get_bounds(base, is_signed);
  if (range.low >= 0) is_signed = false;
  const ValueId high = values.intern_atom(definition(base), Interval{range.low >> by, range.high >> by},
                                          zeros - std::min(zeros, by));
  return add_constant(values, high, low >> by);
}

ValueId bit_and(ValueTable& values, ValueId a, ValueId b) {
  if (values.is_constant(a)) std::swap(a, b);
  const unsigned bits = values[a].bits;
  if (values.is_constant(a)) return values.constant(bits, values[a].number & values[b].number);
  if (const std::optional<RadixSplit> digits =
          values.is_constant(b) ? split_at_radix(values, a, uint64_t{1} << kMaxRadixBits) : std::nullopt) {
    const ValueId high_mask = values.constant(bits, values[b].number >> std::countr_zero(digits->radix));
    const ValueId high = bit_and(values, digits->high, high_mask);
    return add(values, multiply(values, high, values.constant(bits, digits->radix)),
               bit_and(values, digits->low, b));
  }
  const LowBitSplit split = values.is_constant(b) ? split_low_bits(values, a) : LowBitSplit{a, 0, 0};
  const int64_t low = split.low & values[b].number;
  const uint64_t before = get_possible_bits(values, split.base);
  const uint64_t after = before & get_possible_bits(values, b);
  if (after == 0) return values.constant(bits, low);
  if (values.is_constant(b) && after == before) return add_constant(values, split.base, low);
  const Interval range{0, std::min<Wide>(after, values.get_bounds(split.base, false).high)};
  const bool is_informative = range.is_within(Interval::get_type_range(bits, true));
  const ValueId high = values.intern_atom(make_binary_definition(values, "and", 'b', split.base, b),
                                          is_informative ? std::optional(range) : std::nullopt,
                                          static_cast<unsigned>(std::countr_zero(after)));
  return add_constant(values, high, low);
}

ValueId bit_or(ValueTable& values, ValueId a, ValueId b) {
  return combine_bits(values, "or", a, b, std::bit_or{});
}

ValueId bit_xor(ValueTable& values, ValueId a, ValueId b) {
  return combine_bits(values, "xor", a, b, std::bit_xor{});
}

std::vector<ValueId> build_instruction(ValueTable& values, std::string text,
                                       std::vector<unsigned> result_bits, std::vector<ValueId> arguments) {
  Value definition{.text = std::move(text), .arguments = std::move(arguments)};
  if (result_bits.size() == 1) {
    definition.bits = result_bits[0];
    return {values.intern_atom(std::move(definition))};
  }
  definition.part_bits = result_bits;
  const ValueId whole = values.intern_atom(std::move(definition));
  std::vector<ValueId> parts;
  for (size_t i = 0; i < result_bits.size(); ++i) {
    parts.push_back(values.intern_atom(
        {.op = Op::part, .bits = result_bits[i], .arguments = {whole}, .number = static_cast<int64_t>(i)}));
  }
  return parts;
}

ValueId pack(ValueTable& values, ValueId low, ValueId high) {
  const Value& first = values[low];
  const Value& second = values[high];
  if (values.is_constant(low) && values.is_constant(high)) {
    return values.constant(64, values.get_bounds(high, false).low << 32 | values.get_bounds(low, false).low);
  }
  if (first.op == Op::part && second.op == Op::part && first.arguments == second.arguments &&
      first.number == 0 && second.number == 1 && values[first.arguments[0]].text == kUnpack) {
    return values[first.arguments[0]].arguments[0];
  }
  return values.intern_atom(
      {.op = Op::pack, .bits = 64, .text = "mov.b64 $0, {$1, $2}", .arguments = {low, high}});
}

std::vector<ValueId> unpack(ValueTable& values, ValueId whole) {
  const Value& value = values[whole];
  if (value.op == Op::pack) return value.arguments;
  if (values.is_constant(whole))
    return {values.constant(32, value.number), values.constant(32, value.number >> 32)};
  return build_instruction(values, std::string(kUnpack), {32, 32}, {whole});
}

ValueId extend_low(ValueTable& values, ValueId a, unsigned bits, bool is_signed) {
  if (bits >= 16) return resize(values, resize(values, a, bits, is_signed), 32, is_signed);
  const ValueId word = convert_to_word(values, a);
  const Interval byte = Interval::get_type_range(8, is_signed);
  if (values.get_bounds(word, true).is_within(byte)) return word;
  if (!is_signed) return bit_and(values, word, values.constant(32, byte.high));
  if (values.is_constant(word)) return values.constant(32, wrap_to_width(values[word].number, 8));
  return values.intern_atom({.bits = 32, .text = "cvt.s32.s8 $0, $1", .arguments = {word}}, byte);
}

std::vector<ValueId> pack_words(ValueTable& values, std::span<const ValueId> elements,
                                unsigned element_bytes) {
  std::vector<ValueId> words;
  for (const ValueId element : elements) {
    if (element_bytes < 8) {
      words.push_back(convert_to_word(values, element));
    } else {
      std::ranges::copy(unpack(values, element), std::back_inserter(words));
    }
  }
  for (unsigned filled = element_bytes; filled < 4 && words.size() > 1; filled *= 2) {
    for (size_t i = 0; i < words.size(); i += 2) {
      words[i / 2] = permute(values, words[i], words[i + 1], filled == 1 ? 0x3340 : 0x5410);
    }
    words.resize(words.size() / 2);
  }
  return words;
}

ValueId extract_element(ValueTable& values, std::span<const ValueId> words, unsigned offset, unsigned bytes) {
  const ValueId word = words[offset / 4];
  if (bytes == 8) return pack(values, word, words[offset / 4 + 1]);
  const Interval range = Interval::get_type_range(8 * bytes, false);
  if (bytes == 4 || (offset % 4 == 0 && values.get_bounds(word, true).is_within(range))) return word;
  const unsigned first = offset % 4;
  const unsigned selector = bytes == 1 ? 0x4440 | first : 0x4400 | (first + 1) << 4 | first;
  return permute(values, word, values.constant(32, 0), selector, range);
}

}  // namespace gridfit::compiler
