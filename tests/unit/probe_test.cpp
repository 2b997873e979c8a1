// The probe and the reverse-order variant, in the interpreter, which throws on any access out of bounds.
#include <gtest/gtest.h>

#include <algorithm>
#include <cstring>
#include <span>

#include "compiler/analysis/buffer_usage.hpp"
#include "compiler/analysis/kernel_analysis.hpp"
#include "compiler/pipeline.hpp"
#include "harness/compile.hpp"
#include "harness/interpreter.hpp"
#include "toolkit/ptxas.hpp"
#include "variant/argument_buffer.hpp"

namespace gridfit::test {
namespace {

/// Launches 64 threads of a kernel whose arguments are `int* out` and `int* in`, with 64 elements each.
class Probe : public testing::Test {
 protected:
  static constexpr uint64_t kBytes = 256;

  void compile_kernel(const std::string& body) {
    const std::string source =
        "#include <cassert>\nextern \"C\" __global__ void k(int* out, int* in) { int i = blockIdx.x * "
        "blockDim.x + "
        "threadIdx.x; " +
        body + " }";
    kernel_ = compiler::analyze_kernel(compiler::parse_module(compile_to_ptx(source)), "k").kernel;
  }

  void launch(CompileMode mode, uint64_t table = 0) {
    const auto [text, shared_bytes] = compiler::compile_variant(kernel_, preconditions_, {.unroll = 0}, mode,
                                                                kNoDeadline, {.verify = true});
    toolkit::Assembler("").assemble(text, "sm_90");
    const std::array<void*, 2> pointers{&out_, &in_};
    VariantArguments arguments;
    machine_.launch(compiler::parse_module(text), variant_abi::kEntryName, shape_,
                    arguments.assemble(pointers, shape_.grid, {}, table), shared_bytes);
  }

  /// Returns the combined status of two runs.
  uint64_t run_probe(const std::string& body) {
    compile_kernel(body);
    const probe_table::Entry output{
        {out_, kBytes}, {out_, kBytes}, machine_.allocate(std::string(kBytes, '\0'))};
    const std::array<probe_table::Entry, 4> entries{{output, {{in_, kBytes}}, {}, output}};
    words_.assign(probe_table::get_entries_index(2), 0);
    words_[probe_table::kDeadline] = 3'000'000;
    words_[probe_table::kRangeCount] = 1;
    std::string bytes(reinterpret_cast<const char*>(words_.data()), 8 * words_.size());
    const uint64_t table =
        machine_.allocate(bytes.append(reinterpret_cast<const char*>(entries.data()), sizeof entries));
    for (int run = 0; run < 2; ++run) launch(CompileMode::instrumented, table);
    std::memcpy(words_.data(), machine_.at(table).data(), 8 * words_.size());
    return std::ranges::fold_left(get_row(probe_table::kStatusRow), uint64_t{0}, std::bit_or{});
  }

  std::span<const uint64_t> get_row(size_t row) const {
    return std::span(words_).subspan(probe_table::get_row_index(row), probe_table::kColumnCount);
  }

  uint64_t get_input_usage(const std::string& body) {
    compile_kernel(body);
    return compiler::summarize_for_probe(kernel_, preconditions_).roots.at(1).usage &
           ~(kLoaded | kLoadsWords);
  }

