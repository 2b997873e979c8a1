#pragma once

#include <stdexcept>
#include <utility>

#include "support/format.hpp"

namespace gridfit {

/// A failure whose message is written for the user: it names the cause.
class Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// The compiler cannot transform a kernel. The message completes the sentence "it ...".
class Unsupported : public Error {
 public:
  using Error::Error;
};

/// Work was stopped at its deadline.
class TimeoutError : public Error {
 public:
  using Error::Error;
};

/// A bug in gridfit, not a property of the user's program.
class InternalError : public Error {
 public:
  using Error::Error;
};

template <class Kind = Error, class... Args>
[[noreturn]] void fail(std::format_string<Args...> message, Args&&... args) {
  throw Kind(format_text(message, std::forward<Args>(args)...));
}

}  // namespace gridfit
