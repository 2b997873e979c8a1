// Classifies a kernel's buffers and arguments by what depends on them, so that test data can be generated.
// Every result is a hint: the probe checks a launch on generated data before uninstrumented code runs it.
#pragma once

#include "compiler/analysis/provenance.hpp"
#include "compiler/frontend/structured_kernel.hpp"
#include "variant/probe_table.hpp"

namespace gridfit::compiler {

/// Numbers a program's roots as probe_table does.
class RootTable {
 public:
  RootTable(const Program& program, const std::vector<BufferRule>& buffers);

  /// Empty if the access has no single root that is a buffer or a variable.
  std::optional<size_t> find_root_index(const Node& access);
  /// Whether it can reach only local memory, parameters and the compiler's tables.
  bool is_private(const Node& access) {
    return (provenance_.get_access_roots(access) & ~private_roots_) == 0;
  }
  bool may_reach_buffer(const Node& access) {
    return (provenance_.get_access_roots(access) & buffer_roots_) != 0;
  }

 private:
  Provenance provenance_;
  std::map<Roots, size_t> indices_;
  Roots private_roots_ = kPrivateRoot;
  Roots buffer_roots_ = 0;
};

class UsageAnalysis {
 public:
  UsageAnalysis(const Program& program, RootTable& roots);

  /// The Usage bits of a load, a store or an atomic.
  uint64_t get_usage(const Node& access) const;
  bool affects_control(ValueId id) const { return control_values_.contains(id); }

 private:
  std::set<ValueId> index_values_, flag_values_, control_values_, pointer_values_, float_values_;
};

/// Uses the block and the buffers of `preconditions`.
ProbeSummary summarize_for_probe(const StructuredKernel& kernel, const Preconditions& preconditions);

}  // namespace gridfit::compiler
