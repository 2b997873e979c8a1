#include "cli/wrapper.hpp"

#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <system_error>

#include "gpu/driver.hpp"
#include "support/log.hpp"
#include "support/subprocess.hpp"

namespace gridfit::cli {
namespace {

constexpr int kNotFound = 127;
constexpr int kNotExecutable = 126;

std::string prepend_to_variable(const char* variable, const std::string& item) {
  const std::string before = get_environment_variable(variable);
  return before.empty() ? item : item + ":" + before;
}

/// Returns only on failure, with its cause.
int execute(const std::vector<std::string>& command, const Variables& variables) {
  for (const auto& [name, value] : variables) {
    if (value.empty()) {
      unsetenv(name.c_str());
    } else {
      setenv(name.c_str(), value.c_str(), 1);
    }
  }
  execvp(command.at(0).c_str(), make_exec_array(command).data());
  return errno;
}

/// Job control acts on this process as on any other.
sigset_t relayed_signals() {
  sigset_t signals;
  sigfillset(&signals);
  for (const int kept : {SIGTSTP, SIGTTIN, SIGTTOU, SIGCONT}) sigdelset(&signals, kept);
  return signals;
}

int relay_until_exit(pid_t child, const sigset_t& signals) {
  int status = 0;
  while (waitpid(child, &status, WNOHANG) == 0) {
    siginfo_t info{};
    // What the terminal sends has reached the child already, as they share a process group.
    const bool was_sent = sigwaitinfo(&signals, &info) > 0 && info.si_code <= 0 && info.si_pid != child;
    if (was_sent) kill(child, info.si_signo);
  }
  return status;
}

}  // namespace

ProgramStartError::ProgramStartError(const std::string& program, int error)
    : Error(format_text("cannot run {}: {}{}", program, std::generic_category().message(error),
                        error == ENOENT && !program.contains('/') && fs::exists(program)
                            ? "; did you mean ./" + program + "?"
                            : "")),
      status_(error == ENOENT ? kNotFound : kNotExecutable) {}

Variables add_runtime_preload(Variables variables) {
  const fs::path library = get_binary_path().parent_path().parent_path() / "lib" / "libgridfit_runtime.so";
  if (!fs::exists(library)) fail("cannot find {}", library.string());
  // LD_PRELOAD is split at spaces, but the search path is not.
  const bool has_space = library.string().contains(' ');
  if (has_space) variables["LD_LIBRARY_PATH"] = prepend_to_variable("LD_LIBRARY_PATH", library.parent_path());
  // An earlier `dlsym` interposer might skip the runtime, whereas the runtime forwards to a later one.
  variables["LD_PRELOAD"] = prepend_to_variable("LD_PRELOAD", has_space ? library.filename() : library);
  // AddressSanitizer insists on being first so that it owns malloc, which the runtime does not define.
  variables["ASAN_OPTIONS"] = prepend_to_variable("ASAN_OPTIONS", "verify_asan_link_order=0");
  return variables;
}

void exec_program(const std::vector<std::string>& command, const Variables& variables) {
  throw ProgramStartError(command.at(0), execute(command, variables));
}

int supervise_program(const std::vector<std::string>& command, const Variables& variables) {
  const sigset_t signals = relayed_signals();
  sigset_t inherited_mask;
  sigprocmask(SIG_BLOCK, &signals, &inherited_mask);
  const sighandler_t inherited_handler = signal(SIGCHLD, SIG_DFL);
  std::array<int, 2> failure{};  // closes unwritten if the program starts
  const pid_t child = pipe2(failure.data(), O_CLOEXEC) == 0 ? fork() : -1;
  if (child < 0) throw ProgramStartError(command.at(0), errno);
  if (child == 0) {
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    signal(SIGCHLD, inherited_handler);
    sigprocmask(SIG_SETMASK, &inherited_mask, nullptr);
    const int error = execute(command, variables);
    _exit(write(failure[1], &error, sizeof error) > 0 ? kNotFound : kNotExecutable);
  }
  close(failure[1]);
  const Descriptor reader(failure[0]);
  int error = 0;
  const bool failed = read(reader.get(), &error, sizeof error) > 0;
  const int status = relay_until_exit(child, signals);
  if (failed) throw ProgramStartError(command.at(0), error);
  return status;
}

int exit_with_status(int wait_status) {
  if (!WIFSIGNALED(wait_status)) return WEXITSTATUS(wait_status);
  const int number = WTERMSIG(wait_status);
  const rlimit no_core{};  // the program's is the one to keep
  setrlimit(RLIMIT_CORE, &no_core);
  signal(number, SIG_DFL);
  sigset_t only;
  sigemptyset(&only);
  sigaddset(&only, number);
  sigprocmask(SIG_UNBLOCK, &only, nullptr);
  raise(number);
  return 128 + number;
}

bool has_driver(std::string_view consequence) {
  try {
    gpu::get_driver();
    return true;
  } catch (const Error& error) {
    log_message(format_text("{}; {}", error.what(), consequence));
    return false;
  }
}

}  // namespace gridfit::cli
