// Runs the compiler on a PTX file, with no GPU and no ptxas. docs/compiler.md has examples.
#include <algorithm>
#include <cstdio>

#include "compiler/analysis/kernel_analysis.hpp"
#include "compiler/ir/printer.hpp"
#include "options.hpp"
#include "support/files.hpp"
#include "support/text.hpp"

namespace gridfit::opt {
namespace {

std::string select_kernel(const compiler::Module& module, const std::string& name) {
  std::vector<std::string> symbols;
  std::vector<std::string> matches;
  for (const compiler::Function* kernel : module.get_kernels()) {
    symbols.push_back(kernel->name);
    if (name.empty() || name == kernel->name || name == demangle_name(kernel->name))
      matches.push_back(kernel->name);
  }
  if (matches.size() != 1)
    fail("--kernel '{}' matches {} kernels; the file has {}", name, matches.size(), join(symbols, ", "));
  return matches[0];
}

void print_variant(const Options& options) {
  const compiler::Module module = compiler::parse_module(read_file(options.input_path));
  const std::string symbol = select_kernel(module, options.kernel);
  const compiler::Analysis analysis = compiler::analyze_kernel(module, symbol);
  if (analysis.freedom == TransformLevel::fixed) throw Unsupported(analysis.reason);

  Preconditions preconditions = options.preconditions;
  for (const auto& [field, effects] : analysis.pointers) {
    if (!std::ranges::contains(preconditions.scalars, field, &ScalarRule::field))
      preconditions.buffers.push_back({field, options.alignment, effects.written});
  }
  const auto print_ir = [&](std::string_view stage, const compiler::Program& program) {
    if (std::ranges::contains(options.print_after, stage))
      print_text("// IR after {}\n{}\n", stage, compiler::print_program(program));
  };
  write_stdout(compiler::compile_variant(analysis.kernel, preconditions, options.config, options.mode,
                                         kNoDeadline, {options.passes, true, print_ir})
                   .ptx);
}

int report_error(const std::string& message, int status) {
  std::fputs(format_text("gridfit-opt: {}\n", message).c_str(), stderr);
  return status;
}

}  // namespace
}  // namespace gridfit::opt

int main(int argc, char** argv) {
  using namespace gridfit;
  try {
    const opt::Options options = opt::parse_options(std::span(argv, argc).subspan(1));
    if (options.shows_help) {
      write_stdout(opt::format_usage());
    } else {
      opt::print_variant(options);
    }
    return 0;
  } catch (const Unsupported& error) {
    return opt::report_error(format_text("the kernel is not rewritten because it {}", error.what()), 1);
  } catch (const InternalError& error) {
    return opt::report_error(format_text("internal error: {}", error.what()), 3);
  } catch (const std::exception& error) {
    return opt::report_error(error.what(), 2);
  }
}
