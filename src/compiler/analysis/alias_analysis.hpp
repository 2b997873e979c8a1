// Which memory accesses must keep their order.
#pragma once

#include "compiler/analysis/provenance.hpp"

namespace gridfit::compiler {

struct Access {
  const Terms* base = nullptr;  ///< the address without its constant; equal bases are the same pointer
  int64_t offset = 0;
  unsigned bytes = 0;
  Roots roots = 0;
  ThreadSet threads = 0;
  bool writes = false;
  bool is_read_only = false;  ///< nothing writes its memory during the kernel
  std::optional<unsigned> shared_array{};
  bool is_fence = false;  ///< it stands for a barrier or a `__syncwarp`, and has no other attribute

  bool is_thread_private() const { return roots == kPrivateRoot && !shared_array; }
  bool has_same_bytes(const Access& other) const {
    return base == other.base && offset == other.offset && bytes == other.bytes;
  }
};

/// Every access and fence of a node, nested ones included.
using Accesses = std::vector<Access>;

class AliasAnalysis {
 public:
  AliasAnalysis(const Program& program, const Preconditions& preconditions);

  Access describe_access(const Node& node);
  std::vector<Accesses> collect_accesses(const Region& region);

  /// Logical threads are assumed not to race, so between fences only accesses of one logical thread can
  /// conflict. `a` must not be a fence.
  bool may_conflict(const Access& a, const Access& b) const;
  bool may_conflict(const Access& a, const Accesses& others) const;
  /// Whether any logical thread may write what this load reads.
  bool may_be_written(const Access& load) const;
  /// Whether an aligned vector that overlaps the access always lies inside its allocation.
  bool may_overread(const Access& access) const { return (access.roots & ~padded_) == 0; }

 private:
  bool may_share_buffer(Roots writer, Roots other) const;

  const ValueTable& values_;
  Provenance provenance_;
  std::set<Terms> bases_;
  Roots exclusive_ = 0;  ///< each launch checks that these share their allocation with no other root
  Roots padded_ = 0;
  Roots written_ = 0;
};

}  // namespace gridfit::compiler
