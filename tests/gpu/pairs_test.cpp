// Variants against their originals, bit for bit, on the GPU.
#include <algorithm>

#include "harness/pairs.hpp"

#include "gpu/require_gpu.hpp"
#include "gpu/work_stream.hpp"
#include "harness/compile.hpp"
#include "harness/generator.hpp"
#include "kernel_source/image_source.hpp"
#include "support/parallel.hpp"
#include "variant/argument_buffer.hpp"

namespace gridfit::test {
namespace {

struct CompiledKernel {
  std::string cubin;
  compiler::Analysis analysis;
  std::vector<std::pair<Pair, std::string>> variants;
};

/// As `tune` does it: a kernel whose contractions cannot be made explicit gets no variants.
CompiledKernel compile_pairs(const compiler::Module& whole, const std::string& name, uint64_t seed,
                             int variants) {
  const toolkit::Assembler assembler("");
  const compiler::Module module = compiler::extract_kernel(whole, name);
  const auto assemble = [&](const std::string& text) { return assembler.assemble(text, "sm_90"); };
  const toolkit::CodeObject ptx{{90}, print(module)};
  const toolkit::CodeObject cubin{{90}, assemble(ptx.bytes)};
  const kernel_source::Source source{compiler::analyze_kernel(module, name), module, &ptx, &cubin};
  CompiledKernel compiled{cubin.bytes, {}, {}};
  if (source.analysis.freedom == TransformLevel::fixed) return compiled;
  try {
    compiled.analysis = compiler::analyze_kernel(kernel_source::get_explicit_module(source, assembler), name);
  } catch (const Unsupported&) {
    return compiled;
  }
  std::mt19937_64 random(seed + std::hash<std::string>{}(name));
  for (int i = 0; i < variants; ++i) {
    const std::optional<Pair> pair = generate_pair(compiled.analysis, random);
    if (!pair || std::ranges::count(pair->ptx, '\n') >= 8000) continue;
    try {
      compiled.variants.emplace_back(*pair, kernel_source::assemble_variant(pair->ptx, assemble));
    } catch (const Unsupported&) {
      continue;
    }
  }
  return compiled;
}

class Pairs : public NeedsGpu {
 protected:
  void SetUp() override {
    NeedsGpu::SetUp();
    if (IsSkipped() || HasFatalFailure()) return;
    if (gpu::get_current_gpu().architecture != 90)
      GRIDFIT_SKIP_GPU_TEST("the test kernels are built for sm_90");
    stream_.emplace();
  }

  template <class Launch>
  std::array<std::string, 4> run_and_download(Problem problem, Launch launch) {
    std::array<uint64_t, 4> addresses{};
    if (buffers_.size() > 4096) buffers_.clear();
    for (size_t i = 0; i < addresses.size(); ++i) {
      const std::string& bytes = problem.buffers[i];
      addresses[i] = buffers_.try_emplace({i, bytes.size()}, bytes.size()).first->second.get_address();
      stream_->copy(addresses[i], reinterpret_cast<CUdeviceptr>(bytes.data()), bytes.size());
    }
    std::array<uint64_t, 4> pointers = addresses;  // `a` may start inside its buffer
    std::vector<void*> arguments = problem.make_arguments(pointers);
    gpu::check(launch(arguments), "launch");
    for (size_t i = 0; i < addresses.size(); ++i)
      stream_->download(problem.buffers[i].data(), addresses[i], problem.buffers[i].size());
    return problem.buffers;
  }

  void compare(const CompiledKernel& compiled, uint64_t seed) {
    const compiler::StructuredKernel& kernel = compiled.analysis.kernel;
    const gpu::Module original = gpu::load_module(compiled.cubin.data());
    std::vector<uint64_t> variables;
    for (const compiler::Variable& variable : kernel.variables) {
      CUdeviceptr address = 0;
      gpu::check(
          gpu::get_driver().cuModuleGetGlobal(&address, nullptr, original.get(), variable.name.c_str()),
          "find a variable");
      variables.push_back(address);
    }
    for (const auto& [pair, cubin] : compiled.variants) {
      const gpu::Module variant = gpu::load_module(cubin.data());
      const LaunchGeometry& geometry = pair.geometry;
      CUfunction function = gpu::find_function(variant, variant_abi::kEntryName);
      gpu::allow_shared_memory(function, geometry.shared_bytes);
      for (const Problem& problem : pair.problems) {
        SCOPED_TRACE(format_text("{}, seed {}: {}", kernel.name, seed, describe(pair, problem)));
        const auto expected = run_and_download(problem, [&](std::vector<void*>& arguments) {
          return gpu::launch(gpu::find_function(original, kernel.name.c_str()), problem.shape,
                             problem.shared_bytes, stream_->get_handle(), arguments.data());
        });
        const auto actual = run_and_download(problem, [&](std::vector<void*>& arguments) {
          VariantArguments extended;
          return gpu::launch(
              function, geometry.get_shape(problem.shape, true).value_or(Shape{}), geometry.shared_bytes,
              stream_->get_handle(),
              extended.assemble(arguments, geometry.get_logical_grid(problem.shape), variables));
        });
        for (size_t i = 0; i < expected.size(); ++i) {
          const auto offset =
              static_cast<size_t>(std::ranges::mismatch(expected[i], actual[i]).in1 - expected[i].begin());
          EXPECT_EQ(expected[i].substr(offset / 8 * 8, 8), actual[i].substr(offset / 8 * 8, 8))
              << "buffer " << i << ", byte " << offset;
        }
      }
      ++pair_count_;
    }
  }

