// Decodes instructions into operations. Any instruction that it does not list makes a kernel `fixed`.
#pragma once

#include <string>
#include <vector>

#include "compiler/frontend/cfg.hpp"
#include "compiler/frontend/memory_attributes.hpp"

namespace gridfit::compiler {

/// The width of the register that represents the carry flag.
constexpr unsigned kCarryBits = 0;

/// The lane masks are those of %lanemask_eq, _lt, _le, _gt and _ge.
enum class Special { tid, ntid, ctaid, nctaid, laneid, lanes_eq, lanes_lt, lanes_le, lanes_gt, lanes_ge };

/// A symbol for the generic address of shared address 0.
constexpr const char* kSharedWindow = "gridfit_shared_window";

/// What a barrier computes from a predicate of each thread in the block.
enum class BarrierReduction { none, count, all, any };

struct Source {
  enum class Kind { reg, constant, special, symbol };
  Kind kind = Kind::reg;
  unsigned bits = 0;
  Register reg = kNoRegister;
  bool negated = false;
  int64_t number = 0;  ///< a constant, a symbol's offset, or a special register's axis
  Special special = Special::tid;
  std::string symbol{};
};

struct Operation {
  // clang-format off
  enum class Kind {
    // The pure kinds come first.
    move, add, subtract, multiply, multiply_high, multiply_add, multiply_high_add, negate, divide, remainder, minimum, maximum,
    shift_left, shift_right, bit_and, bit_or, bit_xor, bit_not, convert, less, equal, select, pack, unpack,
    opaque,  ///< any other pure instruction
    load, store, atomic, texture, trap,
    assertion,  ///< the call that reports a failed `assert`
    barrier,    ///< of the whole block
    warp,       ///< a shuffle, a vote, a match, a reduction or, with no outputs, `__syncwarp`
    unknown,  ///< an instruction that Cooperation::skipped replaced by unknown results
  };
  // clang-format on
  Kind kind = Kind::opaque;
  Type type{};                      ///< of the inputs, or of one element in memory
  std::vector<Register> outputs{};  ///< kNoRegister where a result is discarded
  std::vector<Source> inputs{};     ///< an address comes first
  /// The instruction with $0, $1, ... for its outputs, then its inputs. Empty for loads and stores.
  std::string text{};
  bool inverted = false;  ///< a comparison's result is negated
  bool is_float = false;
  bool uses_carry = false;
  bool broadcasts =
      false;  ///< a warp operation gives all members the same result; its last input is their mask
  BarrierReduction reduction = BarrierReduction::none;
  MemoryAttributes memory{};
  int64_t offset = 0;  ///< added to the address

  /// Its results depend only on its inputs, and it has no other effect.
  bool is_pure() const { return kind <= Kind::opaque; }
};

/// Throws Unsupported for instructions through which blocks could cooperate, or observe the hardware.
Operation decode(const Instruction& instruction, const Cfg& cfg, Register carry);

}  // namespace gridfit::compiler
