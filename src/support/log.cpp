#include "support/log.hpp"

#include <unistd.h>

#include <atomic>
#include <cerrno>

#include "support/format.hpp"
#include "support/subprocess.hpp"

namespace gridfit {
namespace {

constexpr std::string_view kClearLine = "\r\033[K";
constexpr size_t kProgressWidth = 70;

std::atomic<bool> shows_progress = false;

}  // namespace

void write_error_stream(std::string_view text) {
  const int saved = errno;
  while (!text.empty()) {
    const ssize_t written = write(STDERR_FILENO, text.data(), text.size());
    if (written < 0 && errno != EINTR) break;
    if (written > 0) text.remove_prefix(static_cast<size_t>(written));
  }
  errno = saved;
}

void log_message(std::string_view message) {
  write_error_stream(
      format_text("{}gridfit: {}\n", shows_progress.exchange(false) ? kClearLine : "", message));
}

bool is_tracing() {
  static const bool is_set = !get_environment_variable("GRIDFIT_TRACE").empty();
  return is_set;
}

void log_trace(std::string_view message) {
  if (is_tracing()) log_message(message);
}

void end_progress() {
  if (shows_progress.exchange(false)) write_error_stream(kClearLine);
}

void show_progress(std::string_view message) {
  if (isatty(STDERR_FILENO) == 0) return;
  shows_progress = true;
  write_error_stream(format_text("{}gridfit: {}", kClearLine, message.substr(0, kProgressWidth)));
}

}  // namespace gridfit
