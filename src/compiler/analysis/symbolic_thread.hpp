#pragma once

#include "compiler/frontend/structured_kernel.hpp"
#include "compiler/ir/program.hpp"

namespace gridfit::compiler {

/// What one thread does in a launch of any shape, for analyses. The thread's `tid` is written as `position -
/// ctaid * ntid`, so code that depends only on the position has no term in `ctaid` or `ntid`.
struct SymbolicThread {
  Program program;
  std::array<ValueId, kAxisCount> position{}, ctaid{}, ntid{}, nctaid{};
  std::vector<uint64_t> local_bytes;  ///< the size of each of the kernel's local variables

  /// The number of threads along x.
  Polynomial get_total() const {
    return *multiply_polynomials(Polynomial::atom(ntid[0]), Polynomial::atom(nctaid[0]));
  }
};

/// If `block` is given, `ntid` is constant and `ctaid` is a quotient of the position.
SymbolicThread trace_symbolic_thread(const StructuredKernel& kernel, const std::vector<ScalarRule>& scalars,
                                     bool assumes_no_index_wrap, const std::optional<Extent>& block = {});

}  // namespace gridfit::compiler
