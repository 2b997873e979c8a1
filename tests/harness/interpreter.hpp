// Runs PTX on the CPU, one thread after another up to each barrier, so that a wrong rewrite shows with no
// GPU.
//
// Integers, comparisons and memory are real. Any other instruction returns a hash of its opcode and operands,
// which is as sensitive to a change as the real thing.
#pragma once

#include <map>
#include <span>
#include <string>
#include <vector>

#include "compiler/ptx/ast.hpp"
#include "hardware/launch_shape.hpp"

namespace gridfit::test {

class Interpreter {
 public:
  /// Returns its address. Accesses outside an allocation, or misaligned, throw.
  uint64_t allocate(std::string bytes);
  std::string& at(uint64_t allocation) { return owned_.at(allocation); }
  /// Makes memory that the caller owns accessible at `address`.
  void map(uint64_t address, std::span<char> bytes) { memory_[address] = bytes; }
  void release(uint64_t address);
  /// A module's variable, which is created with its initial value on first use.
  uint64_t variable(const compiler::Variable& variable);

  void launch(const compiler::Module& module, const std::string& kernel, const Shape& shape,
              void* const* arguments, uint64_t shared_bytes = 0);

  char* access(uint64_t address, unsigned bytes);

  /// Instructions executed so far, which %globaltimer reads.
  uint64_t step_count = 0;

 private:
  std::map<uint64_t, std::span<char>, std::greater<>> memory_;
  std::map<uint64_t, std::string> owned_;
  uint64_t next_address_ = 0;
  std::map<std::string, uint64_t> variables_;
};

}  // namespace gridfit::test
