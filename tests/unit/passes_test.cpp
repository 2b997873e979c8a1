// Each pass alone, on a kernel in data/passes: where it must apply, and where it must not.
#include "compiler/passes/passes.hpp"

#include <gtest/gtest.h>

#include "compiler/pipeline.hpp"
#include "harness/compile.hpp"
#include "harness/interpreter.hpp"
#include "variant/argument_buffer.hpp"

namespace gridfit::test {
namespace {

/// The kernels take `unsigned* out` and `unsigned* in`, and run 32 threads.
class Passes : public testing::Test {
 protected:
  static constexpr Shape kShape{{1, 1, 1}, {32, 1, 1}};

  static compiler::Module read_module(const std::string& name) {
    return compiler::parse_module(
        read_file(format_text("{}/tests/data/passes/{}.ptx", GRIDFIT_SOURCE, name)));
  }

  /// Lists the memory accesses and loops: "load.global 4; loop { store.global 4; } ".
  static std::string outline_region(const compiler::Region& region) {
    std::string text;
    for (const compiler::Node& node : region) {
      if (node.is_memory_access())
        text += format_text("{}{} {}; ", to_string(node.kind), format_modifiers(node.memory), node.bytes);
      const std::string nested = outline_region(node.body) + outline_region(node.otherwise);
      text += node.kind == compiler::Node::Kind::loop ? format_text("loop {{ {}}} ", nested) : nested;
    }
    return text;
  }

  /// Returns the contents of both buffers. Unless they are distinct, they are the same buffer.
  std::string run_module(const compiler::Module& module, const std::string& name, const Shape& shape) const {
    Interpreter machine;
    std::string bytes(128, '\0');
    for (size_t i = 0; i < bytes.size(); ++i) bytes[i] = static_cast<char>(7 * i + 1);
    uint64_t out = machine.allocate(bytes);
    uint64_t in = preconditions_.distinct ? machine.allocate({bytes.rbegin(), bytes.rend()}) : out;
    const std::array<void*, 2> pointers{&out, &in};
    VariantArguments arguments;
    machine.launch(module, name, shape, arguments.assemble(pointers, kShape.grid, {}));
    return machine.at(out) + machine.at(in);
  }

  /// Runs one pass on its own kernel, checks the variant's output, and returns the outline of the IR.
  std::string run_pass(const std::string& pass) {
    const compiler::Module module = read_module(pass);
    std::string outline;
    const auto record_outline = [&](std::string_view stage, const compiler::Program& program) {
      if (stage == pass) outline = outline_region(program.nodes);
    };
    const std::string variant =
        compiler::compile_variant(compiler::lower_kernel(module, "k"), preconditions_, config_,
                                  CompileMode::optimized, kNoDeadline, {{{pass}}, true, record_outline})
            .ptx;
    const Shape shape{kUnitExtent, config_.mapping.get_physical_threads(kShape.get_thread_extent())};
    EXPECT_EQ(run_module(compiler::parse_module(variant), variant_abi::kEntryName, shape),
              run_module(module, "k", kShape));
    return std::string(outline, 0, outline.size() - 1);
  }

  Preconditions preconditions_{
      .block = kShape.block, .buffers = {{{0, 0, 8}, 16, true}, {{1, 0, 8}, 16}}, .distinct = true};
  VariantConfig config_;
};

TEST_F(Passes, ForwardStoresRemovesALoadUnlessAnotherStoreMayAlias) {
  preconditions_.buffers[1].written = true;
  EXPECT_EQ(run_pass("forward_stores"), "store.global 4; store.global 4; store.global 4;");
  preconditions_.distinct = false;
  EXPECT_EQ(run_pass("forward_stores"), "store.global 4; store.global 4; load.global 4; store.global 4;");
}

TEST_F(Passes, EliminateDeadStoresRemovesAStoreUnlessALoadMayAlias) {
  EXPECT_EQ(run_pass("eliminate_dead_stores"), "load.global 4; store.global 4;");
  preconditions_.distinct = false;
  EXPECT_EQ(run_pass("eliminate_dead_stores"), "store.global 4; load.global 4; store.global 4;");
}

TEST_F(Passes, HoistLoopAccessesPromotesAnAccumulatorUnlessALoadMayAlias) {
  EXPECT_EQ(run_pass("hoist_loop_accesses"), "load.global 4; loop { load.global 4; } store.global 4;");
  preconditions_.distinct = false;
  EXPECT_EQ(run_pass("hoist_loop_accesses"), "loop { load.global 4; load.global 4; store.global 4; }");
}

TEST_F(Passes, MarkReadOnlyLoadsMarksPlainLoadsFromUnwrittenBuffers) {
  EXPECT_EQ(run_pass("mark_read_only_loads"),
            "load.global.nc 4; load.global 4; load.global.cs 4; store.global 4;");
  preconditions_.distinct = false;
  EXPECT_EQ(run_pass("mark_read_only_loads"),
            "load.global 4; load.global 4; load.global.cs 4; store.global 4;");
}

TEST_F(Passes, VectorizeAccessesMergesUpToTheKnownAlignment) {
  config_.mapping = {{4, 1, 1}, 4};
  EXPECT_EQ(run_pass("vectorize_accesses"), "load.global 16; store.global 16;");
  preconditions_.buffers[1].alignment = 8;
  EXPECT_EQ(run_pass("vectorize_accesses"), "load.global 8; load.global 8; store.global 16;");
}

/// probe_test.cpp runs the instrumented code.
TEST_F(Passes, InstrumentAccessesGuardsEveryAccess) {
  std::map<std::string, int> unguarded_counts;
  const auto count_unguarded = [&](std::string_view stage, const compiler::Program& program) {
    int& count = unguarded_counts[std::string(stage)];
    for_each_node(program.nodes, [&](const compiler::Node& node) {
      count += node.is_memory_access() && program.values.is_true(node.condition) ? 1 : 0;
    });
  };
  compiler::compile_variant(compiler::lower_kernel(read_module("vectorize_accesses"), "k"), preconditions_,
                            config_, CompileMode::instrumented, kNoDeadline, {{}, true, count_unguarded});
  EXPECT_EQ(unguarded_counts,
            (std::map<std::string, int>{
                {"coarsen", 2}, {"instrument_accesses", 0}, {"instrument_shared_memory", 0}}));
}

TEST_F(Passes, RunInTheirListedOrder) {
  const compiler::StructuredKernel kernel = compiler::lower_kernel(read_module("vectorize_accesses"), "k");
  std::vector<std::string> stages;
  compiler::PipelineOptions options{
      .after_stage = [&](std::string_view stage, const compiler::Program&) { stages.emplace_back(stage); }};
  const auto compile_kernel = [&] {
    compiler::compile_variant(kernel, {.block = {3, 1, 1}}, {.mapping = {{2, 1, 1}, 2}},
                              CompileMode::optimized, kNoDeadline, options);
  };
  compile_kernel();
  EXPECT_EQ(join(stages, " "),
            "coarsen forward_stores eliminate_dead_stores hoist_loop_accesses mark_read_only_loads "
            "vectorize_accesses scalar_fallback");
  options.passes = {"vectorise"};
  EXPECT_TRUE(get_error_message(compile_kernel).starts_with("unknown pass 'vectorise'"));
}

}  // namespace
}  // namespace gridfit::test
