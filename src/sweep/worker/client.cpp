#include "sweep/worker/client.hpp"

#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <cstring>

#include "support/subprocess.hpp"

namespace gridfit::sweep {

Worker::Worker(const std::vector<std::string>& command) {
  std::array<int, 2> sockets{};
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, sockets.data()) != 0)
    fail("cannot open a socket: {}", std::strerror(errno));
  channel_.emplace(sockets[0]);
  const Descriptor worker_socket(sockets[1]);
  // A kernel's printf must not appear in a report.
  process_ = spawn_process({command}, {worker_socket.get(), kNullStream, STDERR_FILENO});
}

Worker::~Worker() {
  kill(process_, SIGKILL);
  waitpid(process_, nullptr, 0);
}

Json Worker::send_request(const Json& request) {
  channel_.value().send(request);
  return channel_.value().receive();
}

}  // namespace gridfit::sweep
