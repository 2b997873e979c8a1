// The passes over a coarsened Program, and their order.
#pragma once

#include "compiler/analysis/alias_analysis.hpp"
#include "compiler/coarsen/coarsener.hpp"

namespace gridfit::compiler {

struct PassContext {
  const StructuredKernel& kernel;
  const Preconditions& preconditions;
  LogicalThread first_thread;
  /// Built before the first pass. It stays valid while passes only move, merge and remove accesses.
  AliasAnalysis alias_analysis;
};

/// Replaces each shared access's offset by its address, and sets Program::shared_bytes. Every program needs
/// it, before any of kPasses.
void lay_out_shared_memory(Program& program, const MergeConfig& config);

/// Replaces a load by the value of the preceding store to the same address.
void forward_stores(Program& program, PassContext& context);
void forward_stores_in_region(Region& region, ValueTable& values, AliasAnalysis& alias_analysis);

/// Removes a store that a later one overwrites before anything can read it.
void eliminate_dead_stores(Program& program, PassContext& context);
void eliminate_dead_stores_in_region(Region& region, const ValueTable& values, AliasAnalysis& alias_analysis);

/// Moves accesses with loop-invariant addresses out of loops, which keeps `c[i] += ...` in a register.
void hoist_loop_accesses(Program& program, PassContext& context);

/// Makes global loads non-coherent (`.nc`) if nothing writes their buffer.
void mark_read_only_loads(Program& program, PassContext& context);

/// Merges adjacent loads, and adjacent stores, into vectors of up to 16 bytes.
void vectorize_accesses(Program& program, PassContext& context);

/// Turns a program of one logical thread into the probe that variant/probe_table.hpp describes.
void instrument_accesses(Program& program, PassContext& context);

/// Adds the probe's checks of shared memory: bounds, races and loads of bytes that were never stored.
void instrument_shared_memory(Program& program, PassContext& context);

struct Pass {
  std::string_view name;
  void (*run)(Program&, PassContext&);
  CompileMode mode = CompileMode::optimized;  ///< the mode that runs it by default
};

inline constexpr std::array kPasses{
    Pass{"forward_stores", forward_stores},
    // A forwarded load no longer keeps its store alive.
    Pass{"eliminate_dead_stores", eliminate_dead_stores},
    // It needs a loop to have at most one load and one store of an address.
    Pass{"hoist_loop_accesses", hoist_loop_accesses},
    Pass{"mark_read_only_loads", mark_read_only_loads},
    // Last, because read-only loads can move past stores, and the other passes match accesses of equal size.
    Pass{"vectorize_accesses", vectorize_accesses},
    Pass{"instrument_accesses", instrument_accesses, CompileMode::instrumented},
    // After it, so that every thread has cleared the shadow memory before any exits.
    Pass{"instrument_shared_memory", instrument_shared_memory, CompileMode::instrumented},
};

}  // namespace gridfit::compiler
