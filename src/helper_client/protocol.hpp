// The types that the runtime and the helper process exchange. Both are of one
// build, so nothing here is stored.
#pragma once

#include "support/json.hpp"
#include "variant/kernel_summary.hpp"
#include "variant/probe_table.hpp"
#include "variant/variant_config.hpp"

namespace gridfit {

GRIDFIT_JSON_FIELDS(ArgumentField, parameter, offset, bytes)
GRIDFIT_JSON_FIELDS(ArgumentPolynomial::Term, coefficient, factors)
GRIDFIT_JSON_FIELDS(ArgumentPolynomial, constant, terms)
GRIDFIT_JSON_FIELDS(ScalarRule, field, min, max, multiple_of)
GRIDFIT_JSON_FIELDS(BufferRule, field, alignment, written)
GRIDFIT_JSON_FIELDS(Preconditions, block, min_grid, max_grid, shared_bytes, scalars, buffers, distinct,
                    padded)
GRIDFIT_JSON_FIELDS(ThreadMapping, coarsening_factors, contiguous_thread_count, order, delinearization)
GRIDFIT_JSON_FIELDS(MergeConfig, thread_factors, interleaves, pads)
GRIDFIT_JSON_FIELDS(VariantConfig, mapping, masked, unroll, max_registers, stride_blocks, merge)
GRIDFIT_JSON_FIELDS(MemoryEffects, read, written, sum_bits)
GRIDFIT_JSON_FIELDS(VariableSummary, name, is_managed, effects)
GRIDFIT_JSON_FIELDS(KernelSummary, freedom, reason, parameter_count, reads_thread, reads_block, pointers,
                    variables, unknown_pointer_effects, index_scalars, has_plain_stores, has_float_sums,
                    has_loop, contiguous_bytes)
GRIDFIT_JSON_FIELDS(AccessPattern, bytes, steps, is_store, is_in_loop, is_gather, count)
GRIDFIT_JSON_FIELDS(NarrowIndex, is_signed, factors, is_flat, strides)
GRIDFIT_JSON_FIELDS(AxisUsage, reads_thread, reads_block, has_global_index, checks_bounds, required_threads)
GRIDFIT_JSON_FIELDS(SharedUsage, block, dynamic_bytes, is_complete, is_out_of_bounds, reads_unwritten)
GRIDFIT_JSON_FIELDS(AccessProfile, accesses, indices, has_thread_loop, ends_in_atomic, local_bytes, is_debug,
                    source_line, is_analyzed, axes, shared_usage, shared_accesses, uses_dynamic_shared,
                    has_runtime_stride, promotes_to_double, branches_on_tag)
GRIDFIT_JSON_FIELDS(GridStrideLimits, max_iterations, max_threads)
GRIDFIT_JSON_FIELDS(RootSummary, usage, anchor_candidates)
GRIDFIT_JSON_FIELDS(ProbeSummary, roots, has_unresolved_access, has_ambiguous_root, has_texture,
                    has_double_arithmetic, data_fields, control_fields, related_fields)

}  // namespace gridfit
