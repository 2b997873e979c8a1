// JSON messages between two processes.
#pragma once

#include "support/error.hpp"
#include "support/files.hpp"
#include "support/json.hpp"

namespace gridfit {

class ChannelClosed : public Error {
 public:
  using Error::Error;
};

/// Owns a connected stream socket. Strings may hold any bytes. No call raises SIGPIPE.
class Channel {
 public:
  explicit Channel(int socket) : socket_(socket) {}

  void send(const Json& message) const;
  /// Throws the exception that the peer passed to `send_error`.
  Json receive() const;
  /// Unsupported, TimeoutError and InternalError keep their types. Any other becomes an Error.
  void send_error(const std::exception& error) const;

 private:
  void receive_bytes(void* destination, size_t byte_count) const;

  Descriptor socket_;
};

}  // namespace gridfit
