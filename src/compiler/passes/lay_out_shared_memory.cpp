#include <algorithm>
#include <numeric>

#include "compiler/ir/build_arithmetic.hpp"
#include "compiler/ir/build_bitwise.hpp"
#include "compiler/passes/passes.hpp"

namespace gridfit::compiler {
namespace {

constexpr unsigned kBankCount = 32;
constexpr unsigned kBankBytes = 4;

/// The copies of one array, in groups whose elements alternate.
class ArrayLayout {
 public:
  ArrayLayout(const SharedArray& array, const std::vector<Node*>& accesses, const MergeConfig& config)
      : offset_(array.offset), element_bytes_(accesses[0]->bytes) {
    for (const Node* access : accesses) copies_.insert(access->shared_copy);
    // An access must stay inside one element.
    const bool has_elements =
        std::ranges::all_of(accesses, [&](const Node* access) { return access->bytes == element_bytes_; });
    // Atomics are not vectorized, and would only reach fewer banks.
    const bool has_atomics = std::ranges::contains(accesses, Node::Kind::atomic, &Node::kind);
    if (config.interleaves && has_elements && !has_atomics)
      group_size_ = std::gcd(copies_.size(), std::max(kVectorBytes / element_bytes_, 1U));
    if (config.pads && has_elements) padding_bytes_ = std::max(element_bytes_, kBankBytes);
    const uint64_t copy_bytes = array.bytes + (padding_bytes_ != 0 ? array.bytes / kBankCount : 0);
    group_bytes_ = ceil_div(copy_bytes, kVectorBytes) * kVectorBytes * group_size_;
  }

  uint64_t get_byte_count() const { return copies_.size() / group_size_ * group_bytes_; }

  ValueId build_address(ValueTable& values, const Node& access) const {
    ValueId offset = access.get_address();
    if (padding_bytes_ != 0) {
      const ValueId shift = values.constant(32, std::countr_zero(kBankCount * padding_bytes_));
      const ValueId row = shift_right(values, offset, shift, false);
      offset = add(values, offset, multiply(values, row, values.constant(32, padding_bytes_)));
    }
    const auto copy = static_cast<uint64_t>(std::distance(copies_.begin(), copies_.find(access.shared_copy)));
    const uint64_t start = offset_ + copy / group_size_ * group_bytes_ + copy % group_size_ * element_bytes_;
    const ValueId scaled =
        multiply(values, assume_alignment(values, offset), values.constant(32, group_size_));
    return add_constant(values, add(values, build_shared_base(values), scaled), start);
  }

 private:
  /// An access is aligned to its size, which the vectorizer cannot see in an offset that is a loop's phi.
  ValueId assume_alignment(ValueTable& values, ValueId offset) const {
    if (group_size_ == 1 || values.get_trailing_zero_count(offset) >= get_element_zero_count()) return offset;
    return values.intern_atom({.op = Op::assumption,
                               .bits = 32,
                               .text = "mov.u32 $0, $1",
                               .arguments = {offset},
                               .number = element_bytes_},
                              {}, get_element_zero_count());
  }

  unsigned get_element_zero_count() const { return static_cast<unsigned>(std::countr_zero(element_bytes_)); }

  uint64_t offset_;
  unsigned element_bytes_;
  std::set<size_t> copies_;
  uint64_t group_size_ = 1;
  unsigned padding_bytes_ = 0;
  uint64_t group_bytes_ = 0;
};

}  // namespace

void lay_out_shared_memory(Program& program, const MergeConfig& config) {
  std::map<unsigned, std::vector<Node*>> accesses_by_array;
  for_each_node(program.nodes, [&](Node& node) {
    if (node.is_shared_access()) accesses_by_array[node.memory.shared_array].push_back(&node);
  });
  for (const auto& [index, accesses] : accesses_by_array) {
    SharedArray& array = program.shared_arrays.at(index);
    array.offset = program.shared_bytes;
    const ArrayLayout layout(array, accesses, config);
    for (Node* access : accesses) access->inputs[0] = layout.build_address(program.values, *access);
    program.shared_bytes += layout.get_byte_count();
  }
}

}  // namespace gridfit::compiler
