// Follows a sum through one iteration of an unrolled grid-stride loop, in which each copy of the body must
// add the same function of its index.
#pragma once

#include <set>

#include "compiler/analysis/index_numbering.hpp"

namespace gridfit::compiler {

class UnrolledSum {
 public:
  /// What one copy adds: each operation, with the numbers of its operands. An integer addition has no name.
  using Addends = std::multiset<std::pair<std::string, IndexNumbering::Signature>>;

  /// `expected` is empty if no copy has run yet.
  UnrolledSum(const ValueTable& values, const Phi& accumulator, Addends expected);

  /// Consumes the addends that are functions of the index in the scope of `numbering`.
  void finish_copy(IndexNumbering& numbering);
  /// Empty unless every copy added the same, and nothing else was added.
  std::optional<Addends> get_addends() const;

 private:
  struct PendingAddend {
    std::string operation;
    std::vector<Polynomial> operands;
  };

  bool split_sum(const ValueTable& values, ValueId id, ValueId accumulator, std::set<ValueId>& visited);

  Addends expected_;
  unsigned bits_;
  std::vector<PendingAddend> pending_;
  bool is_valid_ = false;
};

}  // namespace gridfit::compiler
