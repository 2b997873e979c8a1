#include "report/kernel_names.hpp"

#include <gtest/gtest.h>

#include "compiler/analysis/source_line.hpp"
#include "harness/compile.hpp"
#include "support/text.hpp"

namespace gridfit::test {
namespace {

TEST(KernelNames, AreShortenedByTheirOrigin) {
  const std::map<std::string, std::string> expected_by_name{
      {"physics::fill<float, 256>", "physics::fill<float, 256>"},
      {"par_ranged2d<mesh::advect(float*, int)::{lambda(int, int)#2}>",
       "mesh::advect::lambda#2 in par_ranged2d"},
      {"run<8, (anonymous namespace)::Solver<float, 3>::step(int) const::{lambda()#1}::operator()() "
       "const::{lambda(int)#4}, int>",
       "Solver::step::lambda#1::lambda#4 in run"},
      {"launch<forall<main::{lambda(int)#3}>(int, main::{lambda(int)#3})::{lambda(long)#1}>",
       "main::lambda#3 in launch"},
      {"run<a_very_long_project_name::a_very_long_component_name::solve_pressure()::{lambda(int)#1}>",
       "a_very_long_component_name::solve_pressure::lambda#1"},
      {demangle_name("_ZN6cudapy8__main__6smoothB2v1B12cw51cXTLSUwvE5ArrayIfLi1E1C7mutable7alignedE"),
       "smooth"},
      {"cub::CUB_300001_SM_900::detail::transform::transform_kernel<cub::CUB_300001_SM_900::policy<true>::"
       "policy1000, "
       "long, image::Square, float*>",
       "cub::transform_kernel<Square>"},
      {"project::detail::apply_stencil<project::detail::Laplacian<float>, project::Grid<3>>",
       "apply_stencil<Laplacian<float>, Grid<3>>"}};
  for (const auto& [name, expected] : expected_by_name)
    EXPECT_EQ(report::shorten_kernel_name(name), expected);
}

TEST(KernelNames, StayShortAndPrintableIfTheirBracketsDoNotMatch) {
  const std::string whole =
      "cub::run<a_namespace::operator>(int, \x1b)::{lambda(int)#1}, ::b::functor, [abi:v1]>>";
  for (size_t start = 0; start < whole.size(); ++start) {
    for (size_t length = 0; start + length <= whole.size(); ++length) {
      const std::string name = report::shorten_kernel_name(whole.substr(start, length));
      EXPECT_TRUE(name.size() <= 60 && !name.contains('\x1b')) << name;
    }
  }
}

TEST(KernelNames, OfThrustAndCubAreShortAndDistinct) {
  const compiler::Module module = compiler::parse_module(read_file(get_built_path("libraries.ptx")));
  std::vector<report::Kernel> kernels;
  for (const compiler::Function* kernel : module.get_kernels())
    kernels.push_back({demangle_name(kernel->name), kernel->name});
  report::assign_short_names(kernels);
  std::set<std::string> names;
  for (const report::Kernel& kernel : kernels) {
    EXPECT_TRUE(names.insert(kernel.short_name).second) << kernel.short_name;
    EXPECT_FALSE(kernel.short_name.contains("...") || kernel.short_name.contains("_SM_"))
        << kernel.short_name;
  }
  for (const char* name : {"cub::for_each<uninitialized_fill>", "cub::DeviceSelectSweepKernel<IsOdd>"})
    EXPECT_TRUE(names.contains(name)) << join(names, "\n");
}

TEST(KernelNames, ALambdaHasItsOwnSourceLine) {
  const compiler::Module module = compiler::parse_module(compile_to_ptx(
      R"(template <class F> __global__ void for_each(F function) { function(threadIdx.x); }
      template <class F> void for_twice(F f) { for_each<<<1, 1>>>([=] __device__(int i) { f(i); f(i + 32); }); }
      void advect(float* x) {
        for_each<<<1, 1>>>([=] __device__(int i) { x[i] += 1; });
        for_each<<<1, 1>>>([=] __device__(int i) { x[i] *= 3; });
        for_twice([=] __device__(int i) { x[i] -= 2; });
      })",
      {"--extended-lambda", "-lineinfo"}));
  std::set<std::string> labels;
  for (const compiler::Function* kernel : module.get_kernels()) {
    labels.insert(
        report::shorten_kernel_name(demangle_name(kernel->name)) + " " +
        report::get_short_source_line({.source_line = compiler::find_source_line(module, *kernel)}));
  }
  EXPECT_EQ(labels, (std::set<std::string>{"advect::lambda#1 in for_each kernels.cu:4",
                                           "advect::lambda#2 in for_each kernels.cu:5",
                                           "advect::lambda#3 in for_each kernels.cu:6"}));
}

}  // namespace
}  // namespace gridfit::test
