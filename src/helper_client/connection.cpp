#include "helper_client/connection.hpp"

#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include <cerrno>
#include <system_error>

namespace gridfit::helper {
namespace {

/// `operation` is `bind` or `connect`.
int open_socket(const std::string& name, int (*operation)(int, const sockaddr*, socklen_t)) {
  sockaddr_un address{.sun_family = AF_UNIX};
  name.copy(address.sun_path + 1, sizeof address.sun_path - 1);  // a leading zero makes it abstract
  const int descriptor = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
  while (descriptor >= 0) {
    if (operation(descriptor, reinterpret_cast<const sockaddr*>(&address), sizeof address) == 0)
      return descriptor;
    if (errno != EINTR) break;
  }
  const int error = errno;
  if (descriptor >= 0) close(descriptor);
  fail("cannot open the socket {} of gridfit's helper process: {}", name,
       std::generic_category().message(error));
}

}  // namespace

int listen_on(const std::string& socket_name) {
  const int descriptor = open_socket(socket_name, bind);
  listen(descriptor, SOMAXCONN);
  return descriptor;
}

bool is_same_user(int socket) {
  ucred peer{};
  socklen_t size = sizeof peer;
  return getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &peer, &size) == 0 && peer.uid == geteuid();
}

Json send_request(const std::string& socket_name, const Json& request, const QueryHandler& handle_query) {
  const int descriptor = open_socket(socket_name, connect);
  const Channel channel(descriptor);
  if (!is_same_user(descriptor)) fail("the socket {} belongs to another user", socket_name);
  channel.send(request);
  for (;;) {
    Json message = channel.receive();
    if (!message.contains("query")) return message;
    channel.send(handle_query(message["query"]));
  }
}

}  // namespace gridfit::helper
