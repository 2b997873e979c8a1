#include "runtime/tune/report_publisher.hpp"

#include <unistd.h>

#include <random>

#include "helper_client/connection.hpp"
#include "runtime/state/process.hpp"
#include "support/background_thread.hpp"

namespace gridfit::runtime {

void ReportPublisher::publish(const std::function<report::Report()>& build_report) noexcept {
  const auto start = Clock::now();
  try {
    start_background_thread([&] {
      // Process IDs are reused.
      static const auto nonce = std::random_device()();
      helper::send_request(get_process().settings.helper_socket,
                           {{"action", "put_report"},
                            {"process", format_text("{}-{:x}", getpid(), nonce)},
                            {"text", to_json(build_report())}});
    }).get();
  } catch (const std::exception& error) {
    if (!std::exchange(has_failed_, true))
      log_message(format_text("process {} cannot report its launches: {}", getpid(), error.what()));
  }
  next_time_ = start + std::max<Clock::duration>(std::chrono::seconds(1), 100 * (Clock::now() - start));
}

}  // namespace gridfit::runtime
