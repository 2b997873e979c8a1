#include "toolkit/machine_code.hpp"

#include <algorithm>

#include "toolkit/cubin.hpp"
#include "toolkit/elf.hpp"

namespace gridfit::toolkit {
namespace {

/// The names are nvdisasm's. Those with U run on the uniform datapath of sm_120.
enum Opcode : uint16_t {
  kFmul = 0x20,
  kFadd = 0x21,
  kFfma = 0x23,
  kDmul = 0x28,
  kDadd = 0x29,
  kDfma = 0x2b,
  kUfadd = 0x54,
  kUffma = 0x55,
  kUfmul = 0x56
};

// Fields of the low word.
constexpr uint64_t kOpcodeField = 0x1FF;
constexpr uint64_t kFormField = 0xE00;
constexpr uint64_t kRegisterForm = 0x200;
constexpr uint64_t kImmediateForm = 0x800;
constexpr uint64_t kAbsoluteSecond = uint64_t{1} << 62;
constexpr uint64_t kNegateSecond = uint64_t{1} << 63;

// Fields of the high word.
constexpr uint64_t kNegateFirst = 0x100;
constexpr uint64_t kAbsoluteFirst = 0x200;
constexpr uint64_t kScaleField = 0x700000;
constexpr uint64_t kNoScale = 0x400000;

/// Whether both factors are one register.
bool is_square(const MachineInstruction& product) {
  return (product.low & kFormField) == kRegisterForm &&
         (product.low >> 24 & 0xFF) == (product.low >> 32 & 0xFF);
}

bool is_probe_of(const MachineInstruction& instruction, const MachineInstruction& probe) {
  if (!instruction.is_scaled_product()) return instruction == probe;
  const bool has_immediate = (instruction.low & kFormField) == kImmediateForm;
  const uint64_t low_changes = instruction.low ^ probe.low;
  const uint64_t high_changes = instruction.high ^ probe.high;
  // |x| absorbs a negation, which ptxas may have moved to either factor.
  if ((low_changes & ~(has_immediate ? kNegateSecond : kNegateSecond | kAbsoluteSecond)) != 0 ||
      (high_changes & ~(kScaleField | kAbsoluteFirst | kNegateFirst)) != 0)
    return false;
  // If the first factor had |x| before, it is the probe's only if the second cannot be.
  const bool identifies_factor =
      (high_changes & kAbsoluteFirst) != 0 || (!has_immediate && (probe.low & kAbsoluteSecond) == 0);
  return probe.is_scaled_product() && (high_changes & kScaleField) != 0 &&
         (is_square(probe) || (probe.has_absolute_first_factor() && identifies_factor));
}

}  // namespace

MachineInstruction::Operation MachineInstruction::get_operation() const {
  switch (low & kOpcodeField) {
    case kFmul:
    case kDmul:
    case kUfmul: return Operation::multiply;
    case kFadd:
    case kDadd:
    case kUfadd: return Operation::add;
    case kFfma:
    case kDfma:
    case kUffma: return Operation::fused_multiply_add;
    default: return Operation::other;
  }
}

bool MachineInstruction::is_scaled_product() const {
  const uint64_t opcode = low & kOpcodeField;
  return (opcode == kFmul || opcode == kUfmul) && (high & kScaleField) != kNoScale;
}

bool MachineInstruction::has_absolute_first_factor() const { return (high & kAbsoluteFirst) != 0; }

bool has_known_encoding(std::string_view cubin) {
  if (!is_cubin(cubin)) return false;
  const unsigned architecture = read_cubin_architecture(cubin);
  return architecture >= 75 && architecture <= 121;
}

std::vector<MachineInstruction> decode_instructions(std::string_view code) {
  std::vector<MachineInstruction> instructions;
  for (size_t offset = 0; offset < code.size(); offset += sizeof(MachineInstruction))
    instructions.push_back({read_at<uint64_t>(code, offset), read_at<uint64_t>(code, offset + 8)});
  return instructions;
}

bool differs_only_in_scales(std::string_view code, std::string_view probe) {
  return std::ranges::equal(decode_instructions(code), decode_instructions(probe), is_probe_of);
}

std::string_view get_literal_pool(std::string_view cubin, std::string_view function) {
  const Elf elf(cubin);
  return elf.get_contents(elf.get_section(format_text(".nv.constant2.{}", function)));
}

}  // namespace gridfit::toolkit
