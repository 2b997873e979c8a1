#include "compiler/analysis/symbolic_thread.hpp"

#include "compiler/coarsen/coarsener.hpp"
#include "compiler/ir/build_arithmetic.hpp"
#include "compiler/ir/build_division.hpp"

namespace gridfit::compiler {

SymbolicThread trace_symbolic_thread(const StructuredKernel& kernel, const std::vector<ScalarRule>& scalars,
                                     bool assumes_no_index_wrap, const std::optional<Extent>& block) {
  SymbolicThread thread;
  ValueTable& values = thread.program.values;
  values.assumes_no_index_wrap = assumes_no_index_wrap;
  LogicalThread logical_thread{.exists = values.boolean(true)};
  for (unsigned axis = 0; axis < kAxisCount; ++axis) {
    const auto input = [&](std::string_view name, Wide low, Wide high) {
      return values.intern_atom({.op = Op::input, .bits = 32, .text = format_text("{}.{}", name, axis)},
                                Interval{low, high});
    };
    const ValueId position = thread.position[axis] = input("position", 0, kMaxAxisThreads - 1);
    const ValueId ntid = thread.ntid[axis] =
        block ? values.constant(32, (*block)[axis]) : input("ntid", 1, kMaxBlock[axis]);
    const ValueId ctaid = thread.ctaid[axis] =
        block ? divide(values, position, ntid, false) : input("ctaid", 0, kMaxGrid[axis] - 1);
    const ValueId nctaid = thread.nctaid[axis] = input("nctaid", 1, kMaxGrid[axis]);
    const ValueId block_start = multiply(values, ctaid, ntid);
    const ValueId tid = subtract(values, position, block_start);
    values.narrow_range(block_start, {0, kMaxAxisThreads - 1});
    values.narrow_range(tid, {0, kMaxBlock[axis] - 1});
    values.narrow_range(multiply(values, nctaid, ntid), {1, kMaxAxisThreads});
    logical_thread.get_special_register(Special::tid, axis) = tid;
    logical_thread.get_special_register(Special::ctaid, axis) = ctaid;
    logical_thread.get_special_register(Special::ntid, axis) = ntid;
    logical_thread.get_special_register(Special::nctaid, axis) = nctaid;
  }
  for (const Variable& local : kernel.locals) thread.local_bytes.push_back(local.get_byte_count());
  Preconditions preconditions;
  preconditions.scalars = scalars;
  ThreadCoarsener::run(kernel, preconditions, {}, {logical_thread}, thread.program);
  return thread;
}

}  // namespace gridfit::compiler
