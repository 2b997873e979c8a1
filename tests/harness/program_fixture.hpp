#pragma once

#include <gtest/gtest.h>

#include "harness/compile.hpp"
#include "support/json.hpp"
#include "support/text.hpp"

namespace gridfit::test {

using Arguments = std::vector<std::string>;

/// Runs whole programs under gridfit, in a temporary directory.
class ProgramRunner {
 protected:
  ProcessResult run_program(Arguments command, Arguments gridfit_arguments = {}) {
    if (!gridfit_arguments.empty()) {
      gridfit_arguments.insert(gridfit_arguments.begin(), gridfit_);
      gridfit_arguments.emplace_back("--");
    }
    command.insert(command.begin(), gridfit_arguments.begin(), gridfit_arguments.end());
    return run_command({command, directory_.path(), environment_});
  }

  /// Runs a program under gridfit, and checks that its output is what it is without gridfit.
  ProcessResult expect_same_output(const Arguments& command, const Arguments& gridfit_arguments) {
    if (!baselines_.contains(command)) baselines_[command] = run_program(command);
    ProcessResult result = run_program(command, gridfit_arguments);
    EXPECT_EQ(baselines_[command].status, 0) << baselines_[command].err;
    EXPECT_EQ(result.status, 0) << result.err;
    EXPECT_EQ(result.out, baselines_[command].out) << result.err;
    return result;
  }

  void tune_program(const Arguments& command, Arguments flags = {"--budget", "60"}) {
    flags.insert(flags.begin(), {"tune", "--json", "report.json"});
    log_ = expect_same_output(command, flags).err;
    report_ = Json::parse(read_file(directory_ / "report.json"));
    if (!has_faulty_ptxas_) {
      EXPECT_EQ(count_internal_errors(), 0U) << log_;
    }
  }

  size_t count_internal_errors() const {
    size_t count = 0;
    for (const Json& kernel : report_.at("kernels")) {
      for (const Json& size : kernel.at("sizes"))
        count += size.value("internal_errors", Json::array()).size();
    }
    return count;
  }

  /// Runs the program under `gridfit run`.
  long count_replaced_launches(const Arguments& command) {
    environment_["GRIDFIT_TRACE"] = "1";
    log_ = expect_same_output(command, {"run"}).err;
    environment_.erase("GRIDFIT_TRACE");
    return std::ranges::count_if(split(log_, '\n'),
                                 [](std::string_view line) { return line.contains(" runs as <<<"); });
  }

  Json find_kernel(const std::string& name) const {
    for (const Json& kernel : report_.at("kernels")) {
      if (kernel.at("name") == name) return kernel;
    }
    fail("the report lacks {}: {}", name, log_);
  }

  void expect_rewritten(const Arguments& command, const std::string& name, long launch_count) {
    tune_program(command);
    EXPECT_TRUE(contains(find_kernel(name).at("sizes").at(0).at("plan"), "per thread")) << log_;
    EXPECT_EQ(count_replaced_launches(command), launch_count) << log_;
  }

  void expect_skipped(const std::string& name, std::string_view skip_reason,
                      std::string_view message = "") const {
    const Json kernel = find_kernel(name);
    EXPECT_EQ(kernel.at("sizes").at(0).value("skip_reason", ""), skip_reason) << log_;
    EXPECT_TRUE(contains(kernel.at("reason"), message)) << log_;
    EXPECT_EQ(kernel.at("original_us"), kernel.at("tuned_us"));
  }

  /// Puts a ptxas first on PATH that runs the shell command `before` on each coarsened variant's in.ptx, and
  /// `after` on its out.cubin.
  void install_ptxas(const std::string& before, const std::string& after = ":") {
    const std::string assemble = format_text("'{}' \"$@\"", toolkit::find_tool("ptxas").string());
    write_file(directory_ / "ptxas",
               format_text(R"sh(#!/bin/sh
grep -qs gridfit_variant in.ptx || exec {0}
is_coarsened() {{ ! grep -q globaltimer in.ptx && {{ grep -q 'st.global.v' in.ptx || [ "$(grep -c st.global in.ptx)" -gt 3 ]; }}; }}
if is_coarsened; then coarsened=1; {2}; fi
{1} || exit
if [ "$coarsened" ]; then {3}; fi
)sh",
                           assemble, driver_loads_ptx_ ? "{ cat in.ptx; echo; } >out.cubin" : assemble,
                           before, after));
    fs::permissions(directory_ / "ptxas", fs::perms::owner_all);
    environment_["PATH"] = directory_.path().string() + ":" + get_environment_variable("PATH");
    // The cache would keep the wrong cubins.
    fs::remove_all(directory_ / "cache");
    has_faulty_ptxas_ = before != ":" || after != ":";
  }

  fs::path gridfit_ = get_gridfit_path();
  TemporaryDirectory directory_;
  std::map<std::string, std::string> environment_{{"GRIDFIT_CACHE", directory_ / "cache"}};
  std::map<Arguments, ProcessResult> baselines_;
  std::string log_;
  Json report_;
  bool driver_loads_ptx_ = false;  ///< the fake driver does
  bool has_faulty_ptxas_ = false;
};

}  // namespace gridfit::test
