#include <filesystem>

#include "cli/commands.hpp"
#include "cli/wrapper.hpp"
#include "support/edit_distance.hpp"
#include "support/log.hpp"

namespace {

void check_command_name(CLI::App& app, std::string_view word) {
  if (word.starts_with('-')) return;
  std::vector<std::string> names;
  for (const CLI::App* command : app.get_subcommands({})) names.push_back(command->get_name());
  const std::string nearest = std::ranges::min(
      names, {}, [&](const std::string& name) { return gridfit::compute_edit_distance(word, name); });
  if (nearest != word)
    gridfit::fail("'{}' is not a command; the nearest is '{}'. The commands are {}", word, nearest,
                  gridfit::join(names, ", "));
}

/// A library's own text names its types and functions, not the user's input.
std::string describe_exception(const std::exception& error) {
  using gridfit::format_text;
  const std::string_view text = error.what();
  if (dynamic_cast<const gridfit::Error*>(&error) != nullptr) return std::string(text);
  if (const auto* file_error = dynamic_cast<const std::filesystem::filesystem_error*>(&error))
    return format_text("cannot access '{}': {}", file_error->path1().string(), file_error->code().message());
  if (dynamic_cast<const std::bad_alloc*>(&error) != nullptr) return "out of memory";
  if (text.starts_with("[json.exception"))
    return format_text("a JSON input is malformed: {}", text.substr(text.find(' ') + 1));
  return format_text("internal error, please report it with the command line: {}", text);
}

}  // namespace

int main(int argc, char** argv) {
  using namespace gridfit;
  try {
    CLI::App app("gridfit takes the guessing out of CUDA launches.", "gridfit");
    app.set_version_flag("--version", "gridfit " GRIDFIT_VERSION);
    app.require_subcommand(1);
    char** const dashes = std::find(argv + 1, argv + argc, std::string_view("--"));
    cli::Invocation invocation{{std::min(dashes + 1, argv + argc), argv + argc}, {argv, dashes}};
    cli::add_tune(app, invocation);
    cli::add_run(app, invocation);
    cli::add_check(app, invocation);
    cli::add_show(app, invocation);
    cli::add_explain(app, invocation);
    cli::add_sweep(app, invocation);
    if (argc > 1) check_command_name(app, argv[1]);
    try {
      app.parse(static_cast<int>(dashes - argv), argv);
    } catch (const CLI::ParseError& error) {
      return app.exit(error) == 0 ? 0 : cli::kBadInput;
    }
    return invocation.status;
  } catch (const cli::ProgramStartError& error) {
    log_message(error.what());
    return error.get_status();
  } catch (const std::exception& error) {
    log_message(describe_exception(error));
    return cli::kBadInput;
  }
}
