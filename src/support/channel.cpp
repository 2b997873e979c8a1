#include "support/channel.hpp"

#include <sys/socket.h>

#include <cerrno>
#include <cstring>

namespace gridfit {
namespace {

constexpr const char* kPeerExited = "a helper process of gridfit has exited";

template <class Kind>
bool is_a(const std::exception& error) {
  return dynamic_cast<const Kind*>(&error) != nullptr;
}

}  // namespace

void Channel::send(const Json& message) const {
  std::string bytes(sizeof(uint64_t), '\0');
  Json::to_cbor(message, bytes);
  const uint64_t length = bytes.size() - sizeof length;
  std::memcpy(bytes.data(), &length, sizeof length);
  for (std::string_view rest = bytes; !rest.empty();) {
    const ssize_t count = ::send(socket_.get(), rest.data(), rest.size(), MSG_NOSIGNAL);
    if (count < 0 && errno != EINTR) throw ChannelClosed(kPeerExited);
    if (count > 0) rest.remove_prefix(static_cast<size_t>(count));
  }
}

void Channel::receive_bytes(void* destination, size_t byte_count) const {
  for (size_t received = 0; received < byte_count;) {
    const ssize_t count =
        recv(socket_.get(), static_cast<char*>(destination) + received, byte_count - received, 0);
    if (count == 0 || (count < 0 && errno != EINTR)) throw ChannelClosed(kPeerExited);
    if (count > 0) received += static_cast<size_t>(count);
  }
}

Json Channel::receive() const {
  uint64_t length = 0;
  receive_bytes(&length, sizeof length);
  std::string bytes(length, '\0');
  receive_bytes(bytes.data(), length);
  Json message = Json::from_cbor(bytes);
  if (!message.contains("error")) return message;
  const std::string text = message["error"];
  if (message["is_unsupported"]) throw Unsupported(text);
  if (message["is_timeout"]) throw TimeoutError(text);
  if (message["is_internal"]) throw InternalError(text);
  throw Error(text);
}

void Channel::send_error(const std::exception& error) const {
  send({{"error", error.what()},
        {"is_unsupported", is_a<Unsupported>(error)},
        {"is_timeout", is_a<TimeoutError>(error)},
        {"is_internal", is_a<InternalError>(error) || is_a<std::logic_error>(error)}});
}

}  // namespace gridfit
