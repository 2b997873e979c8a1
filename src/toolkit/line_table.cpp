#include "toolkit/line_table.hpp"

#include <optional>

#include "toolkit/elf.hpp"

namespace gridfit::toolkit {
namespace {

/// Runs the line number program of one DWARF 2 unit.
class LineProgram {
 public:
  LineProgram(std::string_view unit, std::vector<LineRange>& ranges)
      : unit_(unit),
        offset_(kHeaderOffset + read_at<uint32_t>(unit, 2)),
        address_step_(read_at<uint8_t>(unit, kHeaderOffset)),
        line_base_(read_at<int8_t>(unit, kHeaderOffset + 2)),
        line_range_(read_at<uint8_t>(unit, kHeaderOffset + 3)),
        opcode_base_(read_at<uint8_t>(unit, kHeaderOffset + 4)),
        ranges_(ranges) {}

  void run() {
    while (line_range_ != 0 && offset_ < unit_.size()) {
      const unsigned opcode = read_byte();
      if (opcode < opcode_base_) {
        run_standard_opcode(opcode);
        continue;
      }
      advance_by_special_opcode(opcode);
      line_ += line_base_ + (opcode - opcode_base_) % line_range_;
      add_row();
    }
  }

 private:
  enum : uint8_t { kExtended, kCopy, kAdvancePc, kAdvanceLine, kConstAddPc = 8, kFixedAdvancePc };
  static constexpr uint8_t kEndSequence = 1;
  static constexpr size_t kHeaderOffset = 6;

  uint8_t read_byte() { return read_at<uint8_t>(unit_, offset_++); }

  int64_t read_leb128(bool is_signed = false) {
    uint64_t value = 0;
    for (unsigned shift = 0; shift < 56; shift += 7) {
      const uint8_t byte = read_byte();
      value |= uint64_t{byte & 0x7FU} << shift;
      if ((byte & 0x80) != 0) continue;
      return static_cast<int64_t>(is_signed && (byte & 0x40) != 0 ? value | ~uint64_t{0} << (shift + 7)
                                                                  : value);
    }
    fail("a number in a cubin's line table has over 56 bits, at offset {}", offset_);
  }

  void advance_by_special_opcode(unsigned opcode) {
    address_ += (opcode - opcode_base_) / line_range_ * address_step_;
  }

  void add_row() {
    if (open_range_) ranges_.push_back({open_range_->begin, address_, open_range_->line});
    open_range_ = {address_, address_, line_};
  }

  void run_standard_opcode(unsigned opcode) {
    switch (opcode) {
      case kExtended: run_extended_opcode(); break;
      case kCopy: add_row(); break;
      case kAdvancePc: address_ += read_leb128() * address_step_; break;
      case kAdvanceLine: line_ += read_leb128(true); break;
      case kConstAddPc: advance_by_special_opcode(255); break;
      case kFixedAdvancePc:
        address_ += read_at<uint16_t>(unit_, offset_);
        offset_ += 2;
        break;
      default:
        for (auto count = read_at<uint8_t>(unit_, kHeaderOffset + 4 + opcode); count > 0; --count)
          read_leb128();
    }
  }

  /// Each sequence is relocated to the start of a function's code, so its address is ignored.
  void run_extended_opcode() {
    const int64_t length = read_leb128();
    if (read_at<uint8_t>(unit_, offset_) == kEndSequence) {
      add_row();
      open_range_.reset();
      address_ = 0;
      line_ = 1;
    }
    offset_ += length;
  }

  std::string_view unit_;
  size_t offset_;
  uint64_t address_step_;
  int64_t line_base_;
  unsigned line_range_;
  unsigned opcode_base_;
  std::vector<LineRange>& ranges_;
  std::optional<LineRange> open_range_;
  uint64_t address_ = 0;
  int64_t line_ = 1;
};

}  // namespace

std::vector<LineRange> read_ptx_line_table(std::string_view cubin) {
  const Elf elf(cubin);
  std::vector<LineRange> ranges;
  for (std::string_view rest = elf.get_contents(elf.get_section(".nv_debug_line_sass")); !rest.empty();) {
    const std::string_view unit = get_slice(rest, 4, read_at<uint32_t>(rest, 0));
    LineProgram(unit, ranges).run();
    rest.remove_prefix(4 + unit.size());
  }
  return ranges;
}

}  // namespace gridfit::toolkit
