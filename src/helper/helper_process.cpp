#include "helper/helper_process.hpp"

#include <fcntl.h>
#include <poll.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <future>
#include <list>
#include <random>
#include <system_error>

#include "helper/compile_service.hpp"
#include "helper_client/connection.hpp"
#include "support/background_thread.hpp"
#include "tuning_file/format.hpp"
#include "tuning_file/store.hpp"

namespace gridfit::helper {
namespace {

class Server {
 public:
  Server(const fs::path& tuning_file, kernel_source::Recompiler* recompiler)
      : store_(tuning_file), compile_service_(recompiler) {}

  /// Serves until `lifeline` is closed.
  void run(int listener, int lifeline) {
    std::array<pollfd, 2> descriptors{{{listener, POLLIN, 0}, {lifeline, POLLIN, 0}}};
    while (poll(descriptors.data(), descriptors.size(), -1) < 0 || descriptors[1].revents == 0) {
      connections_.remove_if([](const Connection& connection) { return has_finished(connection, {}); });
      const int socket = accept4(listener, nullptr, nullptr, SOCK_CLOEXEC);
      if (socket < 0) continue;
      // The thread gets a duplicate, so that this one can be shut down at any time.
      Connection& connection = connections_.emplace_back(socket);
      connection.done = start_background_thread([this, own = fcntl(socket, F_DUPFD_CLOEXEC, 0), socket] {
        serve_request(Channel(own), is_same_user(own));
        shutdown(socket, SHUT_RDWR);
      });
    }
    // Each thread removes its temporary files as it unwinds.
    for (const Connection& connection : connections_) shutdown(connection.socket.get(), SHUT_RDWR);
    for (const Connection& connection : connections_) {
      while (!has_finished(connection, std::chrono::milliseconds(10))) kill(0, SIGTERM);
    }
  }

 private:
  struct Connection {
    explicit Connection(int descriptor) : socket(descriptor) {}
    Descriptor socket;
    std::future<void> done;
  };

  static bool has_finished(const Connection& connection, std::chrono::milliseconds timeout) {
    return connection.done.wait_for(timeout) == std::future_status::ready;
  }

  void serve_request(const Channel& channel, bool is_permitted) noexcept try {
    try {
      if (is_permitted) channel.send(handle_request(channel.receive(), channel));
    } catch (const std::exception& error) {
      channel.send_error(error);
    }
  } catch (const std::exception&) {
    return;  // the client has exited
  }

  Json handle_request(const Json& request, const Channel& channel) {
    const std::string action = request.at("action");
    if (action == "save_entry") {
      store_.save(tuning_file::from_text(request.at("text").get<std::string>()).at(0), request.at("cubins"));
      return {};
    }
    if (action != "put_report" && action != "get_reports")
      return compile_service_.handle_request(request, channel);
    const std::scoped_lock lock(mutex_);
    if (action == "get_reports") return reports_;
    reports_[request.at("process")] = request.at("text");
    return {};
  }

  tuning_file::Store store_;
  CompileService compile_service_;
  std::list<Connection> connections_;
  std::mutex mutex_;
  std::map<std::string, std::string> reports_;
};

[[noreturn]] void run_helper(const fs::path& tuning_file, kernel_source::Recompiler* recompiler, int listener,
                             int lifeline) noexcept {
  setsid();
  sigset_t signals;
  sigfillset(&signals);
  sigprocmask(SIG_SETMASK, &signals, nullptr);
  for (const int number : {SIGCHLD, SIGTERM}) signal(number, SIG_DFL);
  // A reader of the program's output must not wait for this process.
  const int null_device = open("/dev/null", O_RDWR | O_CLOEXEC);
  for (const int stream : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) {
    if (stream != listener && stream != lifeline) dup2(null_device, stream);
  }
  Server server(tuning_file, recompiler);
  server.run(listener, lifeline);
  _exit(0);
}

}  // namespace

HelperProcess::HelperProcess(const fs::path& tuning_file, kernel_source::Recompiler* recompiler) {
  std::random_device random;
  socket_name_ = format_text("gridfit-{}-{:08x}{:08x}", getpid(), random(), random());
  const Descriptor listener(listen_on(socket_name_));
  std::array<int, 2> pipe_ends{};
  process_ = pipe2(pipe_ends.data(), O_CLOEXEC) == 0 ? fork() : -1;
  if (process_ < 0) fail("cannot start gridfit's helper process: {}", std::generic_category().message(errno));
  const Descriptor reader(pipe_ends[0]);
  lifeline_.emplace(pipe_ends[1]);
  if (process_ != 0) return;
  lifeline_.reset();
  run_helper(tuning_file, recompiler, listener.get(), reader.get());
}

HelperProcess::~HelperProcess() {
  lifeline_.reset();
  waitpid(process_, nullptr, 0);
}

std::vector<std::string> HelperProcess::get_reports() const {
  std::vector<std::string> reports;
  for (const Json& report : send_request(socket_name_, {{"action", "get_reports"}}))
    reports.push_back(report);
  return reports;
}

}  // namespace gridfit::helper
