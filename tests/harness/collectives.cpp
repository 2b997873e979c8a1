#include "harness/collectives.hpp"

#include <algorithm>
#include <bit>

#include "support/error.hpp"
#include "support/text.hpp"

namespace gridfit::test {
namespace {

Words evaluate_shuffle(const compiler::Instruction& instruction, const Participants& participants,
                       unsigned own) {
  const Words& in = participants.at(own);
  const auto lane = static_cast<int>(own);
  const auto operand = static_cast<int>(in[1] & 31);
  const auto segment_mask = static_cast<int>(in[2] >> 8 & 31);
  const int bound = (lane & segment_mask) | (static_cast<int>(in[2] & 31) & ~segment_mask);
  int source = (lane & segment_mask) | (operand & ~segment_mask);
  if (instruction.has("up")) source = lane - operand;
  if (instruction.has("down")) source = lane + operand;
  if (instruction.has("bfly")) source = lane ^ operand;
  const bool is_valid = instruction.has("up") ? source >= bound : source <= bound;
  const auto found = participants.find(is_valid ? static_cast<unsigned>(source) : own);
  if (found == participants.end())
    fail("lane {} shuffles from lane {}, which does not take part", own, source);
  return {found->second[0], is_valid ? 1U : 0U};
}

Words evaluate_reduction(const compiler::Instruction& instruction, const Participants& participants) {
  const Semantics combine =
      get_semantics({instruction.opcode.substr(std::string_view("redux.sync.").size())});
  Words total = participants.begin()->second;
  bool carry = false;
  for (auto other = std::next(participants.begin()); other != participants.end(); ++other)
    combine({total[0], other->second[0]}, total, carry);
  return total;
}

}  // namespace

bool is_collective(const compiler::Instruction& instruction) {
  return is_one_of(instruction.name(), {"bar", "barrier", "shfl", "vote", "match", "redux"});
}

bool is_block_barrier(const compiler::Instruction& instruction) {
  return instruction.name().starts_with("bar") && !instruction.has("warp");
}

Words evaluate_collective(const compiler::Instruction& instruction, const Participants& participants,
                          unsigned own) {
  const std::string_view name = instruction.name();
  if (name == "shfl") return evaluate_shuffle(instruction, participants, own);
  if (name == "redux") return evaluate_reduction(instruction, participants);
  // A barrier's first input is its number.
  const size_t input = is_block_barrier(instruction) ? 1 : 0;
  const uint64_t expected = name == "match" ? participants.at(own)[0] : 1;
  uint64_t count = 0;
  uint64_t mask = 0;
  for (const auto& [index, in] : participants) {
    if (in.at(input) != expected) continue;
    ++count;
    mask |= uint64_t{1} << index % 32;
  }
  const uint64_t is_unanimous = count == participants.size() ? 1 : 0;
  if (name == "match") return {instruction.has("any") ? mask : mask * is_unanimous, is_unanimous};
  if (instruction.has("ballot")) return {mask};
  if (instruction.has("popc")) return {count};
  if (instruction.has("uni")) return {count == 0 ? 1 : is_unanimous};
  return {instruction.has("all") || instruction.has("and") ? is_unanimous : std::min<uint64_t>(count, 1)};
}

}  // namespace gridfit::test
