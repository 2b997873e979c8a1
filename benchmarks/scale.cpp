// Measures time and memory of the CPU-only commands at 1x and 10x a typical size. The output is Markdown.
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <iostream>

#include "support/error.hpp"
#include "support/subprocess.hpp"
#include "sweep/search/bayesian_search.hpp"
#include "toolkit/nvcc.hpp"
#include "toolkit/tools.hpp"
#include "tuning_file/format.hpp"

namespace {

using namespace gridfit;

/// Prints the minimum of three times and the peak RSS. Forking excludes earlier rows from that peak.
void print_measurement(const std::string& name, const std::function<void()>& action) {
  std::cout.flush();
  if (fork() == 0) {
    double seconds = HUGE_VAL;
    for (int round = 0; round < 3; ++round) {
      const sweep::Budget clock;
      action();
      seconds = std::min(seconds, clock.elapsed());
    }
    rusage self_usage{};
    rusage child_usage{};
    getrusage(RUSAGE_SELF, &self_usage);
    getrusage(RUSAGE_CHILDREN, &child_usage);
    std::cout << format_text("| {} | {:.3f} | {} |", name, seconds,
                             std::max(self_usage.ru_maxrss, child_usage.ru_maxrss) / 1024)
              << '\n'
              << std::flush;
    _exit(0);
  }
  int status = 0;
  if (wait(&status) < 0 || status != 0) fail("{} failed", name);
}

void benchmark_command(const std::string& name, std::vector<std::string> tokens, const fs::path& directory) {
  tokens.insert(tokens.begin(), get_binary_path().parent_path() / "../bin/gridfit");
  print_measurement(name, [&] {
    if (const ProcessResult process = run_command({tokens, directory}); process.status != 0)
      throw Error(process.err);
  });
}

void build_stencils(int kernels, int terms, const TemporaryDirectory& directory) {
  std::string source;
  for (int kernel = 0; kernel < kernels; ++kernel) {
    source += format_text(
        "__global__ void stencil{0}(const float* in, float* out, int n) {{\n"
        "int i = blockIdx.x * blockDim.x + threadIdx.x; if (i >= n) return; float sum = {0};\n",
        kernel);
    for (int term = 0; term < terms; ++term)
      source += format_text("sum += {0} * in[min(i + {0}, n - 1)];\n", term);
    source += "out[i] = sum; }\n";
  }
  write_file(directory / "app.cu", source + "int main() {}");
  toolkit::run_nvcc({"-arch=sm_90", "app.cu", "-o", "app"}, directory.path());
}

/// Each branch is in an arm of the one before it.
void build_branches(int branch_count, bool is_else_chain, const TemporaryDirectory& directory) {
  std::string source =
      "__global__ void select(const float* in, float* out) {\n"
      "int i = blockIdx.x * blockDim.x + threadIdx.x; float x = in[i];\n";
  for (int branch = 0; branch < branch_count; ++branch) {
    const std::string update = format_text("x = x * {0}.5f + in[i + {0}];", branch);
    source += is_else_chain ? format_text("if (x < {}) {{ {} }} else\n", branch, update)
                            : format_text("{} if (x < {}) return;\n", update, branch);
  }
  write_file(directory / "app.cu", source + "; out[i] = x; } int main() {}");
  toolkit::run_nvcc({"-arch=sm_90", "app.cu", "-o", "app"}, directory.path());
}

void benchmark_commands(int scale) {
  const TemporaryDirectory directory;
  const std::vector<std::string> explain{"explain", "app", "--gpu", "h200", "--size", "1000000"};
  build_stencils(500 * scale, 3, directory);
  benchmark_command(format_text("`explain`, a program of {} kernels", 500 * scale), explain,
                    directory.path());
  build_stencils(1, 400 * scale, directory);
  benchmark_command(format_text("`explain`, a kernel of {} loads", 400 * scale), explain, directory.path());
  for (const bool is_else_chain : {true, false}) {
    build_branches(100 * scale, is_else_chain, directory);
    benchmark_command(format_text("`explain`, a kernel of {} {}", 100 * scale,
                                  is_else_chain ? "else-if branches" : "early returns"),
                      explain, directory.path());
  }

  std::vector<TuningEntry> entries(size_t{1000} * scale,
                                   tuning_file::from_text(read_file(GRIDFIT_SAMPLE_TUNING)).at(0));
  for (size_t i = 0; i < entries.size(); ++i) entries[i].key.symbol += std::to_string(i);
  write_file(directory / "gridfit.json", tuning_file::to_text(std::exchange(entries, {})));
  benchmark_command(format_text("`run`, starting with {} tuning entries", 1000 * scale),
                    {"run", "--", "true"}, directory.path());
}

void benchmark_space(int scale) {
  std::vector<sweep::Parameter> parameters;
  for (const char* name : {"a", "b", "c", "d", "e", "f"})
    parameters.push_back(
        {name,
         sweep::evaluate(format_text("range(1, {})", *name == 'a' ? scale + 1 : 11), {}, name).get_list()});
  print_measurement(format_text("`sweep`, building a space of {} configurations", 100'000 * scale), [&] {
    const sweep::Space get_built_path(parameters, {"a * b * f <= 1000", "f % c == 0 or d + e > 1"}, {});
  });
}

void benchmark_header() {
  const TemporaryDirectory directory;
  const std::string kernel = "__global__ void fill(int* x) { *x = 1; }\n";
  const std::map<std::string, std::string> sources{
      {"`<<<grid, block>>>`", kernel + "void start(int* x) { fill<<<1, 1>>>(x); }"},
      {"`gridfit::launch`", "#include <gridfit/gridfit.hpp>\n" + kernel +
                                "void start(int* x) { gridfit::launch(fill, 1, nullptr, x); }"}};
  for (const auto& [name, source] : sources) {
    write_file(directory / "one.cu", source);
    print_measurement("nvcc, a file with " + name, [&] {
      toolkit::run_nvcc({"-arch=sm_90", "-c", "-I", GRIDFIT_INCLUDE, "one.cu"}, directory.path());
    });
  }
}

}  // namespace

int main() {
  try {
    std::cout << "| job | seconds | MiB |\n|---|--:|--:|\n";
    benchmark_command("`explain`, from numbers",
                      {"explain", "--gpu", "h200", "--registers", "40", "--block", "256"}, {});
    benchmark_header();
    for (const int scale : {1, 10}) {
      benchmark_space(scale);
      benchmark_commands(scale);
    }
  } catch (const std::exception& error) {
    std::cerr << "scale: " << error.what() << "\n";
    return 2;
  }
}
