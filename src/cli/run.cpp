#include "cli/commands.hpp"
#include "cli/profile.hpp"
#include "cli/wrapper.hpp"
#include "support/log.hpp"
#include "support/runtime_settings.hpp"
#include "tuning_file/store.hpp"

namespace gridfit::cli {
namespace {

struct RunOptions {
  std::string file = RuntimeSettings{}.file;
};

bool is_usable(const fs::path& file) {
  try {
    if (tuning_file::Store(file).read().empty() && !fs::exists(file))
      fail("there is no tuning file {} (gridfit tune writes it)", file.string());
    return true;
  } catch (const Error& error) {
    log_message(format_text("{}; the program runs as it is", error.what()));
    return false;
  }
}

[[noreturn]] void run(const RunOptions& options, const std::vector<std::string>& program) {
  const bool has_file = is_usable(options.file);
  const bool applies = has_driver("the program runs as it is") && has_file;
  exec_program(program, applies ? add_runtime_preload(RuntimeSettings{.file = options.file}.to_environment())
                                : Variables{});
}

}  // namespace

void add_run(CLI::App& app, Invocation& invocation) {
  const auto options = std::make_shared<RunOptions>();
  CLI::App* command = app.add_subcommand("run", "Run a program with the launches that `tune` found");
  command->add_option("--tuning", options->file, "The tuning file")->type_name("FILE")->capture_default_str();
  expect_program(*command, invocation.program);
  command->footer(
      "Examples:\n  gridfit run -- ./app input.dat\n  mpirun -n 4 gridfit run --tuning h200.json -- "
      "./solver");
  command->callback([options, &invocation] { run(*options, invocation.program); });
}

}  // namespace gridfit::cli
