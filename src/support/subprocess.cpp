#include "support/subprocess.hpp"

#include <fcntl.h>
#include <poll.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <memory>
#include <system_error>

#include "support/clock.hpp"
#include "support/error.hpp"
#include "support/text.hpp"

namespace gridfit {
namespace {

class Pipe {
 public:
  Pipe() {
    std::array<int, 2> ends{};
    if (pipe2(ends.data(), O_CLOEXEC) != 0)
      fail("cannot open a pipe: {}", std::generic_category().message(errno));
    reader_ = std::make_unique<Descriptor>(ends[0]);
    writer_ = std::make_unique<Descriptor>(ends[1]);
  }
  int get_reader() const { return reader_->get(); }
  int get_writer() const { return writer_->get(); }
  void close_writer() { writer_.reset(); }

 private:
  std::unique_ptr<Descriptor> reader_, writer_;
};

std::vector<std::string> child_environment(const Command& command) {
  std::vector<std::string> entries;
  for (char** entry = environ; *entry != nullptr; ++entry) {
    const std::string text = *entry;
    if (!command.variables.contains(text.substr(0, text.find('=')))) entries.push_back(text);
  }
  for (const auto& [name, value] : command.variables) {
    if (!value.empty()) entries.push_back(format_text("{}={}", name, value));
  }
  return entries;
}

/// Reads both pipes to their ends. False if the deadline comes first.
bool drain(const Pipe& out, const Pipe& err, std::chrono::milliseconds timeout, ProcessResult& finished) {
  const auto deadline = Clock::now() + timeout;
  std::array<pollfd, 2> pipes{{{out.get_reader(), POLLIN, 0}, {err.get_reader(), POLLIN, 0}}};
  const std::array<std::string*, 2> texts{&finished.out, &finished.err};
  std::array<char, 1 << 14> chunk{};
  while (pipes[0].fd >= 0 || pipes[1].fd >= 0) {
    const auto left = std::chrono::ceil<std::chrono::milliseconds>(deadline - Clock::now()).count();
    if (left <= 0) return false;
    if (poll(pipes.data(), pipes.size(), static_cast<int>(left)) <= 0) continue;
    for (size_t i = 0; i < pipes.size(); ++i) {
      if (pipes[i].revents == 0) continue;
      const ssize_t count = read(pipes[i].fd, chunk.data(), chunk.size());
      if (count > 0) texts[i]->append(chunk.data(), static_cast<size_t>(count));
      if (count == 0 || (count < 0 && errno != EINTR)) pipes[i].fd = -1;
    }
  }
  return true;
}

}  // namespace

pid_t spawn_process(const Command& command, const std::array<int, 3>& standard_streams) {
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  for (int target = 0; const int source : standard_streams) {
    if (source == kNullStream) {
      posix_spawn_file_actions_addopen(&actions, target++, "/dev/null", O_RDWR, 0);
    } else {
      posix_spawn_file_actions_adddup2(&actions, source, target++);
    }
  }
  if (!command.directory.empty()) posix_spawn_file_actions_addchdir_np(&actions, command.directory.c_str());
  // The helper process blocks signals, which its children must not inherit.
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  sigset_t no_signals;
  sigemptyset(&no_signals);
  posix_spawnattr_setsigmask(&attributes, &no_signals);
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK);
  const std::vector<std::string> variables = child_environment(command);
  pid_t child = 0;
  const int error =
      posix_spawnp(&child, command.arguments.at(0).c_str(), &actions, &attributes,
                   make_exec_array(command.arguments).data(), make_exec_array(variables).data());
  posix_spawnattr_destroy(&attributes);
  posix_spawn_file_actions_destroy(&actions);
  if (error != 0) fail("cannot start {}: {}", command.arguments[0], std::generic_category().message(error));
  return child;
}

ProcessResult run_command(const Command& command) {
  Pipe out;
  Pipe err;
  const pid_t child = spawn_process(command, {kNullStream, out.get_writer(), err.get_writer()});
  out.close_writer();
  err.close_writer();
  ProcessResult finished;
  const bool in_time = drain(out, err, command.timeout, finished);
  if (!in_time) kill(child, SIGKILL);
  // If SIGCHLD is ignored, the status reads as success, and the caller finds the output missing.
  int status = 0;
  while (waitpid(child, &status, 0) < 0 && errno == EINTR) continue;
  if (!in_time)
    fail<TimeoutError>("{} did not finish in {} s", command.arguments[0], command.timeout.count() / 1000);
  finished.status = WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status);
  return finished;
}

std::vector<char*> make_exec_array(const std::vector<std::string>& words) {
  std::vector<char*> array;
  array.reserve(words.size() + 1);
  for (const std::string& word : words) array.push_back(const_cast<char*>(word.c_str()));
  array.push_back(nullptr);
  return array;
}

std::string get_environment_variable(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr ? value : "";
}

std::optional<fs::path> find_on_path(const std::string& name) {
  const std::string directories = get_environment_variable("PATH");
  for (const std::string_view directory : split(directories, ':')) {
    const fs::path candidate = fs::path(directory) / name;
    if (access(candidate.c_str(), X_OK) == 0 && !fs::is_directory(candidate)) return fs::absolute(candidate);
  }
  return std::nullopt;
}

}  // namespace gridfit
