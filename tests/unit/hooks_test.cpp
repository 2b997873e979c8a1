// Compares the runtime's hooks with the driver's functions, as cudaTypedefs.h lists them.
#include <gtest/gtest.h>

#include <algorithm>
#include <regex>
#include <set>

#include "harness/compile.hpp"
#include "runtime/hooks/function_classes.hpp"
#include "support/text.hpp"

namespace gridfit::test {
namespace {

using runtime::classify_function;
using runtime::FunctionClass;

std::set<std::string> list_exported_symbols() {
  const ProcessResult listing =
      run_command({{find_on_path("nm").value(), "-D", "--defined-only", "--format=just-symbols",
                    get_built_path("../lib/libgridfit_runtime.so")}});
  const std::vector<std::string_view> lines = split(listing.out, '\n');
  return {lines.begin(), lines.end()};
}

class DriverHeader : public testing::TestWithParam<const char*> {};

TEST_P(DriverHeader, EveryFunctionIsHookedOrKnownToBeHarmless) {
  // The versions of each function, by its name and its suffix for the per-thread default stream.
  std::map<std::pair<std::string, std::string>, std::set<int>> functions;
  const std::string header = read_file(GetParam());
  const std::regex declaration(R"(\*\s?PFN_(cu\w+?)_v(\d+)(_pt\w\w)?\))");
  for (std::sregex_iterator match(header.begin(), header.end(), declaration); match != std::sregex_iterator();
       ++match)
    functions[{match->str(1), match->str(3)}].insert(std::stoi(match->str(2)));
  ASSERT_GT(functions.size(), 450U);

  const std::set<std::string> exported = list_exported_symbols();
  for (const auto& [function, versions] : functions) {
    const auto& [name, suffix] = function;
    const size_t version_count =
        functions.contains({name, ""}) ? functions.at({name, ""}).size() : versions.size();
    const std::string newest =
        format_text("{}{}{}", name, version_count > 1 ? format_text("_v{}", version_count) : "", suffix);
    const bool has_hook = std::ranges::any_of(
        exported, [&](std::string_view symbol) { return runtime::get_base_name(symbol) == name; });
    if (!has_hook && classify_function(name) == FunctionClass::pass_through) continue;
    EXPECT_TRUE(exported.contains(newest)) << newest;
  }
}

INSTANTIATE_TEST_SUITE_P(, DriverHeader, testing::Values(GRIDFIT_TOOLKIT_TYPEDEFS, GRIDFIT_NEWEST_TYPEDEFS),
                         [](const auto& test) { return test.index == 0 ? "toolkit" : "newest"; });

TEST(FunctionClasses, UnknownFunctionsAreBlockedDuringAReplay) {
  for (const char* name : {"cuMemcpyHtoA_v2", "cuMemcpyWithAttributesAsync_ptsz", "cuArrayDestroy",
                           "cuMemStoreWords", "cuTeleport"})
    EXPECT_EQ(classify_function(name), FunctionClass::blocking) << name;
  EXPECT_EQ(classify_function("cuStreamBeginRecaptureToGraph"), FunctionClass::begins_capture);
  EXPECT_EQ(classify_function("cuStreamEndCaptureToCig_ptsz"), FunctionClass::ends_capture);
  EXPECT_EQ(classify_function("cuGraphExecKernelNodeSetGrid"), FunctionClass::changes_graph);
  EXPECT_EQ(classify_function("cuGraphNodeSetEnabled"), FunctionClass::changes_graph);
  EXPECT_EQ(classify_function("cuCtxGetCurrent"), FunctionClass::pass_through);
}

}  // namespace
}  // namespace gridfit::test
