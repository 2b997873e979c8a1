#include "support/background_thread.hpp"

#include <pthread.h>

#include <cfenv>
#include <csignal>
#include <memory>
#include <system_error>

#include "support/error.hpp"

namespace gridfit {

std::future<void> start_background_thread(std::function<void()> work) {
  using Task = std::packaged_task<void()>;
  constexpr size_t kStackBytes = size_t{8} << 20;
  auto task = std::make_unique<Task>(std::move(work));
  std::future<void> result = task->get_future();
  const auto run_task = [](void* argument) -> void* {
    std::fesetenv(FE_DFL_ENV);
    (*std::unique_ptr<Task>(static_cast<Task*>(argument)))();
    return nullptr;
  };
  sigset_t signals;
  sigfillset(&signals);
  // std::thread can set neither of these.
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  pthread_attr_setstacksize(&attributes, kStackBytes);
  pthread_attr_setsigmask_np(&attributes, &signals);
  pthread_t thread{};
  const int error = pthread_create(&thread, &attributes, run_task, task.get());
  pthread_attr_destroy(&attributes);
  if (error != 0) fail("cannot start a thread: {}", std::generic_category().message(error));
  std::ignore = task.release();
  pthread_detach(thread);
  return result;
}

}  // namespace gridfit
