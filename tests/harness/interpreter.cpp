#include "harness/interpreter.hpp"

#include "compiler/ptx/lexer.hpp"
#include "harness/block_scheduler.hpp"

namespace gridfit::test {

uint64_t Interpreter::allocate(std::string bytes) {
  const uint64_t address = next_address_ += uint64_t{1} << 36;
  map(address, owned_[address] = std::move(bytes));
  return address;
}

void Interpreter::release(uint64_t address) {
  memory_.erase(address);
  owned_.erase(address);
}

uint64_t Interpreter::variable(const compiler::Variable& variable) {
  if (variables_.contains(variable.name)) return variables_[variable.name];
  std::string bytes;
  const std::string_view initial =
      std::string_view(variable.suffix).substr(std::min(variable.suffix.find('='), variable.suffix.size()));
  for (compiler::Lexer lexer(initial); lexer.peek().kind != compiler::Token::Kind::end;) {
    const std::optional<int64_t> value =
        compiler::parse_literal_bits(lexer.next().text, {.bits = variable.type.bits});
    if (value) bytes.append(reinterpret_cast<const char*>(&*value), variable.type.bits / 8);
  }
  bytes.resize(variable.get_byte_count());
  return variables_[variable.name] = allocate(std::move(bytes));
}

char* Interpreter::access(uint64_t address, unsigned bytes) {
  const auto allocation = memory_.lower_bound(address);
  if (allocation == memory_.end() || address - allocation->first + bytes > allocation->second.size())
    fail("{} bytes at {:#x} are out of bounds", bytes, address);
  if (address % bytes != 0) fail("{} bytes at {:#x} are misaligned", bytes, address);
  return &allocation->second[address - allocation->first];
}

void Interpreter::launch(const compiler::Module& module, const std::string& kernel, const Shape& shape,
                         void* const* arguments, uint64_t shared_bytes) {
  LoadedKernel loaded(*this, module, *module.find_function(kernel), arguments, shared_bytes);
  std::vector<ThreadState> threads =
      loaded.create_threads(loaded.is_cooperative() ? get_volume(shape.block) : 1);
  if (loaded.is_cooperative()) {
    for (uint64_t block = 0; block < get_volume(shape.grid); ++block) {
      loaded.scramble_shared_memory(block);
      for (size_t rank = 0; rank < threads.size(); ++rank)
        loaded.start_thread(threads[rank], shape, split_rank(block, shape.grid),
                            split_rank(rank, shape.block));
      run_block(loaded, threads, block);
    }
    return;
  }
  const Extent extent = shape.get_thread_extent();
  for (uint64_t index = 0; index < get_volume(extent); ++index) {
    Extent block = split_rank(index, extent);
    Extent thread{};
    for (unsigned axis = 0; axis < kAxisCount; ++axis) {
      thread[axis] = block[axis] % shape.block[axis];
      block[axis] /= shape.block[axis];
    }
    loaded.start_thread(threads[0], shape, block, thread);
    loaded.resume(threads[0]);
  }
}

}  // namespace gridfit::test
