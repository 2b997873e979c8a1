#include "toolkit/compile_database.hpp"

#include <algorithm>
#include <nlohmann/json.hpp>
#include <utility>

#include "support/error.hpp"
#include "support/text.hpp"

namespace gridfit::toolkit {
namespace {

/// The format has a shell's quotes and escapes, but none of its expansions, which rules out wordexp.
std::vector<std::string> split_command(std::string_view command) {
  std::vector<std::string> words;
  bool is_in_word = false;
  char quote = '\0';
  for (size_t i = 0; i < command.size(); ++i) {
    const char letter = command[i];
    if (quote == '\0' && trim(command.substr(i, 1)).empty()) {
      is_in_word = false;
      continue;
    }
    if (!std::exchange(is_in_word, true)) words.emplace_back();
    const std::string_view next = command.substr(i + 1, 1);
    if (letter == '\\' && !next.empty() &&
        (quote == '\0' || (quote == '"' && is_one_of(next, {"\"", "\\", "$", "`"})))) {
      words.back() += command[++i];
    } else if (quote == '\0' ? letter == '"' || letter == '\'' : letter == quote) {
      quote = quote == '\0' ? letter : '\0';
    } else {
      words.back() += letter;
    }
  }
  if (quote != '\0') fail("a command has an unclosed quotation: {}", command);
  return words;
}

// clang-format off
bool is_dropped_with_value(std::string_view flag) {
  return is_one_of(flag, {
      "-o", "--output-file", "-odir", "--output-directory", "-keep-dir", "--keep-dir", "-MF", "--dependency-output",
      "-MT", "--dependency-target-name", "-time", "--time", "-fdevice-time-trace", "--fdevice-time-trace", "-x", "--x"});
}

bool is_dropped(std::string_view flag) {
  return is_one_of(flag, {
      "-c", "--compile", "-dw", "--device-w", "-ptx", "--ptx", "-cubin", "--cubin", "-fatbin", "--fatbin",
      "-optix-ir", "--optix-ir", "-ltoir", "--ltoir", "-keep", "--keep", "-save-temps", "--save-temps",
      "-MD", "--generate-dependencies-with-compile", "-MMD", "--generate-nonsystem-dependencies-with-compile",
      "-MP", "--generate-dependency-targets"});
}
// clang-format on

fs::path get_database_file(const fs::path& database) {
  return fs::is_directory(database) ? database / "compile_commands.json" : database;
}

/// Empty if the entry does not run nvcc.
std::optional<CompileCommand> parse_nvcc_command(const nlohmann::json& entry, const fs::path& directory) {
  const std::vector<std::string> words = entry.contains("arguments")
                                             ? entry["arguments"].get<std::vector<std::string>>()
                                             : split_command(entry.at("command").get<std::string>());
  const auto compiler = std::ranges::find_if(
      words, [](const std::string& word) { return fs::path(word).filename() == "nvcc"; });
  if (compiler == words.end()) return std::nullopt;
  CompileCommand command{.compiler = compiler->contains('/') ? directory / *compiler : fs::path(*compiler),
                         .source = entry.at("file").get<std::string>(),
                         .directory = directory};
  const auto end = std::find(compiler, words.end(), "&&");
  for (auto word = compiler + 1; word != end; ++word) {
    const std::string name = word->substr(0, word->find('='));
    std::error_code ignored;
    if (is_dropped_with_value(name)) {
      const bool has_separate_value = name == *word && word + 1 != end;
      const std::string value = has_separate_value ? *++word : word->substr(word->find('=') + 1);
      if (is_one_of(name, {"-o", "--output-file"})) command.output = directory / value;
    } else if (is_one_of(name, {"-dc", "--device-c"})) {
      command.arguments.emplace_back("-rdc=true");
    } else if (fs::equivalent(directory / *word, directory / command.source, ignored)) {
      command.source = *word;  // its spelling is part of the symbols in an anonymous namespace
    } else if (!is_dropped(name)) {
      command.arguments.push_back(*word);
    }
  }
  return command;
}

/// Calls `visit(entry, directory)` until it returns false.
template <class Visit>
void for_each_entry(const fs::path& file, Visit visit) {
  const std::string text = read_file(file);
  try {
    for (const nlohmann::json& entry : nlohmann::json::parse(text)) {
      if (!visit(entry, fs::absolute(file).parent_path() / entry.at("directory").get<std::string>())) return;
    }
  } catch (const nlohmann::json::exception&) {
    fail("cannot use {}: expected a JSON array of objects with \"directory\", \"file\" and \"command\"",
         file.string());
  } catch (const std::exception& error) {
    fail("cannot use {}: {}", file.string(), error.what());
  }
}

}  // namespace

CompileFlags read_compile_flags(const fs::path& database, const fs::path& source) {
  const fs::path file = get_database_file(database);
  std::optional<CompileCommand> command;
  for_each_entry(file, [&](const nlohmann::json& entry, const fs::path& directory) {
    std::error_code ignored;
    if (!fs::equivalent(directory / entry.at("file").get<std::string>(), source, ignored)) return true;
    command = parse_nvcc_command(entry, directory);
    if (!command) fail("{} is not compiled by nvcc there", source.string());
    return false;
  });
  if (!command) fail("{} has no command for {}", file.string(), source.string());
  CompileFlags flags{std::move(command->arguments), command->directory};
  extract_targets(flags);
  return flags;
}

std::vector<CompileCommand> read_nvcc_commands(const fs::path& database) {
  const fs::path file = get_database_file(database);
  std::vector<CompileCommand> commands;
  for_each_entry(file, [&](const nlohmann::json& entry, const fs::path& directory) {
    if (auto command = parse_nvcc_command(entry, directory)) commands.push_back(std::move(*command));
    return true;
  });
  if (commands.empty()) fail("{} has no command that runs nvcc", file.string());
  return commands;
}

}  // namespace gridfit::toolkit
