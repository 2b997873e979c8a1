#include "compiler/pipeline.hpp"

#include <algorithm>
#include <ranges>

#include "compiler/coarsen/block_mapper.hpp"
#include "compiler/coarsen/scalar_fallback.hpp"
#include "compiler/coarsen/thread_mapper.hpp"
#include "compiler/codegen/emit.hpp"
#include "compiler/codegen/kernel_header.hpp"
#include "compiler/ir/verifier.hpp"
#include "compiler/passes/instrument_accesses.hpp"
#include "compiler/passes/passes.hpp"

namespace gridfit::compiler {
namespace {

std::vector<Pass> select_passes(CompileMode mode, const PipelineOptions& options) {
  std::vector<Pass> passes;
  if (!options.passes) {
    std::ranges::copy_if(kPasses, std::back_inserter(passes),
                         [&](const Pass& pass) { return pass.mode == mode; });
    return passes;
  }
  for (const std::string& name : *options.passes) {
    const auto* pass = std::ranges::find(kPasses, name, &Pass::name);
    if (pass == kPasses.end())
      fail("unknown pass '{}'; the passes are {}", name,
           join(kPasses | std::views::transform(&Pass::name), ", "));
    passes.push_back(*pass);
  }
  return passes;
}

void finish_stage(std::string_view stage, const Program& program, const PipelineOptions& options) {
  if (options.after_stage) options.after_stage(stage, program);
  if (options.verify) verify_program(program, stage);
}

/// Returns the program and its first logical thread. All logical threads start with one copy of their memory,
/// and each attempt separates those that it finds to store different values.
std::pair<Program, LogicalThread> coarsen_kernel(const StructuredKernel& kernel,
                                                 const Preconditions& preconditions, const Mapper& mapper,
                                                 CoarsenOptions options) {
  for (options.partition.separates_shared_variables = true;;) {
    Program program;
    const std::vector<LogicalThread> threads = mapper.build_prologue(program);
    const std::optional<MemoryPartition> next =
        ThreadCoarsener::run(kernel, preconditions, options, threads, program);
    if (!next) return {std::move(program), threads[0]};
    options.partition = *next;
  }
}

std::unique_ptr<Mapper> create_mapper(const StructuredKernel& kernel, const Preconditions& preconditions,
                                      const VariantConfig& config, bool reverses_order) {
  if (get_volume(config.mapping.coarsening_factors) > kMaxCoarseningFactor)
    fail<Unsupported>("cannot run over {} logical threads in one", kMaxCoarseningFactor);
  if (kernel.is_cooperative) return std::make_unique<BlockMapper>(preconditions, config, reverses_order);
  return std::make_unique<ThreadMapper>(preconditions, config.mapping, reverses_order);
}

/// Throws Unsupported if the program may not replace the original.
void check_replacement(const StructuredKernel& kernel, const Program& program, bool is_repeated) {
  for_each_node(program.nodes, [](const Node& node) {
    if (node.kind == Node::Kind::assertion)
      fail<Unsupported>("has an assertion that its arguments do not decide (build with -DNDEBUG)");
  });
  if (kernel.is_cooperative) check_convergence(program, is_repeated);
}

}  // namespace

CompiledVariant compile_variant(const StructuredKernel& kernel, const Preconditions& preconditions,
                                const VariantConfig& config, CompileMode mode, Deadline deadline,
                                const PipelineOptions& options) {
  // The grid that logical threads see may differ from the launch's.
  Preconditions logical = preconditions;
  if (config.stride_blocks != 0) logical.min_grid[0] = logical.max_grid[0] = config.stride_blocks;
  const std::unique_ptr<Mapper> mapper =
      create_mapper(kernel, logical, config, mode == CompileMode::reverse_order);
  const bool is_optimized = mode == CompileMode::optimized;

  auto [program, first_thread] =
      coarsen_kernel(kernel, logical, *mapper,
                     {!config.masked, config.unroll, deadline, is_optimized && kernel.is_cooperative});
  if (is_optimized) check_replacement(kernel, program, false);
  lay_out_shared_memory(program, config.merge.value_or(MergeConfig{}));
  finish_stage(kCoarsenStage, program, options);
  PassContext context{kernel, logical, first_thread, AliasAnalysis(program, logical)};
  for (const Pass& pass : select_passes(mode, options)) {
    pass.run(program, context);
    finish_stage(pass.name, program, options);
  }

  std::string body = emit(program, "v");
  if (mode == CompileMode::instrumented) {
    const size_t root_count = logical.buffers.size() + kernel.variables.size();
    body = emit_probe_prologue(root_count) + body + emit_probe_epilogue(root_count);
  }
  if (program.has_scalar_fallback) {
    Program fallback = build_scalar_fallback(kernel, logical, *mapper, deadline);
    check_replacement(kernel, fallback, true);
    lay_out_shared_memory(fallback, {});
    program.shared_bytes = std::max(program.shared_bytes, fallback.shared_bytes);
    finish_stage(kScalarFallbackStage, fallback, options);
    body += format_text("  ret;\n{}:\n{}", kScalarFallbackLabel, emit(fallback, "w"));
  }
  return {emit_kernel_header(kernel, config, preconditions.block) + body + "  ret;\n}\n",
          program.shared_bytes};
}

}  // namespace gridfit::compiler
