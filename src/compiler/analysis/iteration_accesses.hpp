// Decides whether the iterations of a grid-stride loop are independent, from their memory accesses.
#pragma once

#include "compiler/analysis/index_numbering.hpp"
#include "compiler/analysis/provenance.hpp"

namespace gridfit::compiler {

class IterationAccesses {
 public:
  using InvarianceTest = std::function<bool(const Polynomial&)>;

  explicit IterationAccesses(const SymbolicThread& thread)
      : thread_(thread), provenance_(thread.program, [](const ArgumentField&) { return true; }) {}

  void add_outside_loop(const Node& access);
  /// Adds the accesses of one copy of the loop's body, which must be the scope of `numbering`.
  void add_body(std::span<const Node> nodes, const IndexNumbering& numbering,
                const InvarianceTest& is_invariant, bool ignores_local_memory = false);

  /// Iterations may share a buffer only through one kind of atomic, or if each accesses only its own element.
  bool are_independent() const;

 private:
  struct MemoryAccess {
    const Node* node;
    Roots roots;
    std::optional<Polynomial> address;  ///< empty unless it is an invariant plus a multiple of the index
  };

  bool has_argument_reduction(const Region& region) const;
  bool overwrites_local_memory(const Region& region) const;
  bool are_in_one_element(const MemoryAccess& store, const MemoryAccess& other) const;

  const SymbolicThread& thread_;
  Provenance provenance_;
  std::vector<MemoryAccess> accesses_;
};

}  // namespace gridfit::compiler