  /// Each of GRIDFIT_SEEDS gives about 280 pairs.
  void compare_random_kernels(bool is_cooperative) {
    const std::string seeds = get_environment_variable("GRIDFIT_SEEDS");
    std::vector<std::string> texts(seeds.empty() ? 1 : std::stoul(seeds));
    parallel_for(texts.size(), [&](size_t i) { texts[i] = generate_ptx(i + 1, 25, is_cooperative); });
    EXPECT_GT(compare_all(texts, 12), static_cast<int>(150 * texts.size()));
  }

  /// Returns how many pairs were compared.
  int compare_all(const std::vector<std::string>& texts, int variants) {
    std::vector<compiler::Module> modules;
    std::vector<std::pair<size_t, std::string>> kernels;
    for (const std::string& text : texts) {
      for (const compiler::Function* kernel :
           modules.emplace_back(compiler::parse_module(text)).get_kernels())
        kernels.emplace_back(modules.size(), kernel->name);
    }
    std::vector<CompiledKernel> compiled(kernels.size());
    int unsolved_count = 0;
    parallel_for(
        kernels.size(),
        [&](size_t i) {
          compiled[i] =
              compile_pairs(modules[kernels[i].first - 1], kernels[i].second, kernels[i].first, variants);
        },
        [&](size_t i) {
          unsolved_count += compiled[i].analysis.freedom == TransformLevel::fixed ? 1 : 0;
          compare(std::exchange(compiled[i], {}), kernels[i].first);
        });
    print_text("{} pairs of {} kernels were compared; {} kernels got no variants\n", pair_count_,
               kernels.size(), unsolved_count);
    return pair_count_;
  }

 private:
  std::optional<gpu::WorkStream> stream_;
  /// By argument and size. Exact sizes let compute-sanitizer find an access past the end.
  std::map<std::pair<size_t, size_t>, gpu::Memory> buffers_;
  int pair_count_ = 0;
};

TEST_F(Pairs, CommonStylesMatch) {
  EXPECT_GT(compare_all({read_file(get_built_path("styles.ptx"))}, 12), 280);
}

TEST_F(Pairs, CommonCooperativeStylesMatch) {
  EXPECT_GT(compare_all({read_file(get_built_path("cooperative.ptx"))}, 12), 120);
}

TEST_F(Pairs, RandomKernelsMatch) { compare_random_kernels(false); }

TEST_F(Pairs, RandomCooperativeKernelsMatch) { compare_random_kernels(true); }

void expect_clean_under_sanitizer(const std::string& tool, const std::string& test) {
  const std::optional<fs::path> sanitizer = find_on_path("compute-sanitizer");
  if (!sanitizer) GRIDFIT_SKIP_GPU_TEST("compute-sanitizer is not on PATH");
  const ProcessResult finished =
      run_command({{*sanitizer, "--tool=" + tool, "--error-exitcode=9", "--report-api-errors=no",
                    "--target-processes=application-only", get_binary_path(), "--gtest_filter=Pairs." + test},
                   {},
                   {{"GTEST_TOTAL_SHARDS", ""}, {"GTEST_SHARD_INDEX", ""}}});
  if (finished.out.contains("not supported"))
    GRIDFIT_SKIP_GPU_TEST("compute-sanitizer does not support this GPU");
  EXPECT_EQ(finished.status, 0) << tool << finished.out.substr(0, 4000);
  EXPECT_TRUE(finished.out.contains("SUMMARY: 0 ")) << tool;
}

TEST_F(Pairs, CommonStylesPassTheSanitizer) { expect_clean_under_sanitizer("memcheck", "CommonStylesMatch"); }

TEST_F(Pairs, CommonCooperativeStylesPassTheSanitizer) {
  for (const char* tool : {"memcheck", "racecheck", "synccheck"})
    expect_clean_under_sanitizer(tool, "CommonCooperativeStylesMatch");
}

}  // namespace
}  // namespace gridfit::test
