// Compiling and measuring happen in other processes, so that a fault or a hang costs one configuration.
#pragma once

#include <sys/types.h>

#include "support/channel.hpp"

namespace gridfit::sweep {

/// A process that runs `command`, which must call `work`.
class Worker {
 public:
  explicit Worker(const std::vector<std::string>& command);
  Worker(const Worker&) = delete;
  Worker& operator=(const Worker&) = delete;
  ~Worker();

  /// Throws what the worker threw as an Error, or ChannelClosed.
  Json send_request(const Json& request);

 private:
  pid_t process_ = 0;
  std::optional<Channel> channel_;
};

}  // namespace gridfit::sweep
