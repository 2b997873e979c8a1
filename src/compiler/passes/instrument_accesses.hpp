// The code around the result of the pass `instrument_accesses`.
#pragma once

#include <string>

namespace gridfit::compiler {

/// The PTX that precedes and follows an instrumented program: it declares the registers in which a thread
/// accumulates its results, and adds those to the table.
std::string emit_probe_prologue(size_t root_count);
std::string emit_probe_epilogue(size_t root_count);

}  // namespace gridfit::compiler
