// Value numbering for a grid-stride loop. Two values get the same number if they are the same function of the
// loop's index. A value that also depends on the thread, the iteration or the thread count gets none.
#pragma once

#include <functional>
#include <span>

#include "compiler/analysis/symbolic_thread.hpp"

namespace gridfit::compiler {

class IndexNumbering {
 public:
  using Number = size_t;
  /// The numbers of a sequence of nodes and of their operands.
  using Signature = std::vector<Number>;

  /// What is valid only inside one copy of a loop's body, or only outside the loop.
  struct Scope {
    std::optional<Polynomial> advance;  ///< index - position; empty outside the loop
    std::map<ValueId, Number> numbers;
    size_t result_count = 0;
  };

  explicit IndexNumbering(const SymbolicThread& thread) : thread_(thread), values_(thread.program.values) {}

  std::optional<Number> get_number(ValueId id);
  std::optional<Number> get_number(const Polynomial& polynomial, unsigned bits);
  /// Also numbers the nodes' results, by their order in the scope.
  std::optional<Signature> get_signature(std::span<const Node> nodes);
  /// Gives a result that is computed before the loop a number of its own.
  void add_invariant(ValueId result);

  /// Replaces the position by `index - advance`, reusing the position's atom for the index. Empty if the
  /// degree would be too high.
  std::optional<Polynomial> substitute_index(const Polynomial& polynomial) const;

  Scope scope;
  /// If set, rewrites each polynomial inside the loop before it is numbered.
  std::function<Polynomial(const Polynomial&)> simplify;

 private:
  std::optional<Number> get_atom_number(ValueId id);
  bool append_number(ValueId id, Signature& signature);
  bool append_node(const Node& node, Signature& signature);
  void append_phi_if_numbered(const Phi& phi, Signature& signature);
  void add_result(ValueId result);
  Number intern(const std::string& key);

  const SymbolicThread& thread_;
  const ValueTable& values_;
  std::map<std::string, Number> keys_;
};

}  // namespace gridfit::compiler