  Shape shape_{{2, 1, 1}, {32, 1, 1}};
  Interpreter machine_;
  uint64_t out_ = machine_.allocate(std::string(kBytes, '\0'));
  uint64_t in_ = machine_.allocate(std::string(kBytes, '\1'));
  Preconditions preconditions_{
      .block = shape_.block, .max_grid = {100, 1, 1}, .buffers = {{{0, 0, 8}, 1, true}, {{1, 0, 8}}}};
  compiler::StructuredKernel kernel_;
  std::vector<uint64_t> words_;
};

TEST_F(Probe, RunsACorrectKernelAndMeasuresItsAddresses) {
  EXPECT_EQ(run_probe("if (i < 60) out[i] += in[i + 2];"), 0U);
  EXPECT_EQ(machine_.at(out_), std::string(240, '\2') + std::string(16, '\0'));
  EXPECT_EQ(~std::ranges::max(get_row(probe_table::kFirstRootRow + 2)), in_ + 8);
  EXPECT_EQ(std::ranges::max(get_row(probe_table::kFirstRootRow + 3)), in_ + 248);
}

TEST_F(Probe, SkipsEveryAccessThatWouldFault) {
  for (const char* body :
       {"out[i + 1] = 1;", "out[i] = in[i - 1];", "out[i] = in[in[i]];", "out[i] = *(int*)((char*)in + 1);",
        "int own[9]; for (int j = 0; j < 9; ++j) own[j] = i * j; out[i] = own[in[i]];",
        "out[i] = \"text\"[in[i]];", "**(int**)in = i;"})
    EXPECT_EQ(run_probe(body), probe_table::kStray) << body;
}

TEST_F(Probe, FollowsStoredPointers) {
  std::memcpy(machine_.at(in_).data(), &out_, sizeof out_);
  EXPECT_EQ(run_probe("(*(int**)in)[i] = 0x07070707;"), 0U);
  EXPECT_EQ(machine_.at(out_), std::string(kBytes, '\7'));
}

TEST_F(Probe, FindsRacesOnConstantData) {
  EXPECT_EQ(run_probe("if (i < 63) out[i] = out[i + 1];"), probe_table::kReadRace);
  EXPECT_EQ(run_probe("out[i / 2] = i;"), probe_table::kWriteConflict);
  EXPECT_EQ(run_probe("atomicAdd(out, i);"), 0U);
  EXPECT_EQ(run_probe("((char*)out)[4 * i] = 1; out[i] += in[i];"), 0U);
}

/// One block of two warps, with `s[i]` stored before a barrier.
class SharedProbe : public Probe {
 protected:
  uint64_t run_shared_probe(const std::string& body) {
    shape_ = {kUnitExtent, preconditions_.block = {64, 1, 1}};
    return run_probe("__shared__ int s[64]; volatile int* v = s; s[i] = in[i]; __syncthreads(); " + body);
  }
};

TEST_F(SharedProbe, AcceptsSynchronizedAccesses) {
  for (const char* body :
       {"out[i] = s[63 - i];", "int t = s[i ^ 32]; __syncthreads(); s[i] += t; out[i] = s[i];",
        "s[i] = 1; __syncwarp(); out[i] = s[i ^ 1];", "v[i] += v[i ^ 1]; out[i] = v[i ^ 2];",
        "atomicAdd(s + i / 8, 1); __syncthreads(); out[i] = s[0];",
        "((char*)s)[i] = i; __syncthreads(); out[i] = s[i / 4];",
        "out[i] = s[i]; __syncthreads(); int t = out[63 - i]; __syncthreads(); out[i] = t;",
        "for (int j = 0; j < 70; ++j) { __syncwarp(); out[i] += s[i ^ j % 32]; __syncwarp(); s[i] = j; }"})
    EXPECT_EQ(run_shared_probe(body), 0U) << body;
}

TEST_F(SharedProbe, FindsRacesOnConstantData) {
  for (const char* body :
       {"out[i] = s[i ^ 1]; s[i] = 2; __syncthreads(); out[i] += s[0];", "s[i] = 2; out[i] = s[i ^ 32];",
        "s[i] = 2; __syncwarp(); out[i] = s[i ^ 32];", "v[i] += v[i ^ 32];",
        "atomicAdd(s, 1); out[i] = s[0];",
        "if (i == 0) s[0] = 0; atomicAdd(s, 1); __syncthreads(); out[i] = s[0];",
        // Thread 0 is the last to load in one order of the threads, and thread 63 in the other.
        "out[i] = s[0]; if (i == 0) s[0] = 2; __syncthreads(); out[i] += s[0];",
        "out[i] = s[0]; if (i == 63) s[0] = 2; __syncthreads(); out[i] += s[0];"})
    EXPECT_EQ(run_shared_probe(body) & ~probe_table::kWriteConflict, probe_table::kSharedRace) << body;
  EXPECT_EQ(run_shared_probe("s[0] = i; __syncthreads(); out[i] = s[0];"), probe_table::kWriteConflict);
}

TEST_F(SharedProbe, FindsLoadsBeforeAnyStore) {
  for (const char* body :
       {"__shared__ int t[64]; if (i > 0) t[i] = s[0]; __syncthreads(); out[i] = t[63 - i];",
        "__shared__ int t[64]; atomicAdd(t + i, s[0]); __syncthreads(); out[i] = t[0];"})
    EXPECT_EQ(run_shared_probe(body), probe_table::kUninitializedShared) << body;
}

TEST_F(SharedProbe, SkipsAccessesOutsideAnArray) {
  for (const char* body : {"out[i] = s[in[i]];", "out[i] = s[i - 1];",
                           "__shared__ int t[64]; t[i + 1] = 1; __syncthreads(); out[i] = s[0] + t[1];"})
    EXPECT_EQ(run_shared_probe(body), probe_table::kSharedStray) << body;
}

TEST_F(Probe, FindsRacesBetweenBlocksThatHaveBarriers) {
  EXPECT_EQ(run_probe("out[i] = 1; __syncthreads(); if (out[i ^ 32] == 7) out[i] = 2;"),
            probe_table::kReadRace);
}

TEST_F(Probe, EndsTrapsAndEndlessLoops) {
  EXPECT_EQ(run_probe("if (in[i]) __trap(); out[i] = 1;"), probe_table::kTrapped);
  EXPECT_EQ(run_probe("assert(in[i] == 0); out[i] = 1;"), probe_table::kTrapped);
  EXPECT_EQ(run_probe("int j = 0; while (in[j & 63]) j += i; out[i] = j;"), probe_table::kTimedOut);
}

TEST_F(Probe, ReverseOrderRunsTheFirstThreadLast) {
  compile_kernel("out[0] = i + 5;");
  launch(CompileMode::reverse_order);
  EXPECT_EQ(machine_.at(out_)[0], 5);
}

TEST_F(Probe, ClassifiesBuffersByWhatDependsOnThem) {
  EXPECT_EQ(get_input_usage("out[i] = 3 * in[i];"), 0U);
  EXPECT_EQ(get_input_usage("out[in[i]] = 1;"), kHoldsIndices | kHoldsControl);
  EXPECT_EQ(get_input_usage("if (in[i] == 2) out[i] = 1;"), kHoldsFlags | kHoldsControl);
  EXPECT_EQ(get_input_usage("out[i] = sin(((double*)in)[i]);"), kHoldsControl);
  EXPECT_EQ(get_input_usage("((int**)in)[i][0] = 1;"), kHoldsPointers | kHoldsIndices | kHoldsControl);
}

}  // namespace
}  // namespace gridfit::test
